// qprof's end of the plugin: matches the timer's ticks with the vCPUs' captures.
#include <unistd.h>

#include "arch/paged.h"
#include "base/clock.h"
#include "host/host_ram.h"
#include "host/local_link.h"
#include "qemu/guest_connection.h"
#include "sampler/plugin/blockless.h"
#include "sampler/plugin/capture.h"
#include "sampler/plugin/plugin_link.h"
#include "sampler/plugin/span_reader.h"
#include "sampler/plugin/witness.h"
#include "sampler/sampler.h"

// A vCPU that runs no block for this long has been switched off, or is held by its host.
#define TICK_PATIENCE_NS (5 * NS_PER_SECOND)
// And one that runs none for this long may be in a fault loop.
#define BLOCKLESS_NS (20 * NS_PER_MS)

typedef struct {
    GArray *ticks; // oldest first
    guint settled; // the ticks from here on wait for a capture
    Stack halt;    // where it last halted; of depth 0 if unknown
    SampleKind halt_kind;
    Stack witnesses[2]; // to the next capture, the later one last; of depth 0 if there is none
    Blockless blockless;
    ThreadTimes own_reading; // the vCPU's, until the ticks before it are settled; else of time 0
} PluginCpu;

typedef struct {
    Sampler sampler;
    Guest *guest;
    Collector *collector;
    int link;
    SharedMemory shared;
    Channel *channel;
    HostRam *ram;
    uint32_t ram_serial; // of what is published
    int64_t period_ns;
    uint64_t lost_ticks[LOSS_COUNT]; // as the plugin has counted them
    uint32_t cpu_count;
    PluginCpu *cpus;
    Capture *capture;
    SpanReader *spans; // or NULL
    Frame frames[WALK_MAX_DEPTH + 1];
} PluginSampler;

static void close_plugin(Sampler *sampler)
{
    PluginSampler *plugin = (PluginSampler *)sampler;
    close(plugin->link);
    for (uint32_t cpu = 0; cpu < plugin->cpu_count; cpu++) {
        g_array_unref(plugin->cpus[cpu].ticks);
        g_free(plugin->cpus[cpu].halt.frames);
        g_free(plugin->cpus[cpu].witnesses[0].frames);
        g_free(plugin->cpus[cpu].witnesses[1].frames);
    }
    g_clear_pointer(&plugin->ram, host_ram_free);
    shared_memory_clear(&plugin->shared);
    g_free(plugin->cpus);
    span_reader_free(plugin->spans);
    g_free(plugin->capture);
    g_free(plugin);
}

static bool share_channel(PluginSampler *plugin, const SamplerOptions *options, GError **error)
{
    if (plugin->guest->ram.count == 0)
        return error_set(error, ERROR_UNAVAILABLE, "QEMU does not tell where the guest's RAM is");
    if (!shared_memory_create(&plugin->shared, channel_size(plugin->cpu_count), error))
        return false;
    plugin->channel = plugin->shared.data;
    plugin->period_ns = (int64_t)(NS_PER_SECOND / options->frequency);
    plugin->channel->period_ns = plugin->period_ns;
    if (options->clock.instruction_ns)
        plugin->channel->guest_gap = MAX(plugin->period_ns / options->clock.instruction_ns, 1);
    plugin->channel->ticks_while_halted = !options->clock.without_idle;
    plugin->channel->max_depth = collector_max_depth(plugin->collector);
    plugin->channel->witnessed = options->witness;
    if (options->off_cpu)
        plugin->spans =
            span_reader_new(plugin->collector, plugin->channel, plugin->link, plugin->cpu_count);
    plugin_link_publish(plugin->guest, collector_task_query(plugin->collector), plugin->channel,
                        &plugin->ram_serial);
    int memory_fd = -1;
    bool shared =
        plugin_link_share(plugin->guest, plugin->link, collector_code_cache(plugin->collector)->fd,
                          plugin->shared.fd, &memory_fd, error);
    // Without QEMU's memory no new code could be read, so nothing would get a name or a caller.
    plugin->ram = host_ram_open_with(plugin->guest->pid, memory_fd, &plugin->guest->ram,
                                     shared ? error : NULL);
    return shared && plugin->ram &&
           (atomic_load(&plugin->channel->counts.problem) != COUNT_TOO_LATE ||
            error_set(
                error, ERROR_UNAVAILABLE,
                "this guest has already run; start it by `qprof record -- COMMAND`, or with -S"));
}

