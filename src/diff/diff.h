// Compares recordings from before and after a change, and judges what is more than noise.
// docs/reference/diff.md explains the method.
#pragma once

#include "diff/diff_noise.h"
#include "diff/tally.h"

#define DIFF_DEFAULT_NOISE 0.4

typedef enum {
    DIFF_SAME,
    DIFF_FASTER,
    DIFF_SLOWER,
} DiffVerdict;

// Why a function changed, where its calls were counted. A bit each.
typedef enum {
    DIFF_BY_CALLS = 1, // how often it is called
    DIFF_BY_COST = 2,  // what one call costs
} DiffReason;

typedef struct {
    double before; // shares of the selected weight
    double after;
    DiffEstimate share; // after - before, whatever moved it
    // What the function itself gained or lost, as a part of the whole before. The verdict is on
    // this.
    DiffEstimate change;
    DiffVerdict verdict;
    // If the verdict is DIFF_SAME but a change is likely: how many a side would settle it. Else 0.
    uint32_t recordings_needed;
    double before_amount; // in one run: instructions if exact, else seconds if bounded, else 0
    double after_amount;
    double per_call[DIFF_SIDE_COUNT]; // in the metric; 0 without calls
    unsigned reasons;                 // of a verdict other than DIFF_SAME
} DiffMeasure;

typedef struct {
    char *name;
    double calls[DIFF_SIDE_COUNT]; // in one run
    DiffMeasure measures[TALLY_KIND_COUNT];
} DiffFunction;

typedef struct {
    const Selection *const *selections;
    uint32_t count; // at least 1
} DiffInput;

typedef struct {
    uint32_t recordings;
    double weight;     // of them all
    double amount;     // as in DiffMeasure, of all that is selected
    double seconds;    // the workload's mean length, if bounded
    double interrupts; // the amount in them, which is no part of `amount`
    double stolen;     // the part of the vCPUs' time that the host took, which all else leaves out
} DiffSide;

typedef struct {
    DiffSide before;
    DiffSide after;
    TallyRows rows;
    char *only; // the filter's processes and threads, in words; or NULL
    Event event;
    Metric metric;
    bool exact;    // the metric is a count
    bool bounded;  // by marks, in every recording
    bool absolute; // the host's speed has no part in the amounts, so they need no common scale
    double scale;  // what the shares of unchanged functions were multiplied by
    // If bounded and not exact: the relative change of the workload's length.
    DiffEstimate length;
    DiffVerdict length_verdict;
    double gained;       // the sum of the slower functions' own changes
    double saved;        // that of the faster ones; not negative either
    GArray *functions;   // of DiffFunction, in the order of diff_sort() for TALLY_SELF
    GPtrArray *warnings; // of strings
} Diff;

// `noise` is the relative change in one function's time that the host alone may cause between two
// runs. Fails if the recordings cannot be compared. Keeps nothing of the inputs.
Diff *diff_new(DiffInput before, DiffInput after, TallyRows rows, double noise, GError **error);
void diff_free(Diff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_free)

// Changed functions, then those that may have changed, each with the largest change leading; then
// the others, the heaviest leading.
void diff_sort(Diff *diff, TallyKind kind);

// How much slower things are shown to be, as a part of the whole before; 0 if nothing is.
double diff_regression(const Diff *diff);

// Whether each function has its calls, and what one costs.
static inline bool diff_has_calls(const Diff *diff)
{
    return diff->event == EVENT_CALLS && diff->rows == TALLY_FUNCTIONS &&
           diff->metric != METRIC_CALLS;
}

const char *diff_verdict_name(DiffVerdict verdict);
