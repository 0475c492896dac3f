// The page's samples. A browser copes with about a million, so more are sent in bundles.
#include "html/packed.h"
#include "html/recording.h"
#include "profile/numbering.h"
#include "tasks/waits.h"

#define PAGE_SAMPLES 1000000

typedef enum {
    TIME,
    CPU,
    KIND,
    FRAME,
    WEIGHT,
    THREAD,
    CALLS,
    COLUMN_COUNT
} Column;

// Successive samples that differ only in time and weight, at the time of one of them.
typedef struct {
    uint64_t columns[COLUMN_COUNT];
    int64_t time_ns;
    size_t members;
} Bundle;

static bool is_shown(const Selection *selection, size_t index)
{
    const ProfileSample *sample = &selection->profile->samples[index];
    return sample_kind_counts(selection_kind(selection, sample)) &&
           profile_weight(selection->profile, index) > 0 &&
           filter_has_time(selection->filter, sample->time_ns) &&
           filter_has_cpu(selection->filter, sample->cpu);
}

static Bundle bundle_of(const PageRecording *page, const uint32_t *thread_numbers, size_t index)
{
    const Selection *selection = page->selection;
    const ProfileSample *sample = &selection->profile->samples[index];
    uint32_t frame = page->frames[selection->sample_frames[index]];
    Bundle bundle = {.time_ns = sample->time_ns, .members = 1};
    bundle.columns[CPU] = sample->cpu;
    bundle.columns[KIND] = sample->kind;
    bundle.columns[FRAME] = frame;
    bundle.columns[WEIGHT] = profile_weight(selection->profile, index);
    if (frame && thread_numbers)
        bundle.columns[THREAD] = thread_numbers[selection_tasks(selection)->sample_threads[index]];
    if (frame)
        bundle.columns[CALLS] = selection_calls(selection, index);
    return bundle;
}

// The time is drawn by weight, so that no span of time gains or loses on average.
static void join(Bundle *bundle, const Bundle *more, GRand *dice)
{
    bundle->members++;
    bundle->columns[CALLS] += more->columns[CALLS];
    bundle->columns[WEIGHT] += more->columns[WEIGHT];
    if (g_rand_double(dice) * (double)bundle->columns[WEIGHT] < (double)more->columns[WEIGHT])
        bundle->time_ns = more->time_ns;
}

static int compare_times(const void *left, const void *right)
{
    const Bundle *a = left;
    const Bundle *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static GArray *bundle_samples(const PageRecording *page, const uint32_t *thread_numbers,
                              size_t size)
{
    GArray *bundles = g_array_new(false, false, sizeof(Bundle));
    g_autoptr(Numbering) latest = numbering_new();
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    for (size_t i = 0; i < page->selection->profile->sample_count; i++) {
        if (!is_shown(page->selection, i))
            continue;
        Bundle own = bundle_of(page, thread_numbers, i);
        if (size > 1) {
            const uint64_t *values = own.columns;
            Key key = {{values[FRAME], values[THREAD], values[CPU] << 8 | values[KIND]}};
            bool added = false;
            Numbered *open = numbering_get(latest, key, &added);
            if (!added && g_array_index(bundles, Bundle, open->value).members < size) {
                join(&g_array_index(bundles, Bundle, open->value), &own, dice);
                continue;
            }
            open->value = bundles->len;
        }
        g_array_append_val(bundles, own);
    }
    g_array_sort(bundles, compare_times);
    for (guint i = 0; i < bundles->len; i++) {
        Bundle *bundle = &g_array_index(bundles, Bundle, i);
        bundle->columns[TIME] = page_microseconds(bundle->time_ns);
    }
    return bundles;
}

static void add_span(const PageRecording *page, const GArray *bundles)
{
    const Filter *filter = page->selection->filter;
    const Profile *profile = page->selection->profile;
    uint64_t from = page_microseconds(filter->from_ns);
    uint64_t to = page_microseconds(MAX(profile->totals.elapsed_ns, waits_end_ns(profile)));
    if (filter->to_ns)
        to = MIN(to, page_microseconds(filter->to_ns));
    if (bundles->len > 0)
        to = MAX(to, g_array_index(bundles, Bundle, bundles->len - 1).columns[TIME] + 1);
    json_add_count(page->root, "fromUs", from);
    json_add_count(page->root, "toUs", MAX(to, from + 1));
}

void page_add_samples(const PageRecording *page, const uint32_t *thread_numbers)
{
    const Profile *profile = page->selection->profile;
    size_t shown = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        shown += is_shown(page->selection, i);
    size_t size = (shown + PAGE_SAMPLES - 1) / PAGE_SAMPLES;
    g_autoptr(GArray) bundles = bundle_samples(page, thread_numbers, size);
    if (bundles->len < shown) {
        g_autofree char *warning = g_strdup_printf(
            "the page holds its %zu samples in bundles of up to %zu with the same stack. The whole "
            "recording's totals are exact, but those of a span of time are estimates, and so is "
            "the order of samples; make a page with --time to see a span exactly",
            shown, size);
        json_add_text(json_object_object_get(page->root, "warnings"), NULL, warning);
    }
    add_span(page, bundles);

    const struct {
        const char *key;
        bool absent;
    } columns[COLUMN_COUNT] = {
        [TIME] = {"timeUs"},
        [CPU] = {"cpu"},
        [KIND] = {"kind"},
        [FRAME] = {"frame"},
        [WEIGHT] = {"weight", !profile->weights && bundles->len == shown},
        [THREAD] = {"thread", !thread_numbers},
        [CALLS] = {"calls", !profile->calls},
    };
    json_object *object = json_add_object(page->root, "samples");
    json_add_count(object, "count", bundles->len);
    g_autofree uint64_t *values = g_new(uint64_t, bundles->len + 1);
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        for (guint i = 0; i < bundles->len; i++)
            values[i] = g_array_index(bundles, Bundle, i).columns[column];
        if (columns[column].absent)
            json_add_text(object, columns[column].key, NULL);
        else
            packed_add(object, columns[column].key, values, bundles->len);
    }
}