static Sampler *open_kind(const SamplerKind *kind, Guest *guest, const SamplerOptions *options,
                          Collector *collector, GError **error)
{
    ChannelHello hello;
    int link = plugin_link_open(guest, kind == &sampler_shadow ? TO_SAMPLE_SHADOW : TO_SAMPLE,
                                &hello, error);
    if (link < 0)
        return NULL;
    PluginSampler *plugin = g_new0(PluginSampler, 1);
    plugin->sampler.kind = kind;
    plugin->guest = guest;
    plugin->collector = collector;
    plugin->link = link;
    plugin->cpu_count = hello.max_cpus;
    plugin->cpus = g_new0(PluginCpu, hello.max_cpus);
    for (uint32_t cpu = 0; cpu < hello.max_cpus; cpu++)
        plugin->cpus[cpu].ticks = g_array_new(false, false, sizeof(Tick));
    plugin->capture = g_malloc(CAPTURE_MAX_BYTES);
    if (!share_channel(plugin, options, error)) {
        close_plugin(&plugin->sampler);
        return NULL;
    }
    plugin->sampler.sees_stolen = atomic_load(&plugin->channel->sees_stolen);
    return &plugin->sampler;
}

static Sampler *open_plugin(Guest *guest, const SamplerOptions *options, Collector *collector,
                            GError **error)
{
    return open_kind(&sampler_plugin, guest, options, collector, error);
}

static Sampler *open_shadow(Guest *guest, const SamplerOptions *options, Collector *collector,
                            GError **error)
{
    return open_kind(&sampler_shadow, guest, options, collector, error);
}

static bool is_started_on_old_qemu(const Guest *guest)
{
    return guest->started && !guest->plugin_absent && !qemu_version_at_least(guest->version, 9, 2);
}

// Following every call costs a large system more than holding it does. A microcontroller has speed
// to spare, and is often in an exception's entry or return, where a held thread shows no true pc.
static bool is_old_microcontroller(const Guest *guest)
{
    return is_started_on_old_qemu(guest) && guest->qmp && guest->arch->microcontrollers &&
           guest_connection_has_cpu_model(guest->qmp, guest->arch->microcontrollers);
}

static void deliver_halted(PluginSampler *plugin, const Tick *tick)
{
    const PluginCpu *cpu = &plugin->cpus[tick->cpu];
    Stack nowhere = {.end = STACK_NOT_WALKED};
    if (tick->state == TICK_NEVER_RAN)
        collector_deliver(plugin->collector, tick->time_ns, tick->cpu, SAMPLE_PARKED, &nowhere);
    else if (cpu->halt.depth == 0)
        collector_deliver(plugin->collector, tick->time_ns, tick->cpu, SAMPLE_IDLE, &nowhere);
    else
        collector_deliver(plugin->collector, tick->time_ns, tick->cpu, cpu->halt_kind, &cpu->halt);
}

static void deliver_running(PluginSampler *plugin, int64_t time_ns, uint32_t cpu,
                            const Stack *stack)
{
    collector_deliver(plugin->collector, time_ns, cpu,
                      stack->frames[0].flags & FRAME_USER ? SAMPLE_USER : SAMPLE_KERNEL, stack);
}

// A vCPU often loses its core in the middle of a capture, and takes its reading only afterwards.
// The wait that the reading tells of then lies in ticks that a later capture settles.
static void note_own_reading(PluginSampler *plugin, uint32_t index, int64_t settled_ns)
{
    ThreadTimes *reading = &plugin->cpus[index].own_reading;
    if (reading->time_ns > settled_ns)
        return;
    collector_note_thread(plugin->collector, index, reading, plugin->period_ns);
    *reading = (ThreadTimes){0};
}

// What the timer knows of the time since the tick before.
static void begin_tick(PluginSampler *plugin, const Tick *tick)
{
    collector_deliver_missed(plugin->collector, tick->time_ns, tick->cpu, tick->missed);
    note_own_reading(plugin, tick->cpu, tick->time_ns);
    collector_note_thread(plugin->collector, tick->cpu, &tick->times, plugin->period_ns);
}

