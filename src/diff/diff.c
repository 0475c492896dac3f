#include "diff/diff.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "diff/common_scale.h"
#include "diff/comparable.h"
#include "profile/warnings.h"
#include "selection/task_filter.h"

// The chance that sampling alone puts any function outside its interval.
#define FALSE_ALARM_RATE 0.05
// A function with fewer samples on the two sides together cannot stand out, so is no test.
#define MIN_TESTED_WEIGHT 4
#define MIN_VOTING_WEIGHT 5
// The host's speed as a whole varies more than one kind of code does against another.
#define LENGTH_NOISE_FACTOR 1.5
#define FEW_SAMPLES 200
// The host's load is unlike if it left one side this many times the other's part of the time.
#define UNLIKE_LOAD 1.25
// With a scatter that allows this relative change, the verdicts say little.
#define WIDE_SCATTER 3
// Calls, or their cost, are a reason for a change if they make this part of it.
#define REASON_SHARE 0.25

typedef struct {
    const Tally *before;
    const Tally *after;
    CommonScale scale;
    DiffNoise noise;
} Judge;

static double square(double value)
{
    return value * value;
}

static DiffEstimate estimate(double value, double margin)
{
    return (DiffEstimate){value, value - margin, value + margin};
}

static DiffVerdict verdict_of(DiffEstimate change)
{
    if (change.low > 0)
        return DIFF_SLOWER;
    return change.high < 0 ? DIFF_FASTER : DIFF_SAME;
}

// The largest of what counting `share`, the batches and the recordings each imply.
static double share_variance(const Tally *tally, const TallyMeasure *measure, double share)
{
    double within = fmax(share / tally->weight, measure->batch_variance / square(tally->weight));
    double between = spread_mean_variance(&measure->shares, tally->recordings);
    if (between <= within)
        return within;
    // A few recordings tell their own scatter only roughly.
    return within + (between - within) * (tally->recordings + 1) / (tally->recordings - 1);
}

static double relative_variance(const Tally *tally, const TallyMeasure *measure)
{
    double share = measure->weight / tally->weight;
    return share_variance(tally, measure, share) / square(share);
}

static void judge_sampled(const Judge *judge, const TallyMeasure *before, const TallyMeasure *after,
                          DiffMeasure *measure)
{
    double scale = judge->scale.factor;
    // Were the function unchanged, this would be its share before. Few samples, or none, on one
    // side are then no proof of a small variance.
    double pooled =
        (before->weight + after->weight) / (judge->before->weight + judge->after->weight * scale);
    double variance_before = share_variance(judge->before, before, pooled);
    double variance_after = share_variance(judge->after, after, pooled * scale);
    measure->share = estimate(measure->after - measure->before,
                              judge->noise.deviations * sqrt(variance_before + variance_after));
    measure->share.low = fmax(measure->share.low, -1);
    measure->share.high = fmin(measure->share.high, 1);

    double rescaled = measure->after / scale;
    double from_scale = judge->scale.variance * square(fmin(measure->before, rescaled));
    DiffContrast contrast = {
        .shares = {measure->before, rescaled},
        .variances = {variance_before, variance_after / square(scale) + from_scale},
    };
    measure->change = diff_noise_change(&judge->noise, &contrast);
    // No function can save more than all of the time.
    measure->change.low = fmax(measure->change.low, -1);
    if (verdict_of(measure->change) == DIFF_SAME)
        measure->recordings_needed = diff_noise_recordings_needed(&judge->noise, &contrast);
}

// The interval spans every pair of recordings, and is a point if each side's counts agree.
static void judge_exact(const Judge *judge, const TallyMeasure *before, const TallyMeasure *after,
                        DiffMeasure *measure)
{
    uint32_t befores = judge->before->recordings;
    uint32_t afters = judge->after->recordings;
    double whole = judge->before->amounts.sum / befores;
    measure->share = (DiffEstimate){
        measure->after - measure->before,
        spread_lowest(&after->shares, afters) - before->shares.highest,
        after->shares.highest - spread_lowest(&before->shares, befores),
    };
    measure->change = (DiffEstimate){
        (measure->after_amount - measure->before_amount) / whole,
        (spread_lowest(&after->amounts, afters) - before->amounts.highest) / whole,
        (after->amounts.highest - spread_lowest(&before->amounts, befores)) / whole,
    };
}

