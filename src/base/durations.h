// How long some calls took, each from its entry to its return.
#pragma once

#include <stdint.h>

// A histogram has eight buckets for each power of two, up to 73 minutes. Recordings store them.
#define DURATION_BUCKETS 320

static inline unsigned duration_bucket(uint64_t ns)
{
    if (ns < 8)
        return (unsigned)ns;
    unsigned shift = 60 - (unsigned)__builtin_clzll(ns);
    unsigned bucket = 8 * shift + (unsigned)(ns >> shift);
    return bucket < DURATION_BUCKETS ? bucket : DURATION_BUCKETS - 1;
}

// The shortest duration in a bucket.
static inline uint64_t duration_bucket_floor(unsigned bucket)
{
    return bucket < 8 ? bucket : (uint64_t)(8 + bucket % 8) << (bucket / 8 - 1);
}

typedef struct {
    uint32_t bucket;
    uint32_t count;
} DurationBucket;

typedef struct {
    uint64_t ns;      // for which its thread ran, outside interrupts
    int64_t start_ns; // by the host's clock
    uint64_t wall_ns; // likewise, until it returned
} TimedCall;

// One call is known exactly, and the others by their buckets and their sum.
typedef struct {
    TimedCall slowest;
    uint64_t total_ns; // of all
    uint32_t bucket_count;
    const DurationBucket *buckets; // ascending; without the slowest
} Durations;
