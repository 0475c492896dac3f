// An annotation while it is being made. For the annotation's own use.
#pragma once

#include "annotate/annotation_model.h"
#include "annotate/annotation_target.h"
#include "annotate/code_part.h"

typedef struct {
    Annotator *annotator;
    const Selection *selection;
    const uint64_t *weights; // by location; recursion counts several times
    AnnotationTarget target; // borrowed
    bool with_copies;        // the target's inlined copies are shown
    GPtrArray *parts;        // of CodePart
    Annotation *annotation;
    GHashTable *rows; // from each of the target's locations to its row's index, plus one
} Draft;

// Whether a location's samples are the target's.
bool draft_owns(const Draft *draft, const ProfileLocation *location);

// The annotation's own copy of a text that is fit to print; NULL for NULL.
const char *draft_keep(const Draft *draft, const char *text);

// Makes the rows and the lines from the parts' instructions.
void draft_add_rows(Draft *draft);

// Gives them their weights.
void draft_weigh(Draft *draft);
