// Threads are worked out from the order of the samples, so the new ones go among the others by
// time.
#include "profile/load_spans.h"

#include "base/clock.h"

// Where two begin at once, a run comes before its traps, and one of no length stands for what was
// before.
static int compare_starts(const void *left, const void *right)
{
    const Span *a = left;
    const Span *b = right;
    if (a->start_ns != b->start_ns)
        return a->start_ns > b->start_ns ? 1 : -1;
    int by_kind = (a->kind == SPAN_TRAP) - (b->kind == SPAN_TRAP);
    return by_kind ? by_kind : (a->ns > b->ns) - (a->ns < b->ns);
}

static int compare_ends(const void *left, const void *right)
{
    int64_t a = span_end_ns(*(const Span *const *)left);
    int64_t b = span_end_ns(*(const Span *const *)right);
    return (a > b) - (a < b);
}

static ProfileSample sample_of(const ProfileStore *store, const ProfileSpan *run)
{
    const ProfileStack *stack = &g_array_index(store->stacks, ProfileStack, run->stack);
    bool user = run->stack != PROFILE_EMPTY_STACK &&
                (g_array_index(store->locations, ProfileLocation, stack->location).frame.flags &
                 FRAME_USER);
    return (ProfileSample){MAX(span_end_ns(&run->span), 0) / NS_PER_US * NS_PER_US, run->stack,
                           run->cpu, user ? SAMPLE_USER : SAMPLE_KERNEL, run->span.kind + 1};
}

// Moves each sample's elements of the store's arrays to a higher index.
static void move_sample(ProfileStore *store, uint32_t value_count, guint from, guint to)
{
    g_array_index(store->samples, ProfileSample, to) =
        g_array_index(store->samples, ProfileSample, from);
    g_array_index(store->weights, uint64_t, to) = g_array_index(store->weights, uint64_t, from);
    for (uint32_t i = 0; i < value_count; i++)
        g_array_index(store->more_values[i], uint64_t, to) =
            g_array_index(store->more_values[i], uint64_t, from);
    store->labels->pdata[to] = store->labels->pdata[from];
}

static void put_run(Loader *loader, ProfileSpan *run, guint to)
{
    ProfileStore *store = loader->store;
    g_array_index(store->samples, ProfileSample, to) = sample_of(store, run);
    g_array_index(store->weights, uint64_t, to) = 0;
    for (uint32_t i = 0; i < loader->profile->setup.more_value_count; i++)
        g_array_index(store->more_values[i], uint64_t, to) = 0;
    store->labels->pdata[to] = loader->run_labels->pdata[run->sample];
    run->sample = to;
}

static void make_room(Loader *loader, guint count)
{
    ProfileStore *store = loader->store;
    const uint64_t one = 1;
    while (store->weights->len < count)
        g_array_append_val(store->weights, one);
    for (uint32_t i = 0; i < loader->profile->setup.more_value_count; i++)
        g_array_set_size(store->more_values[i], count);
    g_array_set_size(store->samples, count);
    g_ptr_array_set_size(store->labels, (gint)count);
}

void load_spans_finish(Loader *loader)
{
    ProfileStore *store = loader->store;
    g_array_sort(store->spans, compare_starts);
    g_autoptr(GPtrArray) runs = g_ptr_array_new();
    for (guint i = 0; i < store->spans->len; i++) {
        ProfileSpan *span = &g_array_index(store->spans, ProfileSpan, i);
        if (span_is_run(span->span.kind))
            g_ptr_array_add(runs, span);
    }
    if (runs->len == 0)
        return;
    g_ptr_array_sort(runs, compare_ends);
    guint samples_left = store->samples->len;
    guint durations_left = store->durations->len;
    ProfileDurations *durations = (ProfileDurations *)store->durations->data;
    make_room(loader, samples_left + runs->len);
    for (guint runs_left = runs->len; runs_left > 0;) {
        ProfileSpan *run = runs->pdata[runs_left - 1];
        guint to = samples_left + runs_left - 1;
        if (!samples_left ||
            g_array_index(store->samples, ProfileSample, samples_left - 1).time_ns <=
                span_end_ns(&run->span)) {
            put_run(loader, run, to);
            runs_left--;
            continue;
        }
        move_sample(store, loader->profile->setup.more_value_count, --samples_left, to);
        if (durations_left && durations[durations_left - 1].sample == samples_left)
            durations[--durations_left].sample = to;
    }
}
