// Finds the function to annotate by what a user types, in the recording and in its binaries.
#pragma once

#include "annotate/annotator.h"

#define TARGET_NOT_RECORDED UINT32_MAX

typedef struct {
    char *name;
    char *file;        // NULL if unknown
    uint32_t image;    // or PROFILE_NO_IMAGE
    uint32_t function; // or TARGET_NOT_RECORDED
    bool real;         // it has code of its own, at `start` in the image
    uint64_t start;
    GArray *hosts;  // if it is neither recorded nor real: the starts of the functions that hold it
    uint64_t self;  // with the code that was inlined into it, and wherever it was inlined itself
    uint64_t total; // likewise
} AnnotationTarget;

// An array of AnnotationTarget, heaviest first, for [FILE:]NAME[@ADDRESS]. Those whose full or
// short name is NAME, or else those whose name holds it. Without a text, the hottest function.
GArray *annotation_targets_find(Annotator *annotator, const Selection *selection, const char *text);

// The shortest text that finds only this one among `targets`. The caller frees it.
char *annotation_target_spelling(const Profile *profile, const GArray *targets, guint index);

// Whether the text gives an address in the function rather than its name.
bool annotation_target_address(const char *text, uint64_t *address);