static DiffMeasure judge_measure(const Diff *diff, const Judge *judge, const char *name,
                                 TallyKind kind)
{
    const TallyMeasure *before = tally_measure(judge->before, name, kind);
    const TallyMeasure *after = tally_measure(judge->after, name, kind);
    DiffMeasure measure = {
        .before = before->weight / judge->before->weight,
        .after = after->weight / judge->after->weight,
    };
    if (diff->exact || diff->bounded) {
        measure.before_amount = before->amounts.sum / judge->before->recordings;
        measure.after_amount = after->amounts.sum / judge->after->recordings;
    }
    (diff->exact ? judge_exact : judge_sampled)(judge, before, after, &measure);
    measure.verdict = verdict_of(measure.change);
    return measure;
}

static void add_names(Diff *diff, const Tally *tally, const Tally *already_added)
{
    GHashTableIter each;
    gpointer name = NULL;
    g_hash_table_iter_init(&each, tally->functions);
    while (g_hash_table_iter_next(&each, &name, NULL)) {
        if (already_added && g_hash_table_contains(already_added->functions, name))
            continue;
        DiffFunction function = {.name = g_strdup(name)};
        g_array_append_val(diff->functions, function);
    }
}

static Judge prepare_judge(const Diff *diff, const Tally *before, const Tally *after,
                           double assumed_noise)
{
    g_autoptr(GArray) votes = g_array_new(false, false, sizeof(ScaleVote));
    guint tests = 0;
    for (guint i = 0; i < diff->functions->len && !diff->exact; i++) {
        const char *name = g_array_index(diff->functions, DiffFunction, i).name;
        const TallyMeasure *a = tally_measure(before, name, TALLY_SELF);
        const TallyMeasure *b = tally_measure(after, name, TALLY_SELF);
        tests += a->weight + b->weight >= MIN_TESTED_WEIGHT;
        if (fmin(a->weight, b->weight) < MIN_VOTING_WEIGHT)
            continue;
        double share_before = a->weight / before->weight;
        double share_after = b->weight / after->weight;
        ScaleVote vote = {
            .log_ratio = log(share_after / share_before),
            .variance = relative_variance(before, a) + relative_variance(after, b),
            .share = fmax(share_before, share_after),
        };
        g_array_append_val(votes, vote);
    }
    double by_clock = diff->after.amount > 0 ? diff->before.amount / diff->after.amount : 0;
    CommonScale scale =
        diff->absolute ? (CommonScale){.factor = by_clock} : common_scale_find(votes, by_clock);
    DiffNoise noise = {
        .recordings = {before->recordings, after->recordings},
        .stolen = {diff->before.stolen, diff->after.stolen},
        .deviations = diff_noise_deviations(FALSE_ALARM_RATE / MAX(tests, 1)),
        .assumed = assumed_noise,
        .scatter = scale.scatter,
    };
    return (Judge){before, after, scale, noise};
}

static double weight_per_call(const Diff *diff, const Tally *tally, const char *name,
                              TallyKind kind)
{
    double calls = tally_calls(tally, name);
    double amount = tally_measure(tally, name, kind)->amounts.sum / tally->recordings;
    return calls > 0 ? amount * (diff->exact ? 1 : NS_PER_SECOND) / calls : 0;
}

// The change is the product of that in the calls and that in their cost. Without marks the two
// sides did unlike amounts of work, and the host's speed differs in any case, so calls are compared
// for the same time in the unchanged functions.
static unsigned find_reasons(const Diff *diff, const Judge *judge, const DiffFunction *function,
                             const DiffMeasure *measure)
{
    const double *calls = function->calls;
    if (calls[DIFF_BEFORE] == 0 || calls[DIFF_AFTER] == 0 || measure->before == 0 ||
        measure->after == 0)
        return calls[DIFF_BEFORE] == calls[DIFF_AFTER] ? 0 : DIFF_BY_CALLS;
    double whole = log1p(measure->change.value / measure->before);
    double by_calls = log(calls[DIFF_AFTER] / calls[DIFF_BEFORE]);
    if (!diff->exact && !diff->bounded)
        by_calls -= log(judge->after->amounts.sum / judge->after->recordings * judge->scale.factor /
                        (judge->before->amounts.sum / judge->before->recordings));
    return (by_calls / whole >= REASON_SHARE ? DIFF_BY_CALLS : 0) |
           (1 - by_calls / whole >= REASON_SHARE ? DIFF_BY_COST : 0);
}

