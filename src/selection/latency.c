#include "selection/latency.h"

#include <math.h>

#include "base/compare.h"
#include "base/text.h"

#define MAX_LISTED 8

// For each function, how often it was called.
static uint64_t *count_calls(const Selection *selection)
{
    uint64_t *calls = g_new0(uint64_t, selection->function_count);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++)
        calls[selection->frames[i].function] += selection->frames[i].calls;
    return calls;
}

// Adds the distinct names of the functions that it chooses.
static bool *choose(const Selection *selection, const uint64_t *calls, const char *text,
                    const Pattern *pattern, GPtrArray *names)
{
    bool *chosen = g_new0(bool, selection->function_count);
    for (uint32_t i = 0; i < selection->function_count; i++) {
        const ProfileFunction *function = selection_function(selection, i);
        chosen[i] = calls[i] && (pattern ? pattern_matches(pattern, function)
                                         : function_is_called(function, text));
        if (chosen[i] && names->len <= MAX_LISTED &&
            !g_ptr_array_find_with_equal_func(names, function->name, g_str_equal, NULL))
            g_ptr_array_add(names, (void *)function->name);
    }
    return chosen;
}

static bool refuse(const char *text, const GPtrArray *names, GError **error)
{
    g_autofree char *typed = text_printable(text);
    if (names->len == 0)
        return error_set(error, ERROR_FAILED,
                         "no call of '%s' is in the recording, or passes the filters; an inlined "
                         "function has none. `qprof report --metric calls` lists those that do",
                         typed);
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < names->len; i++)
        g_string_append_printf(list, "\n  %s",
                               i < MAX_LISTED ? (const char *)names->pdata[i] : "...");
    return error_set(error, ERROR_USAGE, "several functions match '%s'; give one of these:%s",
                     typed, list->str);
}

static int compare_slowest_first(gconstpointer left, gconstpointer right)
{
    return compare_leading_u64(right, left);
}

bool latency_is_traced(const Profile *profile, const ProfileDurations *durations)
{
    return durations->bucket_count == 0 && profile_own_weight(profile, durations->sample) == 0 &&
           profile->more_values[VALUE_INSTRUCTIONS][durations->sample] == 0;
}

static void add_durations(Latency *latency, const Profile *profile,
                          const ProfileDurations *durations, uint64_t *buckets)
{
    LatencyCall slowest = {durations->slowest, durations->sample,
                           latency_is_traced(profile, durations)};
    g_array_append_val(latency->slowest, slowest);
    g_array_append_val(latency->steps, ((LatencyStep){slowest.call.ns, 1}));
    latency->returns++;
    latency->total_ns += (double)durations->total_ns;
    for (uint32_t i = 0; i < durations->bucket_count; i++) {
        const DurationBucket *bucket = &profile->buckets[durations->first_bucket + i];
        buckets[bucket->bucket] += bucket->count;
        latency->returns += bucket->count;
        latency->exact = false;
    }
}

static void gather(Latency *latency, const Selection *selection, const bool *chosen)
{
    const Profile *profile = selection->profile;
    uint64_t buckets[DURATION_BUCKETS] = {0};
    for (uint32_t i = 0; i < profile->durations_count; i++) {
        uint32_t sample = profile->durations[i].sample;
        if (selection_shows_callee(selection, sample) &&
            chosen[selection->frames[selection->sample_frames[sample]].function] &&
            profile_enters_function(profile, profile->samples[sample].stack))
            add_durations(latency, profile, &profile->durations[i], buckets);
    }
    g_array_sort(latency->slowest, compare_slowest_first);
    for (unsigned bucket = 0; bucket < DURATION_BUCKETS; bucket++) {
        if (!buckets[bucket])
            continue;
        uint64_t middle = (duration_bucket_floor(bucket) + duration_bucket_floor(bucket + 1)) / 2;
        uint64_t longest = g_array_index(latency->slowest, LatencyCall, 0).call.ns;
        g_array_append_val(latency->steps, ((LatencyStep){MIN(middle, longest), buckets[bucket]}));
    }
    g_array_sort(latency->steps, compare_leading_u64);
}

Latency *latency_new(const Selection *selection, const char *text, GError **error)
{
    g_autofree uint64_t *calls = count_calls(selection);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autofree bool *chosen = choose(selection, calls, text, NULL, names);
    g_autoptr(Pattern) pattern =
        names->len ? NULL : pattern_new((const char *[]){text, NULL}, NULL);
    if (pattern) {
        g_free(chosen);
        chosen = choose(selection, calls, text, pattern, names);
    }
    if (names->len != 1) {
        refuse(text, names, error);
        return NULL;
    }
    Latency *latency = g_new(Latency, 1);
    *latency = (Latency){.exact = true,
                         .steps = g_array_new(false, false, sizeof(LatencyStep)),
                         .slowest = g_array_new(false, false, sizeof(LatencyCall))};
    for (uint32_t i = 0; i < selection->function_count; i++) {
        latency->calls += chosen[i] ? calls[i] : 0;
        latency->function = chosen[i] ? i : latency->function;
    }
    gather(latency, selection, chosen);
    return latency;
}

void latency_free(Latency *latency)
{
    g_array_unref(latency->steps);
    g_array_unref(latency->slowest);
    g_free(latency);
}

uint64_t latency_percentile(const Latency *latency, double share)
{
    double wanted = ceil(share * (double)latency->returns);
    uint64_t passed = 0;
    for (guint i = 0; i < latency->steps->len; i++) {
        const LatencyStep *step = &g_array_index(latency->steps, LatencyStep, i);
        passed += step->count;
        if ((double)passed >= wanted || i + 1 == latency->steps->len)
            return step->ns;
    }
    return 0;
}

GArray *latency_histogram(const Latency *latency)
{
    GArray *rows = g_array_new(false, false, sizeof(LatencyStep));
    LatencyStep row = {0};
    for (guint i = 0; i < latency->steps->len; i++) {
        const LatencyStep *step = &g_array_index(latency->steps, LatencyStep, i);
        for (; step->ns >= MAX(2 * row.ns, 1); row = (LatencyStep){MAX(2 * row.ns, 1)}) {
            if (i > 0)
                g_array_append_val(rows, row);
        }
        row.count += step->count;
    }
    return row.count ? g_array_append_val(rows, row) : rows;
}
