// Makes a function's Annotation. Prints nothing.
#pragma once

#include "annotate/annotation_model.h"
#include "annotate/annotation_target.h"

// `function` is as for selection_function(); it may be inlined. The result needs neither the
// selection nor the annotator. Fails if there is no code to show, or no disassembler.
Annotation *annotation_new(Annotator *annotator, const Selection *selection, uint32_t function,
                           GError **error);
void annotation_free(Annotation *annotation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Annotation, annotation_free)

// The same for a target.
Annotation *annotation_new_for(Annotator *annotator, const Selection *selection,
                               const AnnotationTarget *target, GError **error);

// The same for several functions, which share one run of the disassembler. Returns an array that
// owns an Annotation for each, in order; NULL stands for one that has no code to show.
GPtrArray *annotation_new_many(Annotator *annotator, const Selection *selection,
                               const uint32_t *functions, size_t count, GError **error);

// A row as one line of plain text, indented, without its weights. The caller frees it.
char *annotation_row_label(const AnnotationRow *row);

// What JSON calls each AnnotationRowKind.
extern const char *const annotation_kind_names[];
