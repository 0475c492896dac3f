// What a sample says beyond its stack, as pairs of a key and a text, in the manner of pprof.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LABEL_SET_MAX 16

// What was seen of the task that ran. src/tasks makes processes and threads of these.
#define LABEL_SPACE "space" // in hex, the page-table root of the program that the sample is of
#define LABEL_STACK "stack" // in hex, an address that stands for the thread's stack
#define LABEL_TRAP "trap"   // what the CPU showed of the innermost trap: see trap_cause_name()
// The guest's own account of that task, where it is known.
#define LABEL_TASK "task" // without an id, where it keeps the name, in hex; or LABEL_NO_TASK
#define LABEL_NO_TASK "none"
#define LABEL_THREAD_NAME "thread-name"
#define LABEL_THREAD_ID "tid"
#define LABEL_PROCESS_NAME "process-name"
#define LABEL_PROCESS_ID "pid"
// With --witness, how the shadow stack judged the sample's: see src/sampler/plugin/witness.h.
#define LABEL_WITNESS "witness"

typedef struct {
    const char *key;
    const char *text;
} Label;

// Interned: within one pool, equal sets are equal pointers, and so are equal strings. NULL stands
// for the empty set. An interned set has room for its own labels alone, so never copy one whole.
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

// As that, but NULL if the set is new. The pool does not grow.
const LabelSet *label_pool_find(LabelPool *pool, const LabelSet *set);

uint32_t label_pool_count(const LabelPool *pool);

// NULL if the set has no such key.
const char *label_set_find(const LabelSet *set, const char *key);
