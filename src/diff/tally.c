#include "diff/tally.h"

#include "base/clock.h"
#include "profile/workload.h"
#include "selection/groups.h"
#include "selection/timing.h"
#include "selection/trap_table.h"

// Enough to estimate a variance, while each still spans many scheduler slices of a short run.
#define BATCHES 50

// A function in one recording.
typedef struct {
    double weights[TALLY_KIND_COUNT][BATCHES];
    double calls;
    uint32_t on_stack; // how often, during a walk of the frames; recursion counts once in a total
} Series;

typedef struct {
    GHashTable *series; // by name
    double weights[BATCHES];
} Batches;

// A Workload, without the time for which qprof paused it or the host held it up.
typedef struct {
    uint32_t count;
    double seconds; // together
} Runs;

const char *tally_rows_name(TallyRows rows, bool several)
{
    static const char *const names[][2] = {
        [TALLY_FUNCTIONS] = {"function", "functions"},
        [TALLY_PROCESSES] = {"process", "processes"},
        [TALLY_THREADS] = {"thread", "threads"},
        [TALLY_TRAPS] = {"trap", "traps"},
    };
    return names[rows][several];
}

static void spread_add(Spread *spread, double value)
{
    spread->lowest = spread->count ? MIN(spread->lowest, value) : value;
    spread->highest = MAX(spread->highest, value);
    spread->sum += value;
    spread->squares += value * value;
    spread->count++;
}

double spread_mean_variance(const Spread *spread, uint32_t recordings)
{
    if (recordings < 2)
        return 0;
    double scatter = spread->squares - spread->sum * spread->sum / recordings;
    return MAX(scatter, 0) / (recordings - 1) / recordings;
}

static Runs find_runs(const Selection *selection)
{
    const Profile *profile = selection->profile;
    Workload workload = workload_of(profile);
    double seconds =
        ((double)workload.length_ns - (double)profile->totals.paused_ns) / NS_PER_SECOND;
    if (profile->weighing == ON_CPU)
        seconds = profile_by_guest_clock(profile) ? timing_guest_seconds(profile)
                                                  : seconds * (1 - timing_stolen_share(profile));
    bool partial = selection->filter->from_ns || selection->filter->to_ns;
    return partial || !workload.runs || seconds <= 0 ? (Runs){0} : (Runs){workload.runs, seconds};
}

static double weight_of(const Profile *profile, uint64_t recorded)
{
    return (double)recorded / (profile_metric(profile) == METRIC_TIME ? TALLY_SAMPLE_NS : 1);
}

// What a weight of 1 stands for in one run.
static double amount_per_weight(const Selection *selection, Runs runs)
{
    if (profile_is_exact(selection->profile))
        return 1.0 / MAX(runs.count, 1);
    if (profile_metric(selection->profile) == METRIC_TIME)
        return (double)TALLY_SAMPLE_NS / NS_PER_SECOND / MAX(runs.count, 1);
    // The rate that was reached may be below the one asked for.
    uint64_t ticks = 1;
    for (uint32_t cpu = 0; cpu < selection->profile->cpu_count; cpu++)
        ticks = MAX(ticks, counts_ticks(&selection->cpus[cpu]));
    double tick_seconds =
        runs.seconds / (1 - timing_stolen_share(selection->profile)) / (double)ticks;
    double taken = (double)MAX(counts_total(&selection->counts), 1);
    double missed = (double)selection->counts.kinds[SAMPLE_MISSED];
    return tick_seconds * (taken + missed) / taken / MAX(runs.count, 1);
}

static Series *series_named(Batches *batches, const char *name)
{
    Series *series = g_hash_table_lookup(batches->series, name);
    if (!series) {
        series = g_new0(Series, 1);
        g_hash_table_insert(batches->series, g_strdup(name), series);
    }
    return series;
}

static void time_span(const Selection *selection, double *first, double *last)
{
    *first = G_MAXDOUBLE;
    *last = -G_MAXDOUBLE;
    for (size_t i = 0; i < selection->profile->sample_count; i++) {
        if (selection->sample_frames[i] != SELECTION_ROOT) {
            *first = MIN(*first, (double)selection->profile->samples[i].time_ns);
            *last = MAX(*last, (double)selection->profile->samples[i].time_ns);
        }
    }
}