// Settles the ticks up to the capture, or without one, those that need none.
static void settle_ticks(PluginSampler *plugin, uint32_t index, const Capture *capture,
                         const Stack *running, int64_t now_ns)
{
    PluginCpu *cpu = &plugin->cpus[index];
    for (; cpu->settled < cpu->ticks->len; cpu->settled++) {
        const Tick *tick = &g_array_index(cpu->ticks, Tick, cpu->settled);
        if (capture ? tick->time_ns > capture->time_ns
                    : tick->state == TICK_RUNNING && now_ns - tick->time_ns <= TICK_PATIENCE_NS)
            break;
        begin_tick(plugin, tick);
        if (tick->state != TICK_RUNNING)
            deliver_halted(plugin, tick);
        else if (!capture)
            plugin->sampler.lost[LOSS_NO_BLOCK]++;
        else if (tick->time_ns <= capture->lost_until_ns)
            plugin->sampler.lost[capture->loss % LOSS_COUNT]++;
        else if (running->depth == 0)
            plugin->sampler.lost[LOSS_UNREADABLE]++;
        else
            deliver_running(plugin, tick->time_ns, index, running);
    }
    // Moving a backlog up for every capture would take longer than the backlog took to build.
    if (cpu->settled >= cpu->ticks->len / 2) {
        g_array_remove_range(cpu->ticks, 0, cpu->settled);
        cpu->settled = 0;
    }
}

static void settle_capture(PluginSampler *plugin, uint32_t index, const Stack *stack)
{
    const Capture *capture = plugin->capture;
    settle_ticks(plugin, index, capture, stack, 0);
    note_own_reading(plugin, index, capture->time_ns);
    if (capture->times.time_ns)
        plugin->cpus[index].own_reading = capture->times;
    uint32_t own_ticks = MIN(capture->guest_ticks.count, MAX_BLOCK_INSTRUCTIONS);
    if (stack->depth == 0)
        plugin->sampler.lost[LOSS_UNREADABLE] += own_ticks;
    for (uint32_t i = 0; stack->depth && i < own_ticks; i++)
        deliver_running(plugin, capture->time_ns, index, stack);
}

static void add_witness(PluginCpu *cpu, const Stack *stack)
{
    g_free(cpu->witnesses[0].frames);
    cpu->witnesses[0] = cpu->witnesses[1];
    cpu->witnesses[1] = (Stack){.owner = stack->owner,
                                .end = stack->end,
                                .depth = stack->depth,
                                .frames = g_memdup2(stack->frames, stack->depth * sizeof(Frame))};
}

static void take_capture(PluginSampler *plugin, uint32_t index, size_t size)
{
    PluginCpu *cpu = &plugin->cpus[index];
    const Capture *capture = plugin->capture;
    if (capture->kind == CAPTURE_HALT_AGAIN) {
        settle_capture(plugin, index, &cpu->halt);
        return;
    }
    PagedMemory paged;
    Stack stack = {.frames = plugin->frames};
    paged_memory_init(&paged, plugin->guest->arch, &capture->state.mmu,
                      host_ram_fresh(plugin->ram, index));
    if (!capture_to_stack(capture, size, &paged, plugin->collector, &stack))
        stack.depth = 0;
    if (capture->kind == CAPTURE_WITNESS) {
        add_witness(cpu, &stack);
        return;
    }
    if (cpu->witnesses[0].depth && cpu->witnesses[1].depth && stack.depth)
        stack.verdict = witness_judge(&stack, &cpu->witnesses[0], &cpu->witnesses[1]);
    cpu->witnesses[0].depth = cpu->witnesses[1].depth = 0;
    SampleKind kind =
        stack.depth ? collector_classify(plugin->collector, index, &stack) : SAMPLE_IDLE;
    settle_capture(plugin, index, &stack);
    if (capture->kind != CAPTURE_BLOCK) {
        g_free(cpu->halt.frames);
        cpu->halt = stack;
        cpu->halt.code = NULL;
        cpu->halt.frames = g_memdup2(stack.frames, stack.depth * sizeof(Frame));
        cpu->halt_kind = kind;
    }
}

static void read_ticks(PluginSampler *plugin)
{
    Tick tick;
    while (ring_read(&plugin->channel->ticks, &tick, sizeof tick) == sizeof tick) {
        if (tick.cpu < plugin->cpu_count)
            g_array_append_val(plugin->cpus[tick.cpu].ticks, tick);
    }
}

