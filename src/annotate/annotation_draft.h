// An annotation while it is being made. For the annotation's own use.
#pragma once

#include "annotate/annotation_model.h"
#include "annotate/annotation_target.h"
#include "annotate/code_part.h"

#define DRAFT_NONE ANNOTATION_NONE

// What a row's weight also counts for.
typedef struct {
    uint32_t parent; // the row that heads it, or DRAFT_NONE
    uint32_t line;   // of a source row: its index among the annotation's lines; else DRAFT_NONE
    bool names_target;
} RowLinks;

typedef struct {
    Annotator *annotator;
    const Selection *selection;
    AnnotationTarget target; // borrowed
    bool with_copies;        // the target's inlined copies are shown
    GPtrArray *parts;        // of CodePart
    Annotation *annotation;
    GArray *links;    // of RowLinks, one for each row
    GHashTable *rows; // from each of the target's locations to its row's index, plus one
} Draft;

// Whether a location's samples are the target's.
bool draft_owns(const Draft *draft, const ProfileLocation *location);

// The annotation's own copy of a text that is fit to print; NULL for NULL.
const char *draft_keep(const Draft *draft, const char *text);

// Adds a warning, unless it is there already.
void draft_warn(const Draft *draft, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Makes the rows and the lines from the parts' instructions.
void draft_add_rows(Draft *draft);

// Gives them their weights.
void draft_weigh(Draft *draft);
