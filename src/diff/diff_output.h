// A comparison as a table, or as JSON. Both append to `out`, in the order of the Diff's functions.
#pragma once

#include "diff/diff.h"

typedef struct {
    const char *before; // what to call each side
    const char *after;
    TallyKind kind; // what the table judges; the other kind gets a column of its own
    uint32_t limit; // of unchanged rows; 0 for all
    bool full_names;
    bool colour;
} DiffOptions;

void diff_text(const Diff *diff, const DiffOptions *options, GString *out);
void diff_json(const Diff *diff, GString *out);

// The lines with which the text gives the result. Each begins with its topic.
void diff_headline(const Diff *diff, const DiffOptions *options, GString *out);
