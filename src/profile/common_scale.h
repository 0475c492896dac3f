// Finds the factor that most functions' shares moved by, which is then no change of their own.
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    double log_ratio; // of a function's share after to its share before
    double variance;  // of that, from sampling; above 0
    double share;     // the larger of the two
} ScaleVote;

typedef struct {
    double factor;
    double variance; // of its logarithm
    guint agreeing;  // votes
    // The standard deviation of the votes around it that their own variances do not explain. 0 if
    // too few are precise enough to tell.
    double scatter;
} CommonScale;

// `votes` holds ScaleVote. `expected` is the factor that the clock suggests, or 0. It settles a
// tie, and stands in when there is no vote.
CommonScale common_scale_find(const GArray *votes, double expected);
