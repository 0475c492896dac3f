#include "diff/common_scale.h"

#include <math.h>

// How far unchanged functions scatter, however many samples they have. It also caps a vote's
// weight, so that one dominant function cannot outvote the rest.
#define SCATTER_VARIANCE (0.1 * 0.1)
// Tiny functions scatter more, with where their code happens to lie on the host. At this share
// the variance is doubled.
#define TINY_SHARE 0.05
#define CLOCK_WEIGHT (0.5 / SCATTER_VARIANCE)
#define CLOCK_VARIANCE (0.25 * 0.25)
#define AGREEING_DEVIATIONS 2.5
// Only votes that are measured this well can show a scatter, and it takes enough of them that the
// changed functions are a minority.
#define PRECISE_VARIANCE (0.15 * 0.15)
#define MIN_PRECISE_VOTES 8
// The median of the square of a standard normal variable.
#define MEDIAN_SQUARE 0.455
// A scatter from a median is as precise as one from the mean square of this part of the votes.
#define MEDIAN_EFFICIENCY 0.37
// No host moves most functions by this much, in logarithms, against the rest.
#define MAX_MEDIAN_DISTANCE G_LN2
#define REFINEMENTS 10
// Each candidate is weighed against every vote. Refining makes up for those that are passed over.
#define MAX_CANDIDATES 2048

static double closeness(double distance, double variance)
{
    return exp(-distance * distance / (2 * variance));
}

static double vote_variance(const ScaleVote *vote)
{
    return vote->variance + SCATTER_VARIANCE * (1 + TINY_SHARE / vote->share);
}

static double support(const GArray *votes, double candidate, double expected)
{
    double sum = 0;
    if (expected > 0)
        sum = CLOCK_WEIGHT * closeness(log(expected) - candidate, CLOCK_VARIANCE);
    for (guint i = 0; i < votes->len; i++) {
        const ScaleVote *vote = &g_array_index(votes, ScaleVote, i);
        double variance = vote_variance(vote);
        sum += closeness(vote->log_ratio - candidate, variance) / variance;
    }
    return sum;
}

// The mean of the votes, each weighted by its precision and its closeness to the scale so far.
static CommonScale refine(const GArray *votes, CommonScale scale)
{
    double weights = 0;
    double sum = 0;
    double noise = 0;
    guint agreeing = 0;
    for (guint i = 0; i < votes->len; i++) {
        const ScaleVote *vote = &g_array_index(votes, ScaleVote, i);
        double variance = vote_variance(vote);
        double distance = vote->log_ratio - log(scale.factor);
        if (fabs(distance) > AGREEING_DEVIATIONS * sqrt(variance))
            continue;
        double weight = closeness(distance, variance) / variance;
        weights += weight;
        sum += weight * vote->log_ratio;
        noise += weight * weight * vote->variance;
        agreeing++;
    }
    if (!agreeing)
        return scale;
    return (CommonScale){exp(sum / weights), noise / (weights * weights), agreeing};
}

static int compare_doubles(gconstpointer left, gconstpointer right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

// From a median, which the functions that really changed do not move far.
static Scatter find_scatter(const GArray *votes, double factor, double max_distance)
{
    g_autoptr(GArray) excesses = g_array_new(false, false, sizeof(double));
    for (guint i = 0; i < votes->len; i++) {
        const ScaleVote *vote = &g_array_index(votes, ScaleVote, i);
        double distance = vote->log_ratio - log(factor);
        double excess = distance * distance - vote->variance;
        if (vote->variance <= PRECISE_VARIANCE && fabs(distance) <= max_distance)
            g_array_append_val(excesses, excess);
    }
    if (excesses->len < MIN_PRECISE_VOTES)
        return (Scatter){0};
    g_array_sort(excesses, compare_doubles);
    double median = g_array_index(excesses, double, (excesses->len - 1) / 2);
    return (Scatter){sqrt(fmax(median, 0) / MEDIAN_SQUARE), MEDIAN_EFFICIENCY * excesses->len};
}

CommonScale common_scale_find(const GArray *votes, double expected)
{
    CommonScale scale = {.factor = expected > 0 ? expected : 1};
    double most = 0;
    for (guint i = 0; i < votes->len; i += 1 + votes->len / MAX_CANDIDATES) {
        double candidate = g_array_index(votes, ScaleVote, i).log_ratio;
        double backing = support(votes, candidate, expected);
        if (backing > most) {
            most = backing;
            scale.factor = exp(candidate);
        }
    }
    for (int i = 0; i < REFINEMENTS; i++)
        scale = refine(votes, scale);
    scale.scatter = find_scatter(votes, scale.factor, INFINITY);
    scale.most_changed = scale.scatter.deviation * sqrt(MEDIAN_SQUARE) > MAX_MEDIAN_DISTANCE;
    if (scale.most_changed)
        scale.scatter = find_scatter(votes, scale.factor, MAX_MEDIAN_DISTANCE);
    return scale;
}
