// Sums a selection's weight into rows. A sample counts once in a row's total, however often
// recursion puts the row on its stack.
#pragma once

#include "selection/selection.h"

typedef enum {
    BREAKDOWN_FUNCTION,
    BREAKDOWN_LINE,    // a line of a function
    BREAKDOWN_ADDRESS, // a sampled address or a return address, in a function
    BREAKDOWN_IMAGE,   // with a row for each bucket of code that is in no image
    BREAKDOWN_CALL,    // a function, with one of its callers or [cut]
} BreakdownKey;

typedef enum {
    BREAKDOWN_BY_SELF,
    BREAKDOWN_BY_TOTAL,
} BreakdownOrder;

typedef struct {
    const SelectionFrame *frame;     // one of the row's frames, which tells what the row stands for
    const ProfileFunction *function; // that frame's
    uint64_t self;
    uint64_t total;
    uint64_t calls;
    uint64_t suspect;  // see drift_inflates()
    bool some_inlined; // whether any of its frames is
    bool some_real;    // whether any is not
} BreakdownRow;

// An array of BreakdownRow, highest first, which points into the selection.
GArray *breakdown_new(const Selection *selection, BreakdownKey key, BreakdownOrder order);

// The same, but under --group each group has rows of its own; a row's frame tells which.
GArray *breakdown_within_groups(const Selection *selection, BreakdownKey key, BreakdownOrder order);

typedef struct {
    const char *text; // NULL for the samples that lack the label
    uint64_t weight;
} LabelRow;

// An array of LabelRow, heaviest first: one for each text that the label has in the selection.
GArray *breakdown_by_label(const Selection *selection, const char *key);

typedef struct {
    const Task *task;
    uint64_t weight;
} TaskRow;

// An array of TaskRow, heaviest first: the processes, or the threads, that have selected samples.
GArray *breakdown_by_task(const Selection *selection, bool threads);
