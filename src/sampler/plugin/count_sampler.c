// qprof's end of counting instructions: turns the plugin's Counts into samples with weights.
#include <unistd.h>

#include "base/clock.h"
#include "host/local_link.h"
#include "sampler/plugin/plugin_link.h"
#include "sampler/sampler.h"

#define TICK_NS (5 * NS_PER_MS)
#define SWITCH_PATIENCE_NS (10 * NS_PER_SECOND)

typedef struct {
    Sampler sampler;
    Collector *collector;
    int link;
    uint32_t cpu_count;
    SharedMemory shared;
    Channel *channel;
    bool unanswered; // the plugin missed a switch
    bool cut_off;    // QEMU went away with counts that it had not sent
} CountSampler;

static void close_counts(Sampler *sampler)
{
    CountSampler *counts = (CountSampler *)sampler;
    close(counts->link);
    shared_memory_clear(&counts->shared);
    g_free(counts);
}

static bool share_channel(CountSampler *counts, Guest *guest, GError **error)
{
    if (!shared_memory_create(&counts->shared, channel_size(counts->cpu_count), error))
        return false;
    Channel *channel = counts->channel = counts->shared.data;
    channel->period_ns = TICK_NS;
    channel->counts.wanted = true;
    atomic_store(&channel->active, true);
    if (!plugin_link_share(guest, counts->link, collector_code_cache(counts->collector)->fd,
                           counts->shared.fd, NULL, error))
        return false;
    return atomic_load(&channel->counts.problem) != COUNT_TOO_LATE ||
           error_set(error, ERROR_UNAVAILABLE,
                     "this guest has already run, and QEMU %s cannot add counters to its code now; "
                     "start it by `qprof record -e instructions -- COMMAND`, or with -S",
                     guest->version.text);
}

static Sampler *open_counts(Guest *guest, const SamplerOptions *options, Collector *collector,
                            GError **error)
{
    ChannelHello hello;
    int link = plugin_link_open_to_count(guest, &hello, error);
    if (link < 0)
        return NULL;
    CountSampler *counts = g_new(CountSampler, 1);
    *counts = (CountSampler){{.kind = &sampler_counts}, collector, link, hello.max_cpus};
    if (share_channel(counts, guest, error))
        return &counts->sampler;
    close_counts(&counts->sampler);
    return NULL;
}

static void deliver(CountSampler *counts, const Count *count)
{
    const CountedRun *run = &count->run;
    if (count->cpu >= counts->cpu_count || run->isa >= ISA_COUNT)
        return;
    Frame frame = {run->address, run->page, run->flags & FRAME_USER, run->isa};
    for (unsigned i = 0; i < MIN(run->length, COUNT_RUN_LENGTH); i++) {
        collector_deliver_count(counts->collector, count->time_ns, count->cpu, frame, count->times);
        frame.address += run->sizes[i];
    }
}

// Stops at what came after the call, however fast that comes.
static void read_counts(CountSampler *counts)
{
    int64_t now_ns = clock_now_ns();
    Count count = {0};
    while (count.time_ns <= now_ns &&
           ring_read(&counts->channel->ticks, &count, sizeof count) == sizeof count)
        deliver(counts, &count);
}

static TakeResult take_counts(Sampler *sampler, GError **error)
{
    CountSampler *counts = (CountSampler *)sampler;
    read_counts(counts);
    if (counts->unanswered)
        error_set(error, ERROR_FAILED, "the plugin stopped answering, so counts are missing");
    else if (counts->cut_off)
        error_set(error, ERROR_FAILED,
                  "QEMU was killed or crashed before the plugin had sent its last counts, so they "
                  "are incomplete; end it with SIGTERM, `quit` or a power-off instead");
    else if (atomic_load(&counts->channel->counts.problem) == COUNT_NO_ROOM)
        error_set(error, ERROR_FAILED,
                  "the guest ran more distinct code than the plugin has counters for, so the last "
                  "counts are incomplete; record a shorter run");
    else
        return TAKE_SAMPLED;
    return TAKE_FAILED;
}

// Returns once the plugin has followed, or QEMU has gone.
static void switch_counts(Sampler *sampler, bool on)
{
    CountSampler *counts = (CountSampler *)sampler;
    CountControl *control = &counts->channel->counts;
    uint32_t switches = atomic_load(&control->switches);
    if (switches % 2 == on)
        return;
    atomic_store(&control->switches, ++switches);
    int64_t end_ns = clock_now_ns() + SWITCH_PATIENCE_NS;
    while (atomic_load(&control->switches_done) != switches && !counts->unanswered &&
           !local_link_await_hangup(counts->link, 1)) {
        counts->unanswered = clock_now_ns() > end_ns;
        if (!on)
            read_counts(counts);
    }
    counts->cut_off =
        atomic_load(&control->switches_done) != switches && !atomic_load(&control->sent_at_exit);
}

const SamplerKind sampler_counts = {
    .name = "plugin",
    .pausing = PAUSES_AT_TIMES,
    .event = EVENT_INSTRUCTIONS,
    .needs_plugin = true,
    .open = open_counts,
    .take = take_counts,
    .set_active = switch_counts,
    .close = close_counts,
};