static void explain(const Diff *diff, const Judge *judge, DiffFunction *function)
{
    function->calls[DIFF_BEFORE] = tally_calls(judge->before, function->name);
    function->calls[DIFF_AFTER] = tally_calls(judge->after, function->name);
    for (TallyKind kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        DiffMeasure *measure = &function->measures[kind];
        measure->per_call[DIFF_BEFORE] = weight_per_call(diff, judge->before, function->name, kind);
        measure->per_call[DIFF_AFTER] = weight_per_call(diff, judge->after, function->name, kind);
        if (measure->verdict != DIFF_SAME)
            measure->reasons = find_reasons(diff, judge, function, measure);
    }
}

static void judge_functions(Diff *diff, const Judge *judge)
{
    for (guint i = 0; i < diff->functions->len; i++) {
        DiffFunction *function = &g_array_index(diff->functions, DiffFunction, i);
        for (TallyKind kind = 0; kind < TALLY_KIND_COUNT; kind++)
            function->measures[kind] = judge_measure(diff, judge, function->name, kind);
        if (diff_has_calls(diff))
            explain(diff, judge, function);
        const DiffMeasure *self = &function->measures[TALLY_SELF];
        if (self->verdict == DIFF_SLOWER)
            diff->gained += self->change.value;
        else if (self->verdict == DIFF_FASTER)
            diff->saved -= self->change.value;
    }
}

static double length_variance(const Tally *tally, double mean)
{
    return spread_mean_variance(&tally->lengths, tally->recordings) / square(mean);
}

static void judge_length(Diff *diff, const Judge *judge)
{
    double ratio = diff->after.seconds / diff->before.seconds;
    double variance = length_variance(judge->before, diff->before.seconds) +
                      length_variance(judge->after, diff->after.seconds);
    // The time of chosen tasks is known only from their samples.
    if (diff->only)
        variance += 1 / diff->before.weight + 1 / diff->after.weight;
    double factor = exp(diff_noise_deviations(FALSE_ALARM_RATE) * sqrt(variance) +
                        LENGTH_NOISE_FACTOR * diff_noise_assumed(&judge->noise));
    diff->length = (DiffEstimate){ratio - 1, ratio / factor - 1, ratio * factor - 1};
    diff->length_verdict = verdict_of(diff->length);
}

static DiffSide describe_side(const Diff *diff, const Tally *tally)
{
    return (DiffSide){
        .recordings = tally->recordings,
        .weight = tally->weight,
        .amount = diff->exact || diff->bounded ? tally->amounts.sum / tally->recordings : 0,
        .seconds = diff->bounded ? tally->lengths.sum / tally->recordings : 0,
        .interrupts = tally->interrupts / tally->recordings,
        .stolen = tally->stolen.sum / tally->recordings,
    };
}

static void add_warnings(Diff *diff, const Judge *judge)
{
    if (!diff->bounded && judge->before->bounded + judge->after->bounded > 0)
        warnings_add(diff->warnings,
                     "marks bound only some of the recordings, so they may cover different work");
    else if (diff->exact && !diff->bounded)
        warnings_add(diff->warnings,
                     "no marks bound the recordings, so the counts also depend on how long each "
                     "ran; record with --start-at and --stop-at");
    if (diff->exact)
        return;
    double load = (1 - diff->before.stolen) / (1 - diff->after.stolen);
    if (fmax(load, 1 / load) > UNLIKE_LOAD)
        warnings_add(
            diff->warnings,
            "the host was busier on one side, which gives timer-driven work a larger share "
            "there and widens the intervals; record the two sides in turns");
    const char *rows = tally_rows_name(diff->rows, true);
    if (diff_noise_scattered(&judge->noise) > WIDE_SCATTER)
        warnings_add(diff->warnings,
                     "so many %s moved against each other that a large change may pass for noise; "
                     "add recordings, or record with -e instructions",
                     rows);
    else if (judge->scale.most_changed)
        warnings_add(diff->warnings,
                     "most of the larger %s moved against the others, so check which side of that "
                     "really changed: by the seconds between marks, or with -e instructions",
                     rows);
    if (fmin(diff->before.weight, diff->after.weight) < FEW_SAMPLES)
        warnings_add(
            diff->warnings,
            diff->event == EVENT_CALLS
                ? "in so short a time only a very large change can show; record for longer, or "
                  "compare by --metric instructions"
                : "with so few samples only a very large change can show; record for longer, "
                  "or raise -F");
    else if (!diff->bounded && judge->scale.agreeing < 2 && diff->gained + diff->saved > 0)
        warnings_add(diff->warnings,
                     "no two %s kept their proportion, so it is uncertain which ones changed; "
                     "record between marks, or with -e instructions",
                     rows);
}

