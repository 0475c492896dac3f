// A selection's stacks merged by function: from the outermost callers down, or inverted, from the
// sampled functions up.
#pragma once

#include "selection/selection.h"

#define CALL_TREE_NO_PARENT UINT32_MAX

typedef struct {
    uint32_t function; // see selection_function()
    uint32_t parent;   // a lower index, or CALL_TREE_NO_PARENT
    uint32_t depth;    // 0 without a parent
    bool inlined;
    bool last;        // no sibling follows
    uint64_t self;    // inverted, only a node without a parent has any
    uint64_t calls;   // likewise
    uint64_t total;   // the weight of the stacks that pass through it
    uint64_t suspect; // the part of `self`; see drift_inflates()
} CallNode;

// All zero gives the whole tree, from the callers down.
typedef struct {
    bool inverted;
    uint64_t min_total; // lighter nodes are left out
    uint32_t limit;     // only so many of the heaviest nodes are kept; 0 for all
} CallTreeShape;

// An array of CallNode in reading order: each is followed by its subtrees, heaviest first.
GArray *call_tree_new(const Selection *selection, CallTreeShape shape);
