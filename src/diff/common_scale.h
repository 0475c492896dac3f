// Finds the factor that most functions' shares moved by, which is then no change of their own.
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    double log_ratio; // of a function's share after to its share before
    double variance;  // of that, from sampling; above 0
    double share;     // the larger of the two
} ScaleVote;

// How far the votes lie around the scale, beyond what their own variances explain.
typedef struct {
    double deviation; // 0 if too few are precise enough to tell
    double freedom;   // the degrees of freedom of that estimate
} Scatter;

typedef struct {
    double factor;
    double variance; // of its logarithm
    guint agreeing;  // votes
    Scatter scatter;
    bool most_changed; // of the precise votes; the scatter is then that of the others
} CommonScale;

// `votes` holds ScaleVote. `expected` is the factor that the clock suggests, or 0. It settles a
// tie, and stands in when there is no vote.
CommonScale common_scale_find(const GArray *votes, double expected);