// Settles the ticks of a vCPU that is busy, but runs no block which could make a capture.
static void settle_blockless(PluginSampler *plugin, uint32_t index, int64_t now_ns)
{
    PluginCpu *cpu = &plugin->cpus[index];
    const Ring *ring = &plugin->channel->captures[index];
    size_t room = ring_room(ring);
    CpuState state;
    if (cpu->settled == cpu->ticks->len ||
        now_ns - g_array_index(cpu->ticks, Tick, cpu->settled).time_ns < BLOCKLESS_NS ||
        !blockless_read(&cpu->blockless, plugin->guest, index, &state))
        return;
    // QEMU answers only after a long device access, whose capture then comes at once.
    clock_sleep_until(clock_now_ns() + NS_PER_MS);
    if (ring_room(ring) != room)
        return;
    PagedMemory paged;
    Memory *memory = state.mmu_known ? paged_memory_init(&paged, plugin->guest->arch, &state.mmu,
                                                         host_ram_fresh(plugin->ram, index))
                                     : NULL;
    for (; cpu->settled < cpu->ticks->len; cpu->settled++) {
        const Tick *tick = &g_array_index(cpu->ticks, Tick, cpu->settled);
        begin_tick(plugin, tick);
        collector_add(plugin->collector, tick->time_ns, index, &state, NULL, memory);
    }
}

static void read_captures(PluginSampler *plugin, uint32_t index, int64_t now_ns)
{
    Ring *ring = &plugin->channel->captures[index];
    size_t size;
    while ((size = ring_read(ring, plugin->capture, CAPTURE_MAX_BYTES)) >= sizeof(Capture)) {
        // A tick is written before its flag is raised, so this capture's are all there by now.
        read_ticks(plugin);
        take_capture(plugin, index, size);
        plugin->cpus[index].blockless = (Blockless){0};
        // Leave the rest for the next round, however fast they come.
        if (plugin->capture->time_ns > now_ns)
            return;
    }
    settle_ticks(plugin, index, NULL, NULL, now_ns);
    settle_blockless(plugin, index, now_ns);
}

static TakeResult take_gathered(Sampler *sampler, GError **error)
{
    PluginSampler *plugin = (PluginSampler *)sampler;
    if (!plugin_link_check(plugin->channel, error))
        return TAKE_FAILED;
    plugin_link_publish(plugin->guest, collector_task_query(plugin->collector), plugin->channel,
                        &plugin->ram_serial);
    int64_t now_ns = clock_now_ns();
    read_ticks(plugin);
    for (uint32_t cpu = 0; cpu < plugin->cpu_count; cpu++)
        read_captures(plugin, cpu, now_ns);
    span_reader_read(plugin->spans);
    for (Loss loss = 0; loss < LOSS_COUNT; loss++) {
        uint64_t lost_ticks = atomic_load(&plugin->channel->lost_ticks[loss]);
        sampler->lost[loss] += lost_ticks - plugin->lost_ticks[loss];
        plugin->lost_ticks[loss] = lost_ticks;
    }
    return TAKE_SAMPLED;
}

static void set_active(Sampler *sampler, bool active)
{
    PluginSampler *plugin = (PluginSampler *)sampler;
    // Ticks that still wait fell after the guest was paused.
    read_ticks(plugin);
    for (uint32_t cpu = 0; active && cpu < plugin->cpu_count; cpu++)
        plugin->cpus[cpu].settled = plugin->cpus[cpu].ticks->len;
    atomic_store(&plugin->channel->active, active);
    local_link_send(plugin->link, 0, NULL, 0, false);
    span_reader_switch(plugin->spans, active);
}

static void list_waiting(Sampler *sampler)
{
    PluginSampler *plugin = (PluginSampler *)sampler;
    span_reader_switch(plugin->spans, true);
    span_reader_switch(plugin->spans, false);
    span_reader_read(plugin->spans);
}

const SamplerKind sampler_plugin = {
    .name = "plugin",
    .pausing = PAUSES_AT_TIMES,
    .default_frequency = 4000,
    .only_under = ACCELERATOR_TCG,
    .needs_plugin = true,
    .serves_any_cpu = true,
    .may_serve = plugin_link_may_sample,
    .open = open_plugin,
    .take = take_gathered,
    .set_active = set_active,
    .list_waiting = list_waiting,
    .close = close_plugin,
    .has_guest_clock = true,
};

const SamplerKind sampler_shadow = {
    .name = "shadow",
    .pausing = PAUSES_NEVER,
    .default_frequency = 4000,
    .only_under = ACCELERATOR_TCG,
    .needs_plugin = true,
    .is_worth_trying = is_started_on_old_qemu,
    .goes_first = is_old_microcontroller,
    .open = open_shadow,
    .take = take_gathered,
    .set_active = set_active,
    .list_waiting = list_waiting,
    .close = close_plugin,
};
