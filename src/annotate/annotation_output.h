// An annotation, or the functions to choose from, as text or JSON. These append to `out`.
#pragma once

#include "annotate/annotation.h"

typedef struct {
    bool full_names;
    bool colour;
} AnnotationStyle;

void annotation_text(const Annotation *annotation, const Selection *selection,
                     const AnnotationStyle *style, GString *out);
void annotation_json(const Annotation *annotation, const Selection *selection, GString *out);

// Both list only the heaviest few dozen.
void annotation_choices_text(const GArray *targets, const Selection *selection, GString *out);
void annotation_choices_json(const GArray *targets, const Selection *selection, GString *out);
