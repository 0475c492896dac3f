// What one vCPU has gathered since it last told qprof, by CallKey.
#pragma once

#include <glib.h>

#include "channel/call_channel.h"

#define SUM_TABLE_SUMS (1U << 14)
#define SUM_TABLE_SLOT_BITS 15
#define SUM_TABLE_HISTOGRAMS 2048
#define SUM_FEW_RETURNS 7

typedef struct Sum {
    struct Sum *next; // for its user: another of the same table, or NULL
    CallSum sent;     // its bucket_count is filled in on sending
    uint32_t path;    // of the frame
    uint16_t slot;
    bool single;         // it is one call of --trace, and in no slot
    uint32_t *histogram; // NULL while `few` holds the bucket of each call that returned
    uint16_t few[SUM_FEW_RETURNS];
} Sum;

// Start with zeros. Untouched parts cost no memory.
typedef struct {
    uint64_t epoch; // for its user, who changes it when pointers to sums go stale
    int64_t since_ns;
    uint64_t stolen_ns;
    uint32_t count;
    uint32_t histogram_count;
    uint16_t slots[1U << SUM_TABLE_SLOT_BITS]; // an index plus one
    Sum sums[SUM_TABLE_SUMS];
    uint32_t histograms[SUM_TABLE_HISTOGRAMS][DURATION_BUCKETS];
} SumTable;

// Unless it is, there is room for what one call or return adds.
static inline bool sum_table_is_crowded(const SumTable *table)
{
    return table->count > SUM_TABLE_SUMS - 8 || table->histogram_count > SUM_TABLE_HISTOGRAMS - 2;
}

static inline bool call_keys_equal(CallKey a, CallKey b)
{
    return !((a.outer ^ b.outer) | (a.link ^ b.link) | (a.entry ^ b.entry) | (a.owner ^ b.owner));
}

// The sum of that key; or NULL, with the slot in which to add it.
static inline Sum *sum_table_find(SumTable *table, CallKey key, uint32_t *slot)
{
    uint64_t low = (uint64_t)key.outer << 32 | key.link;
    uint64_t high = (uint64_t)key.entry << 32 | key.owner;
    *slot = (low * UINT64_C(0x9e3779b97f4a7c15) + high * UINT64_C(0xc2b2ae3d27d4eb4f)) >>
            (64 - SUM_TABLE_SLOT_BITS);
    for (; table->slots[*slot]; *slot = (*slot + 1) % G_N_ELEMENTS(table->slots)) {
        Sum *sum = &table->sums[table->slots[*slot] - 1];
        if (call_keys_equal(sum->sent.key, key))
            return sum;
    }
    return NULL;
}

Sum *sum_table_add(SumTable *table, CallKey key, uint32_t path, uint32_t slot);
Sum *sum_table_add_single(SumTable *table, CallKey key);

// For a sum that has no histogram yet. Call it before `returns` rises.
void sum_add_early_bucket(SumTable *table, Sum *sum, unsigned bucket);

static inline void sum_add_return(SumTable *table, Sum *sum, TimedCall call)
{
    if (sum->histogram)
        sum->histogram[duration_bucket(call.ns)]++;
    else
        sum_add_early_bucket(table, sum, duration_bucket(call.ns));
    sum->sent.returns++;
    sum->sent.total_ns += call.ns;
    if (call.ns >= sum->sent.slowest.ns)
        sum->sent.slowest = call;
}

// Adds one sum of another table to this, which must not be crowded.
void sum_table_absorb(SumTable *table, const Sum *other);

// Hands the sums to `send`, which frees each CallBatch.
typedef void (*BatchSink)(GByteArray *batch);
void sum_table_send(const SumTable *table, uint32_t cpu, int64_t time_ns, BatchSink send);

void sum_table_clear(SumTable *table);
