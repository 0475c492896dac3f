// Makes the HTML page: the sources in web/, with the data that web/data.d.ts describes.
#pragma once

#include "annotate/annotation.h"
#include "diff/diff.h"

typedef struct {
    const char *title; // fit to print
    bool full_names;
    Annotator *annotator; // NULL leaves source and disassembly out
    GPtrArray *warnings;  // takes strings that say what the page lacks; needed with an annotator
} PageOptions;

// Both append to `out`.
void page_of_recording(const Selection *selection, const PageOptions *options, GString *out);
void page_of_diff(const Diff *diff, DiffInput before, DiffInput after, const PageOptions *options,
                  GString *out);