static bool check_side(const Selection *first, DiffInput input, Diff *diff, GError **error)
{
    for (uint32_t i = 0; i < input.count; i++) {
        if (!comparable_check(first, input.selections[i], diff->warnings, error))
            return false;
    }
    return true;
}

static void clear_function(gpointer function)
{
    g_free(((DiffFunction *)function)->name);
}

Diff *diff_new(DiffInput before, DiffInput after, TallyRows rows, double noise, GError **error)
{
    g_autoptr(Diff) diff = g_new0(Diff, 1);
    diff->warnings = g_ptr_array_new_with_free_func(g_free);
    diff->functions = g_array_new(false, false, sizeof(DiffFunction));
    g_array_set_clear_func(diff->functions, clear_function);
    const Selection *first = before.selections[0];
    if (!check_side(first, before, diff, error) || !check_side(first, after, diff, error))
        return NULL;

    g_autoptr(Tally) earlier = tally_new(before.selections, before.count, rows);
    g_autoptr(Tally) later = tally_new(after.selections, after.count, rows);
    diff->rows = rows;
    diff->only = task_filter_describe(first->filter);
    diff->event = first->profile->weighing == ON_CPU ? first->profile->setup.event : EVENT_TIME;
    diff->metric = profile_metric(first->profile);
    diff->exact = profile_is_exact(first->profile);
    diff->bounded = earlier->bounded == before.count && later->bounded == after.count;
    diff->absolute = diff->bounded && !diff->exact &&
                     (profile_by_guest_clock(first->profile) || first->profile->weighing != ON_CPU);
    diff->before = describe_side(diff, earlier);
    diff->after = describe_side(diff, later);
    add_names(diff, earlier, NULL);
    add_names(diff, later, earlier);

    Judge judge = prepare_judge(diff, earlier, later, noise);
    diff->scale = judge.scale.factor;
    judge_functions(diff, &judge);
    if (diff->bounded && !diff->exact)
        judge_length(diff, &judge);
    add_warnings(diff, &judge);
    diff_sort(diff, TALLY_SELF);
    return g_steal_pointer(&diff);
}

void diff_free(Diff *diff)
{
    if (!diff)
        return;
    g_array_unref(diff->functions);
    g_ptr_array_unref(diff->warnings);
    g_free(diff->only);
    g_free(diff);
}

// 2 if it changed, 1 if it may have, else 0.
static int certainty(const DiffMeasure *measure)
{
    return measure->verdict != DIFF_SAME ? 2 : measure->recordings_needed > 0;
}

static double prominence(const DiffMeasure *measure)
{
    return certainty(measure) ? fabs(measure->change.value) : measure->before + measure->after;
}

static int compare_functions(gconstpointer left, gconstpointer right, gpointer kind)
{
    const DiffFunction *first = left;
    const DiffFunction *second = right;
    const DiffMeasure *a = &first->measures[*(TallyKind *)kind];
    const DiffMeasure *b = &second->measures[*(TallyKind *)kind];
    if (certainty(a) != certainty(b))
        return certainty(b) - certainty(a);
    if (prominence(a) != prominence(b))
        return prominence(a) > prominence(b) ? -1 : 1;
    return strcmp(first->name, second->name);
}

void diff_sort(Diff *diff, TallyKind kind)
{
    g_array_sort_with_data(diff->functions, compare_functions, &kind);
}

double diff_regression(const Diff *diff)
{
    return fmax(diff->gained, diff->length_verdict == DIFF_SLOWER ? diff->length.value : 0);
}

const char *diff_verdict_name(DiffVerdict verdict)
{
    static const char *const names[] = {
        [DIFF_SAME] = "same", [DIFF_FASTER] = "faster", [DIFF_SLOWER] = "slower"};
    return names[verdict];
}
