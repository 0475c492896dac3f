// One side of a comparison: its recordings summed by function name, with how noisy each sum is.
#pragma once

#include "selection/selection.h"

typedef enum {
    TALLY_SELF,
    TALLY_TOTAL,
    TALLY_KIND_COUNT,
} TallyKind;

// Measured time is judged as if it had been sampled at this period. A small function's time varies
// about as much, since one stall of the host can double it.
#define TALLY_SAMPLE_NS 100000

// What is summed. Tasks go by their plain names, since ids and numbers differ between recordings.
// The code of this folder calls any of these a function.
typedef enum {
    TALLY_FUNCTIONS,
    TALLY_PROCESSES,
    TALLY_THREADS,
    TALLY_TRAPS, // by kind alone, which is all that two kernels have in common
} TallyRows;

// As in "process", or "processes".
const char *tally_rows_name(TallyRows rows, bool several);

// Of one number from each recording, in which a recording that gave none counts as 0.
typedef struct {
    uint32_t count;
    double sum;
    double squares;
    double lowest;
    double highest;
} Spread;

typedef struct {
    double weight;
    double batch_variance; // of `weight`, from how the share varies within each recording
    Spread shares;
    Spread amounts; // in a run of the workload: instructions, or seconds if marks bound it
} TallyMeasure;

typedef struct {
    TallyMeasure measures[TALLY_KIND_COUNT];
    double calls; // in a run of the workload, summed over the recordings
} TallyFunction;

typedef struct {
    GHashTable *functions; // from a name to its TallyFunction
    uint32_t recordings;
    uint32_t bounded; // how many of them lie between a "start" and a "stop" mark
    double weight;
    Spread amounts;    // of all that is selected
    Spread lengths;    // of the bounded recordings' workload, or its chosen tasks, in seconds
    double interrupts; // the amount that was set apart, summed likewise
    Spread stolen;     // the part of the vCPUs' time that the host took
} Tally;

// Keeps nothing of the selections, each of which must have some weight.
Tally *tally_new(const Selection *const *selections, uint32_t count, TallyRows rows);
void tally_free(Tally *tally);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally, tally_free)

double tally_calls(const Tally *tally, const char *name);

// All zero for a function without samples.
const TallyMeasure *tally_measure(const Tally *tally, const char *name, TallyKind kind);

// The variance of the mean over that many recordings; 0 for one.
double spread_mean_variance(const Spread *spread, uint32_t recordings);

static inline double spread_lowest(const Spread *spread, uint32_t recordings)
{
    return spread->count < recordings ? 0 : spread->lowest;
}
