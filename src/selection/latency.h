// How long the selected calls of one function took.
#pragma once

#include "selection/selection.h"

typedef struct {
    TimedCall call;
    uint32_t sample;
    bool traced; // it is one call of --trace, and not just the slowest of its sample's
} LatencyCall;

// So many calls took about so long.
typedef struct {
    uint64_t ns;
    uint64_t count;
} LatencyStep;

typedef struct {
    uint32_t function; // one of those that bear the name
    uint64_t calls;
    uint64_t returns; // of those calls; all that follows is about these
    double total_ns;
    bool exact;      // each duration is; else the steps are the middles of buckets
    GArray *steps;   // of LatencyStep, ascending
    GArray *slowest; // of LatencyCall, slowest first
} Latency;

// `text` is a function's name, or a Pattern that matches one name. Fails if no call of it is
// selected.
Latency *latency_new(const Selection *selection, const char *text, GError **error);
void latency_free(Latency *latency);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Latency, latency_free)

// The duration that this share of the calls stayed within; 0 if none returned.
uint64_t latency_percentile(const Latency *latency, double share);

// An array of LatencyStep: a step for each power of two, from the shortest call's to the longest's.
GArray *latency_histogram(const Latency *latency);

// A call of --trace has a sample of its own, with nothing else in it.
bool latency_is_traced(const Profile *profile, const ProfileDurations *durations);
