// Finds functions by what a user types, with who calls them and whom they call.
#pragma once

#include "selection/breakdown.h"

typedef struct {
    uint32_t function; // a caller may be [cut]
    uint64_t weight;   // of the stacks that hold this call
} PeekNeighbour;

typedef struct {
    BreakdownRow row;
    GArray *callers; // of PeekNeighbour, heaviest first
    GArray *callees;
} Peek;

// An array of Peek, for the functions with samples whose name or alias is `text`, in full or
// shortened. If there are none, for those that it matches as a Pattern.
GArray *peek_new(const Selection *selection, const char *text, BreakdownOrder order);
