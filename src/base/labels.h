// What a sample says beyond its stack, as pairs of a key and a text, in the manner of pprof.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LABEL_SET_MAX 16

// The root of the page tables that were in use, in hex.
#define LABEL_SPACE "space"

typedef struct {
    const char *key;
    const char *text;
} Label;

// Interned: within one pool, equal sets are equal pointers, and so are equal strings. NULL stands
// for the empty set.
typedef struct {
    uint32_t count;
    Label labels[LABEL_SET_MAX];
} LabelSet;

// Owns sets. One thread adds to it; any may read the sets.
typedef struct LabelPool LabelPool;

LabelPool *label_pool_new(void);
void label_pool_free(LabelPool *pool);

// The strings are copied. Give a key once, and keys always in the same order.
const LabelSet *label_pool_intern(LabelPool *pool, const LabelSet *set);

uint32_t label_pool_count(const LabelPool *pool);

// NULL if the set has no such key.
const char *label_set_find(const LabelSet *set, const char *key);
