// Finds functions by what a user types, with who calls them and whom they call.
#pragma once

#include "profile/breakdown.h"

typedef struct {
    uint32_t function; // a caller may be [cut]
    uint64_t weight;   // of the stacks that hold this call
} PeekNeighbour;

typedef struct {
    BreakdownRow row;
    GArray *callers; // of PeekNeighbour, heaviest first
    GArray *callees;
} Peek;

// An array of Peek, for the functions with samples whose full or short name is `text`. If there
// are none, for those whose name holds it, as it stands or as a regular expression.
GArray *peek_new(const Selection *selection, const char *text, BreakdownOrder order);
