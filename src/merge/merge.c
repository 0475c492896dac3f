#include "merge/merge.h"

#include <string.h>

#include "merge/splice.h"
#include "profile/drift.h"
#include "profile/warnings.h"
#include "profile/workload.h"
#include "selection/timing.h"

// With fewer samples, the rate that a recording reached is mostly chance.
#define SAMPLES_FOR_A_RATE 100
#define UNEVEN_RATES 1.25

typedef struct {
    Profile **parts;
    guint count;
    RecordingSetup setup;
    bool thinned;       // the parts were asked for different rates
    double lowest_rate; // that a part reached
    bool bounded;       // marks bound every part
    GStringChunk *strings;
    GPtrArray *warnings;
} Merge;

static bool check_compatible(const Profile *first, const Profile *other, GError **error)
{
    if (strcmp(first->setup.arch, other->setup.arch) != 0)
        return error_set(
            error, ERROR_FAILED,
            "the guest of %s is %s, but that of %s is %s; merge recordings of one architecture",
            first->path, first->setup.arch, other->path, other->setup.arch);
    const RecordingClock *clocks[] = {&first->setup.clock, &other->setup.clock};
    if (clocks[0]->instruction_ns != clocks[1]->instruction_ns ||
        clocks[0]->without_idle != clocks[1]->without_idle)
        return error_set(error, ERROR_FAILED,
                         "%s and %s were sampled by different clocks; merge recordings that were "
                         "made with the same --clock and -icount",
                         first->path, other->path);
    if (first->setup.event == other->setup.event &&
        first->setup.more_value_count != other->setup.more_value_count)
        return error_set(error, ERROR_FAILED,
                         "the samples of %s and %s have different values; merge recordings that "
                         "were made with the same flags",
                         first->path, other->path);
    if (first->setup.off_cpu != other->setup.off_cpu)
        return error_set(error, ERROR_FAILED,
                         "only one of %s and %s has the threads' waits; merge recordings that were "
                         "all made with --off-cpu, or all without",
                         first->path, other->path);
    return first->setup.event == other->setup.event ||
           error_set(error, ERROR_FAILED,
                     "%s counts %s, but %s counts %s; merge recordings that were made with the "
                     "same -e",
                     first->path, event_name(first->setup.event), other->path,
                     event_name(other->setup.event));
}

// Sets a text of the merged setup to the parts' distinct values, as in "direct+plugin".
static void join_setting(Merge *merge, const char **setting, const char *what)
{
    glong offset = (char *)setting - (char *)&merge->setup;
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    for (guint i = 0; i < merge->count; i++) {
        const char *value = G_STRUCT_MEMBER(const char *, &merge->parts[i]->setup, offset);
        if (value && !g_ptr_array_find_with_equal_func(values, value, g_str_equal, NULL))
            g_ptr_array_add(values, (void *)value);
    }
    if (values->len < 2)
        return;
    g_ptr_array_add(values, NULL);
    g_autofree char *joined = g_strjoinv("+", (char **)values->pdata);
    *setting = g_string_chunk_insert(merge->strings, joined);
    warnings_add(merge->warnings, "the merged recordings differ in %s: %s", what, joined);
}

static bool has_a_rate(const Profile *part)
{
    return part->setup.event == EVENT_TIME && part->sample_count >= SAMPLES_FOR_A_RATE &&
           timing_rate(part) > 0;
}

static double rate_of(const Profile *part)
{
    return has_a_rate(part) ? timing_rate(part) : part->setup.frequency;
}

// A sample must stand for the same time in every part, so faster parts are thinned to the slowest
// one's rate. Weighting up the slower parts instead would claim samples that were never taken, and
// make `diff` too sure.
static void settle_rate(Merge *merge)
{
    if (merge->setup.event != EVENT_TIME)
        return;
    double highest = 0;
    merge->lowest_rate = G_MAXDOUBLE;
    for (guint i = 0; i < merge->count; i++) {
        const Profile *part = merge->parts[i];
        double rate = rate_of(part);
        merge->thinned |= part->setup.frequency != merge->parts[0]->setup.frequency;
        merge->setup.frequency = MIN(merge->setup.frequency, part->setup.frequency);
        merge->lowest_rate = MIN(merge->lowest_rate, rate);
        highest = MAX(highest, rate);
    }
    if (merge->thinned)
        warnings_add(merge->warnings,
                     "the merged recordings differ in rate, so all were thinned at random to the "
                     "lowest, %.0f Hz; record with one -F to keep every sample",
                     merge->lowest_rate);
    else if (highest > UNEVEN_RATES * merge->lowest_rate)
        warnings_add(merge->warnings,
                     "the merged recordings reached from %.0f to %.0f Hz, and the faster ones "
                     "weigh more; record with a lower -F",
                     merge->lowest_rate, highest);
}

