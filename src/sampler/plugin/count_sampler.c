// qprof's end of counting instructions and of recording calls. Both make samples with weights.
#include <unistd.h>

#include "base/clock.h"
#include "host/local_link.h"
#include "sampler/plugin/call_reader.h"
#include "sampler/plugin/plugin_link.h"
#include "sampler/plugin/span_reader.h"
#include "sampler/sampler.h"

#define TICK_NS (5 * NS_PER_MS)
#define SWITCH_PATIENCE_NS (10 * NS_PER_SECOND)

typedef struct {
    Sampler sampler;
    Collector *collector;
    int link;
    uint32_t cpu_count;
    Guest *guest;
    CallAdvisor *advisor; // these two are NULL for instructions
    CallReader *calls;
    SpanReader *spans;   // or NULL
    uint32_t ram_serial; // of what is published
    SharedMemory shared;
    Channel *channel;
    bool unanswered; // the plugin missed a switch
    bool cut_off;    // QEMU went away with counts that it had not sent
} CountSampler;

static void close_counts(Sampler *sampler)
{
    CountSampler *counts = (CountSampler *)sampler;
    close(counts->link);
    g_clear_pointer(&counts->calls, call_reader_free);
    g_clear_pointer(&counts->advisor, call_advisor_free);
    span_reader_free(counts->spans);
    shared_memory_clear(&counts->shared);
    g_free(counts);
}

static void publish(CountSampler *counts)
{
    atomic_store(&counts->channel->calls.paused, counts->sampler.guest_paused);
    plugin_link_publish(counts->guest, collector_task_query(counts->collector), counts->channel,
                        &counts->ram_serial);
}

static void prepare_for_calls(CountSampler *counts, const SamplerOptions *options)
{
    Channel *channel = counts->channel;
    channel->max_depth = collector_max_depth(counts->collector);
    channel->ticks_while_halted = !options->clock.without_idle;
    channel->calls.instruction_ns = options->clock.instruction_ns;
    counts->advisor = call_advisor_new(counts->collector, &channel->calls, options->trace);
    counts->calls =
        call_reader_new(counts->collector, &channel->calls, counts->advisor, counts->cpu_count);
    if (options->off_cpu)
        counts->spans =
            span_reader_new(counts->collector, channel, counts->link, counts->cpu_count);
    if (options->trace.matches && !call_advisor_traces_any(counts->advisor))
        counts->sampler.caveat = "--trace matches no function in the files that are known so far";
    int times_fd = thread_times_open(counts->guest->pid, counts->guest->pid);
    counts->sampler.sees_stolen = times_fd >= 0;
    if (times_fd >= 0)
        close(times_fd);
    publish(counts);
}

static bool share_channel(CountSampler *counts, const SamplerOptions *options, GError **error)
{
    Event event = counts->sampler.kind->event;
    if (!shared_memory_create(&counts->shared, channel_size(counts->cpu_count), error))
        return false;
    Channel *channel = counts->channel = counts->shared.data;
    channel->period_ns = TICK_NS;
    channel->event = event;
    if (event == EVENT_CALLS)
        prepare_for_calls(counts, options);
    atomic_store(&channel->active, true);
    if (!plugin_link_share(counts->guest, counts->link, collector_code_cache(counts->collector)->fd,
                           counts->shared.fd, NULL, error))
        return false;
    return atomic_load(&channel->counts.problem) != COUNT_TOO_LATE ||
           error_set(error, ERROR_UNAVAILABLE,
                     "this guest has already run, and QEMU %s cannot add counters to its code now; "
                     "start it by `qprof record -e %s -- COMMAND`, or with -S",
                     counts->guest->version.text, event_name(event));
}

static Sampler *open_kind(const SamplerKind *kind, Guest *guest, const SamplerOptions *options,
                          Collector *collector, GError **error)
{
    ChannelHello hello;
    int link =
        plugin_link_open(guest, kind->event == EVENT_CALLS ? TO_TRACE : TO_COUNT, &hello, error);
    if (link < 0)
        return NULL;
    CountSampler *counts = g_new(CountSampler, 1);
    *counts = (CountSampler){{.kind = kind}, collector, link, hello.max_cpus, guest};
    if (share_channel(counts, options, error))
        return &counts->sampler;
    close_counts(&counts->sampler);
    return NULL;
}

static Sampler *open_counts(Guest *guest, const SamplerOptions *options, Collector *collector,
                            GError **error)
{
    return open_kind(&sampler_counts, guest, options, collector, error);
}

static Sampler *open_calls(Guest *guest, const SamplerOptions *options, Collector *collector,
                           GError **error)
{
    return open_kind(&sampler_calls, guest, options, collector, error);
}

static void deliver(CountSampler *counts, const Count *count)
{
    const CountedRun *run = &count->run;
    if (count->cpu >= counts->cpu_count || run->isa >= ISA_COUNT)
        return;
    Frame frame = {run->address, run->page, run->flags & FRAME_USER, run->isa};
    Stack stack = {.end = STACK_NOT_WALKED, .depth = 1, .frames = &frame};
    Sample sample = {count->time_ns, count->times, count->cpu,
                     frame.flags & FRAME_USER ? SAMPLE_USER : SAMPLE_KERNEL};
    for (unsigned i = 0; i < MIN(run->length, COUNT_RUN_LENGTH); i++) {
        collector_deliver_sum(counts->collector, sample, &stack);
        frame.address += run->sizes[i];
    }
}

// Stops at what came after the call, however fast that comes.
static void read_counts(CountSampler *counts)
{
    if (counts->calls) {
        call_reader_read(counts->calls, &counts->channel->ticks);
        span_reader_read(counts->spans);
        publish(counts);
        return;
    }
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
    else if (plugin_link_check(counts->channel, error))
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
    span_reader_switch(counts->spans, on);
    int64_t end_ns = clock_now_ns() + SWITCH_PATIENCE_NS;
    while (atomic_load(&control->switches_done) != switches && !counts->unanswered &&
           !local_link_await_hangup(counts->link, 1)) {
        counts->unanswered = clock_now_ns() > end_ns;
        if (!on && ring_room(&counts->channel->ticks) < RING_BYTES / 2) {
            read_counts(counts);
            end_ns = clock_now_ns() + SWITCH_PATIENCE_NS;
        }
    }
    counts->cut_off =
        atomic_load(&control->switches_done) != switches && !atomic_load(&control->sent_at_exit);
}

static char *describe_untraced(const Sampler *sampler)
{
    const CountSampler *counts = (const CountSampler *)sampler;
    return counts->channel->calls.traces && !call_advisor_traces_any(counts->advisor)
               ? g_strdup("--trace matched no function, so no single call was kept; `qprof report` "
                          "lists those that ran")
               : NULL;
}

const SamplerKind sampler_calls = {
    .name = "plugin",
    .pausing = PAUSES_AT_TIMES,
    .event = EVENT_CALLS,
    .needs_plugin = true,
    .has_guest_clock = true,
    .open = open_calls,
    .take = take_counts,
    .set_active = switch_counts,
    .describe_shortfall = describe_untraced,
    .close = close_counts,
};

const SamplerKind sampler_counts = {
    .name = "plugin",
    .pausing = PAUSES_AT_TIMES,
    .event = EVENT_INSTRUCTIONS,
    .needs_plugin = true,
    .serves_any_cpu = true,
    .open = open_counts,
    .take = take_counts,
    .set_active = switch_counts,
    .close = close_counts,
};