// `known` has the series so far, by kind of trap or by thread.
static Series *series_of_sample(Batches *batches, const Selection *selection, TallyRows rows,
                                size_t sample, Series **known)
{
    const Tasks *tasks = selection_tasks(selection);
    uint32_t index = rows == TALLY_TRAPS ? trap_table_kind_of(selection->profile, tasks, sample)
                                         : tasks->sample_threads[sample];
    if (known[index])
        return known[index];
    if (rows == TALLY_TRAPS)
        return known[index] = series_named(batches, trap_table_kind_name(index));
    if (rows == TALLY_PROCESSES)
        return known[index] = series_named(batches, tasks_process_of(tasks, sample)->plain);
    g_autofree char *name = groups_plain_thread_name(tasks, tasks_thread_of(tasks, sample));
    return known[index] = series_named(batches, name);
}

// A frame, in the few bytes that each batch has to read.
typedef struct {
    Series *series; // NULL if it counts for no function
    uint32_t caller;
    bool recursive;
    uint64_t self; // in the batch at hand
    uint64_t callees;
} BatchFrame;

static BatchFrame *batch_frames_new(Batches *batches, const Selection *selection)
{
    const SelectionFrame *tree = selection->frames;
    BatchFrame *frames = g_new0(BatchFrame, selection->frame_count);
    g_autofree Series **by_function = g_new0(Series *, selection->function_count);
    uint32_t at = SELECTION_ROOT;
    for (uint32_t next = tree[at].first_callee; next || at != SELECTION_ROOT;) {
        if (!next) {
            if (frames[at].series)
                frames[at].series->on_stack--;
            next = tree[at].next_sibling;
            at = tree[at].caller;
            continue;
        }
        at = next;
        next = tree[at].first_callee;
        frames[at].caller = tree[at].caller;
        uint32_t id = tree[at].function;
        if (id == selection->cut_function || !(tree[at].total || tree[at].calls))
            continue;
        if (!by_function[id])
            by_function[id] = series_named(batches, selection_function(selection, id)->name);
        frames[at].series = by_function[id];
        frames[at].recursive = by_function[id]->on_stack++ > 0;
        by_function[id]->calls += (double)tree[at].calls;
    }
    return frames;
}

// Hands the frames' weights to their functions, in one pass from the callees up.
static void close_batch(const Selection *selection, BatchFrame *frames, int batch)
{
    for (BatchFrame *frame = frames + selection->frame_count - 1; frame > frames; frame--) {
        uint64_t total = frame->self + frame->callees;
        if (!total)
            continue;
        frames[frame->caller].callees += total;
        if (frame->series) {
            frame->series->weights[TALLY_SELF][batch] += weight_of(selection->profile, frame->self);
            if (!frame->recursive)
                frame->series->weights[TALLY_TOTAL][batch] += weight_of(selection->profile, total);
        }
        frame->self = frame->callees = 0;
    }
}

// Chains the samples of each batch. A link is an index plus one, and 0 ends a chain.
static size_t *chain_samples(const Selection *selection, size_t heads[BATCHES])
{
    const Profile *profile = selection->profile;
    size_t *links = g_new(size_t, profile->sample_count);
    double first = 0;
    double last = 0;
    time_span(selection, &first, &last);
    for (size_t i = profile->sample_count; i-- > 0;) {
        if (selection->sample_frames[i] == SELECTION_ROOT ||
            (profile->samples[i].ends_run && !profile_weight(profile, i)))
            continue;
        double progress = ((double)profile->samples[i].time_ns - first) / (last - first + 1);
        int batch = MIN((int)(progress * BATCHES), BATCHES - 1);
        links[i] = heads[batch];
        heads[batch] = i + 1;
    }
    return links;
}

