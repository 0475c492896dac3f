#include "sample/snapshot.h"

#include "base/clock.h"

// The collector keeps the pages.
static void skip_page(void *samples G_GNUC_UNUSED, const CodePage *page G_GNUC_UNUSED)
{
}

static void keep_sample(void *samples, const Sample *sample)
{
    Sample copy = *sample;
    copy.frames = g_memdup2(sample->frames, sample->depth * sizeof(Frame));
    g_array_append_val(samples, copy);
}

static void clear_sample(void *sample)
{
    g_free((Frame *)((Sample *)sample)->frames);
}

static int compare_cpus(const void *left, const void *right)
{
    const Sample *a = left;
    const Sample *b = right;
    return (a->cpu > b->cpu) - (a->cpu < b->cpu);
}

GArray *snapshot_take(Session *session, GError **error)
{
    g_autoptr(GArray) samples = g_array_new(false, false, sizeof(Sample));
    g_array_set_clear_func(samples, clear_sample);
    collector_start(session->collector, &(SampleSink){samples, skip_page, keep_sample},
                    clock_now_ns());
    Sampler *sampler = session->sampler;
    guest_poll(session->guest); // for a current RAM map
    TakeResult result = sampler->kind->take(sampler, error);
    if (result == TAKE_FAILED)
        return NULL;
    session->guest_paused = result == TAKE_GUEST_PAUSED;
    session->totals.paused_ns = sampler->paused_ns;
    g_array_sort(samples, compare_cpus);
    return g_steal_pointer(&samples);
}
