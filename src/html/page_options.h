// What goes into a page.
#pragma once

#include "annotate/annotation.h"

typedef struct {
    const char *title; // fit to print
    bool full_names;
    Annotator *annotator; // NULL leaves source and disassembly out
    GPtrArray *warnings;  // takes strings that say what the page lacks; needed with an annotator
    const char *filters;  // the flags that chose the samples, fit to print; may be NULL
} PageOptions;