static void fill_batches(Batches *batches, const Selection *selection, TallyRows rows)
{
    const Profile *profile = selection->profile;
    g_autofree BatchFrame *frames =
        rows == TALLY_FUNCTIONS ? batch_frames_new(batches, selection) : NULL;
    g_autofree Series **by_task =
        g_new0(Series *, TRAP_TABLE_KINDS + (rows ? selection_tasks(selection)->thread_count : 0));
    size_t heads[BATCHES] = {0};
    g_autofree size_t *links = chain_samples(selection, heads);
    for (int batch = 0; batch < BATCHES; batch++) {
        for (size_t link = heads[batch]; link; link = links[link - 1]) {
            uint64_t recorded = profile_weight(profile, link - 1);
            double weight = weight_of(profile, recorded);
            batches->weights[batch] += weight;
            if (frames) {
                frames[selection->sample_frames[link - 1]].self += recorded;
                continue;
            }
            Series *series = series_of_sample(batches, selection, rows, link - 1, by_task);
            series->weights[TALLY_SELF][batch] += weight;
            series->weights[TALLY_TOTAL][batch] += weight;
        }
        if (frames && heads[batch])
            close_batch(selection, frames, batch);
    }
}

// From the steps between neighbouring batches. Distances from the mean would take each long phase
// of a workload for noise.
static double batch_variance(const double *weights, const double *wholes, double share)
{
    double squares = 0;
    double previous = 0;
    int used = 0;
    for (int i = 0; i < BATCHES; i++) {
        if (wholes[i] == 0)
            continue;
        double excess = weights[i] - share * wholes[i];
        if (used++)
            squares += (excess - previous) * (excess - previous);
        previous = excess;
    }
    return used > 1 ? squares / 2 * used / (used - 1) : 0;
}

static void add_measure(TallyMeasure *measure, const double *weights, const Batches *batches,
                        double whole, double unit)
{
    double weight = 0;
    for (int i = 0; i < BATCHES; i++)
        weight += weights[i];
    measure->weight += weight;
    measure->batch_variance += batch_variance(weights, batches->weights, weight / whole);
    spread_add(&measure->shares, weight / whole);
    spread_add(&measure->amounts, weight * unit);
}

static void add_recording(Tally *tally, const Selection *selection, TallyRows rows)
{
    Runs runs = find_runs(selection);
    double unit = amount_per_weight(selection, runs);
    double whole = weight_of(selection->profile, selection->counts.selected);
    tally->interrupts += (double)selection->interrupts * unit;
    tally->recordings++;
    tally->weight += whole;
    spread_add(&tally->amounts, whole * unit);
    spread_add(&tally->stolen, timing_stolen_share(selection->profile));
    if (runs.count) {
        tally->bounded++;
        bool of_tasks = filter_names_tasks(selection->filter);
        spread_add(&tally->lengths, of_tasks ? whole * unit : runs.seconds / runs.count);
    }

    Batches batches = {.series = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    fill_batches(&batches, selection, rows);
    GHashTableIter each;
    gpointer name = NULL;
    gpointer value = NULL;
    g_hash_table_iter_init(&each, batches.series);
    while (g_hash_table_iter_next(&each, &name, &value)) {
        const Series *series = value;
        TallyFunction *function = g_hash_table_lookup(tally->functions, name);
        if (!function) {
            function = g_new0(TallyFunction, 1);
            g_hash_table_insert(tally->functions, g_strdup(name), function);
        }
        function->calls += series->calls / MAX(runs.count, 1);
        for (TallyKind kind = 0; kind < TALLY_KIND_COUNT; kind++)
            add_measure(&function->measures[kind], series->weights[kind], &batches, whole, unit);
    }
    g_hash_table_unref(batches.series);
}

Tally *tally_new(const Selection *const *selections, uint32_t count, TallyRows rows)
{
    Tally *tally = g_new0(Tally, 1);
    tally->functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (uint32_t i = 0; i < count; i++)
        add_recording(tally, selections[i], rows);
    return tally;
}

void tally_free(Tally *tally)
{
    if (!tally)
        return;
    g_hash_table_unref(tally->functions);
    g_free(tally);
}

const TallyMeasure *tally_measure(const Tally *tally, const char *name, TallyKind kind)
{
    static const TallyMeasure nothing;
    const TallyFunction *function = g_hash_table_lookup(tally->functions, name);
    return function ? &function->measures[kind] : &nothing;
}

double tally_calls(const Tally *tally, const char *name)
{
    const TallyFunction *function = g_hash_table_lookup(tally->functions, name);
    return function ? function->calls / tally->recordings : 0;
}
