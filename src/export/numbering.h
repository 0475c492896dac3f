// Numbers and weights for the distinct things that a format lists.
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
    uint32_t frame; // free for the caller: one of the frames that have this key
    uint64_t weight;
} Numbered;

Numbering *numbering_new(void);
void numbering_free(Numbering *numbering);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Numbering, numbering_free)

// Adds the key if it is new, which `added` then says. That may be NULL.
Numbered *numbering_get(Numbering *numbering, Key key, bool *added);
uint32_t numbering_count(const Numbering *numbering);
const Numbered *numbering_at(const Numbering *numbering, uint32_t number);