static void settle_marks(Merge *merge)
{
    guint bounded = 0;
    for (guint i = 0; i < merge->count; i++)
        bounded += workload_of(merge->parts[i]).runs > 0;
    merge->bounded = bounded == merge->count;
    if (bounded > 0 && !merge->bounded)
        warnings_add(merge->warnings,
                     "marks bound only some of the merged recordings, so the workload's "
                     "length is not known");
}

static void compare_builds(Merge *merge)
{
    g_autoptr(GHashTable) builds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < merge->count; i++) {
        const Profile *part = merge->parts[i];
        for (uint32_t j = 0; j < part->image_count; j++) {
            const ImageInfo *image = &part->images[j];
            g_autofree char *name = g_path_get_basename(image->path);
            const ImageInfo *known = g_hash_table_lookup(builds, name);
            if (image->placed && !known)
                g_hash_table_insert(builds, g_strdup(name), (void *)image);
            else if (image->placed && g_strcmp0(known->fingerprint, image->fingerprint) != 0)
                warnings_add(merge->warnings,
                             "the merged recordings hold different builds of %s, whose functions "
                             "are kept apart; `qprof diff` compares builds",
                             name);
        }
    }
}

static void carry_warnings(Merge *merge, const Profile *part)
{
    for (uint32_t i = 0; i < part->warning_count; i++)
        warnings_add(merge->warnings, "%s: %s", part->path, part->warnings[i]);
    if (drift_of(part) != drift_of(&(Profile){.setup = merge->setup}) && drift_warning(part))
        warnings_add(merge->warnings, "%s, from the %s sampler: %s", part->path,
                     part->setup.sampler, drift_warning(part));
}

static void plan_merge(Merge *merge)
{
    join_setting(merge, &merge->setup.sampler, "sampler");
    join_setting(merge, &merge->setup.qemu_version.text, "QEMU's version");
    for (guint i = 0; i < merge->count; i++) {
        merge->setup.accelerator |= merge->parts[i]->setup.accelerator;
        merge->setup.stops_machine &=
            g_str_equal(merge->parts[i]->setup.sampler, merge->setup.sampler);
        merge->setup.clock.sees_stolen &= merge->parts[i]->setup.clock.sees_stolen;
        merge->setup.clock.icount |= merge->parts[i]->setup.clock.icount;
    }
    if (merge->setup.accelerator & (merge->setup.accelerator - 1))
        warnings_add(merge->warnings, "the merged recordings differ in accelerator: %s",
                     accelerator_name(merge->setup.accelerator));
    join_setting(merge, &merge->setup.call_graph, "--call-graph");

    settle_rate(merge);
    settle_marks(merge);
    compare_builds(merge);
    for (guint i = 0; i < merge->count; i++)
        carry_warnings(merge, merge->parts[i]);
}

static GPtrArray *encode(const Merge *merge, GError **error)
{
    g_autoptr(Encoder) encoder = encoder_new(&merge->setup, merge->parts[0]->start_unix_us);
    g_autoptr(Splice) splice = splice_new(encoder);
    for (guint i = 0; i < merge->count; i++) {
        const Profile *part = merge->parts[i];
        double share = merge->thinned && rate_of(part) > 0 ? merge->lowest_rate / rate_of(part) : 1;
        if (!splice_add(splice, part, share, merge->bounded, error))
            return NULL;
    }
    for (guint i = 0; i < merge->warnings->len; i++)
        encoder_add_warning(encoder, merge->warnings->pdata[i]);
    encoder_finish(encoder);
    return encoder_take(encoder);
}

GPtrArray *merge_recordings(char *const *paths, int count, const char *command_line,
                            GPtrArray *warnings, GError **error)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    for (int i = 0; i < count; i++) {
        Profile *part = profile_load(paths[i], error);
        if (!part)
            return NULL;
        g_ptr_array_add(parts, part);
        if (!check_compatible(parts->pdata[0], part, error))
            return NULL;
    }
    g_autoptr(GStringChunk) strings = g_string_chunk_new(64);
    Merge merge = {(Profile **)parts->pdata, parts->len, .strings = strings, .warnings = warnings};
    merge.setup = merge.parts[0]->setup;
    merge.setup.command_line = command_line;
    plan_merge(&merge);
    return encode(&merge, error);
}
