// Numbers and weights for distinct things, each known by up to three integers or pointers.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// What a number stands for. Unused parts stay zero.
typedef struct {
    uint64_t parts[3];
} Key;

// Gives distinct keys the numbers from 0 upward, and sums a weight for each.
typedef struct Numbering Numbering;

typedef struct {
    Key key;
    uint32_t number;
    uint32_t value; // free for the caller
    uint64_t weight;
} Numbered;

Numbering *numbering_new(void);
void numbering_free(Numbering *numbering);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Numbering, numbering_free)

// Adds the key if it is new, which `added` then says. That may be NULL.
Numbered *numbering_get(Numbering *numbering, Key key, bool *added);
// NULL if the key has not been added.
const Numbered *numbering_find(const Numbering *numbering, Key key);
uint32_t numbering_count(const Numbering *numbering);
const Numbered *numbering_at(const Numbering *numbering, uint32_t number);

// An array that borrows every Numbered, sorted as by g_ptr_array_sort().
GPtrArray *numbering_sorted(const Numbering *numbering, GCompareFunc compare);
