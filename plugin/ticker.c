#include "ticker.h"

#include <unistd.h>

#include "base/clock.h"
#include "inactive_mode.h"

// Bare code is dropped as sampling begins. If it outlasts this, the samples count as lost.
#define BARE_PATIENCE_NS NS_PER_SECOND

static Channel *channel;
static bool by_guest_clock;
static void (*raise_flag)(unsigned cpu);
static int64_t first_tick_ns;
static uint32_t resets_seen;

// Of the tick that is being taken.
static int64_t tick_ns;
static uint64_t ticks_missed;
static bool was_reset;

void ticker_start(Channel *new_channel, bool guest_clock, void (*raise)(unsigned cpu))
{
    raise_flag = raise;
    channel = new_channel;
    by_guest_clock = guest_clock;
    first_tick_ns = 0;
    resets_seen = atomic_load(&channel->resets);
}

void ticker_watch_core(Vcpu *cpu)
{
    if (cpu->core_watched || by_guest_clock || !vcpu_claim(cpu))
        return;
    cpu->core_watched = true;
    if (core_watch_open(&cpu->core))
        atomic_store(&channel->sees_stolen, true);
    vcpu_release(cpu);
}

void ticker_expect_cores(void)
{
    int times_fd = thread_times_open(getpid(), getpid());
    atomic_store(&channel->sees_stolen, times_fd >= 0);
    if (times_fd >= 0)
        close(times_fd);
}

static void send_tick(Vcpu *cpu, Tick *tick)
{
    bool running = tick->state == TICK_RUNNING;
    if (running ? by_guest_clock : !channel->ticks_while_halted)
        return;
    ticker_watch_core(cpu); // it may have been added since qprof attached
    tick->times = core_watch_tick(&cpu->core, tick);
    if (!ring_write(&channel->ticks, tick, sizeof *tick))
        atomic_fetch_add(&channel->lost_ticks[LOSS_BEHIND], 1);
    else if (running)
        raise_flag(tick->cpu);
}

static void tick_cpu(unsigned index)
{
    Vcpu *cpu = vcpu_find(index);
    if (!cpu)
        return;
    VcpuWords *words = vcpu_words(index);
    if (inactive_mode_has_bare_code()) {
        if (tick_ns - first_tick_ns > BARE_PATIENCE_NS)
            atomic_fetch_add(&channel->lost_ticks[LOSS_BARE_CODE], 1);
        return;
    }
    if (was_reset && index > 0)
        atomic_store(&words->latest, NO_BLOCK);
    uint64_t latest = atomic_load(&words->latest);
    Tick tick = {tick_ns, index,
                 latest == HALTED     ? TICK_HALTED
                 : latest == NO_BLOCK ? TICK_NEVER_RAN
                                      : TICK_RUNNING,
                 ticks_missed};
    bool asleep = atomic_load(&cpu->asleep);
    if (tick.state != TICK_RUNNING && !asleep && inactive_mode_just_ended(tick_ns))
        return;
    // The first vCPU never waits to be started. If no hook has seen it, it ran only bare code, and
    // has been unable to fetch an instruction since.
    if (tick.state == TICK_NEVER_RAN && index == 0 && !asleep)
        tick.state = TICK_RUNNING;
    // QEMU reported this vCPU idle, but it ran no halt instruction: the VM is paused, or the vCPU
    // is offline. Or it woke unseen while the hooks were off for a flush; then it answers the flag.
    if (tick.state == TICK_RUNNING && asleep) {
        atomic_store(&words->due, 1);
        return;
    }
    if (vcpus_share_a_thread())
        atomic_fetch_add(&channel->lost_ticks[LOSS_SHARED_THREAD], 1);
    else
        send_tick(cpu, &tick);
}

void ticker_tick(uint64_t missed)
{
    uint32_t resets = atomic_load(&channel->resets);
    was_reset = resets != resets_seen;
    resets_seen = resets;
    tick_ns = clock_now_ns();
    if (!first_tick_ns)
        first_tick_ns = tick_ns;
    ticks_missed = missed;
    qemu_api_visit_cpus(tick_cpu);
}
