#include "shadow/sums.h"

#include <string.h>

#define MAX_SUM_BYTES (sizeof(CallSum) + DURATION_BUCKETS * sizeof(DurationBucket))

Sum *sum_table_add(SumTable *table, CallKey key, uint32_t path, uint32_t slot)
{
    Sum *sum = &table->sums[table->count++];
    *sum = (Sum){NULL, {key}, path, slot};
    table->slots[slot] = table->count;
    return sum;
}

Sum *sum_table_add_single(SumTable *table, CallKey key)
{
    Sum *sum = &table->sums[table->count++];
    *sum = (Sum){NULL, {key}, .single = true};
    return sum;
}

static void give_histogram(SumTable *table, Sum *sum)
{
    sum->histogram = table->histograms[table->histogram_count++];
    memset(sum->histogram, 0, sizeof table->histograms[0]);
    for (uint64_t i = 0; i < sum->sent.returns; i++)
        sum->histogram[sum->few[i]]++;
}

void sum_add_early_bucket(SumTable *table, Sum *sum, unsigned bucket)
{
    if (sum->sent.returns < SUM_FEW_RETURNS) {
        sum->few[sum->sent.returns] = bucket;
        return;
    }
    give_histogram(table, sum);
    sum->histogram[bucket]++;
}

static void absorb_buckets(SumTable *table, Sum *sum, const Sum *other)
{
    if (!other->histogram) {
        for (uint64_t i = 0; i < other->sent.returns; i++, sum->sent.returns++) {
            if (sum->histogram)
                sum->histogram[other->few[i]]++;
            else
                sum_add_early_bucket(table, sum, other->few[i]);
        }
        return;
    }
    if (!sum->histogram)
        give_histogram(table, sum);
    for (unsigned bucket = 0; bucket < DURATION_BUCKETS; bucket++)
        sum->histogram[bucket] += other->histogram[bucket];
    sum->sent.returns += other->sent.returns;
}

void sum_table_absorb(SumTable *table, const Sum *other)
{
    const CallSum *more = &other->sent;
    uint32_t slot = 0;
    Sum *sum = other->single ? sum_table_add_single(table, more->key)
                             : sum_table_find(table, more->key, &slot);
    if (!sum)
        sum = sum_table_add(table, more->key, other->path, slot);
    sum->sent.calls += more->calls;
    sum->sent.ns += more->ns;
    sum->sent.instructions += more->instructions;
    sum->sent.idle_ns += more->idle_ns;
    sum->sent.total_ns += more->total_ns;
    if (more->returns && more->slowest.ns >= sum->sent.slowest.ns)
        sum->sent.slowest = more->slowest;
    absorb_buckets(table, sum, other);
}

static unsigned list_few(const Sum *sum, DurationBucket *buckets)
{
    unsigned count = 0;
    for (uint64_t i = 0; i < sum->sent.returns; i++) {
        unsigned at = 0;
        while (at < count && buckets[at].bucket < sum->few[i])
            at++;
        if (at == count || buckets[at].bucket != sum->few[i]) {
            memmove(&buckets[at + 1], &buckets[at], (count++ - at) * sizeof *buckets);
            buckets[at] = (DurationBucket){sum->few[i]};
        }
        buckets[at].count++;
    }
    return count;
}

// The slowest call is left out, as in Durations.
static unsigned list_buckets(const Sum *sum, DurationBucket *buckets)
{
    unsigned count = sum->histogram ? 0 : list_few(sum, buckets);
    for (unsigned bucket = 0; sum->histogram && bucket < DURATION_BUCKETS; bucket++) {
        if (sum->histogram[bucket])
            buckets[count++] = (DurationBucket){bucket, sum->histogram[bucket]};
    }
    return count && --buckets[count - 1].count == 0 ? count - 1 : count;
}

static GByteArray *begin_batch(CallBatch head)
{
    return g_byte_array_append(g_byte_array_new(), (const uint8_t *)&head, sizeof head);
}

void sum_table_send(const SumTable *table, uint32_t cpu, int64_t time_ns, BatchSink send)
{
    if (table->count == 0 && table->stolen_ns == 0)
        return;
    GByteArray *batch = begin_batch((CallBatch){time_ns, table->stolen_ns, cpu});
    for (const Sum *sum = table->sums; sum < table->sums + table->count; sum++) {
        CallSum sent = sum->sent;
        if (!sent.calls && !sent.ns && !sent.instructions && !sent.idle_ns && !sent.returns)
            continue;
        if (batch->len + MAX_SUM_BYTES > CALL_BATCH_BYTES) {
            send(batch);
            batch = begin_batch((CallBatch){time_ns, 0, cpu});
        }
        DurationBucket buckets[DURATION_BUCKETS];
        sent.bucket_count = list_buckets(sum, buckets);
        g_byte_array_append(batch, (const uint8_t *)&sent, sizeof sent);
        g_byte_array_append(batch, (const uint8_t *)buckets, sent.bucket_count * sizeof *buckets);
    }
    send(batch);
}

void sum_table_clear(SumTable *table)
{
    for (uint32_t i = 0; i < table->count; i++) {
        if (!table->sums[i].single)
            table->slots[table->sums[i].slot] = 0;
    }
    table->count = table->histogram_count = 0;
    table->stolen_ns = 0;
}
