#include "vcpu.h"

#include <sched.h>

#include "base/clock.h"
#include "host/self.h"

static unsigned cpu_limit;
static _Atomic(Vcpu *) cpus[CHANNEL_MAX_CPUS];
static QemuScoreboard *scoreboard;
static VcpuWords *own_words; // where translated code does not touch them
static _Atomic bool thread_is_shared;

void vcpus_install(unsigned max_cpus)
{
    cpu_limit = max_cpus;
    if (qemu.api >= CHANNEL_SAMPLING_API)
        scoreboard = qemu.scoreboard_new(sizeof(VcpuWords));
    else
        own_words = g_new0(VcpuWords, max_cpus);
}

void vcpu_add(unsigned index)
{
    static _Thread_local bool has_cpu;
    if (has_cpu)
        atomic_store(&thread_is_shared, true);
    has_cpu = true;
    Vcpu *cpu = vcpu_find(index);
    if (cpu) {
        atomic_store(&cpu->core.thread, self_thread_id());
    } else if (index < cpu_limit && (cpu = g_try_new0(Vcpu, 1))) {
        core_watch_init(&cpu->core);
        atomic_store(&cpus[index], cpu);
    }
}

bool vcpus_share_a_thread(void)
{
    return atomic_load(&thread_is_shared);
}

unsigned vcpu_limit(void)
{
    return cpu_limit;
}

Vcpu *vcpu_find(unsigned index)
{
    return index < cpu_limit ? atomic_load(&cpus[index]) : NULL;
}

VcpuWords *vcpu_words(unsigned index)
{
    return scoreboard ? qemu.scoreboard_find(scoreboard, index) : &own_words[index];
}

QemuWord vcpu_word(size_t offset)
{
    return (QemuWord){scoreboard, offset};
}

void vcpu_raise_flag(unsigned index)
{
    if (vcpu_find(index))
        atomic_store(&vcpu_words(index)->due, 1);
}

bool vcpu_claim(Vcpu *cpu)
{
    return cpu && !atomic_exchange(&cpu->busy, true);
}

void vcpu_await_claim(Vcpu *cpu)
{
    while (!vcpu_claim(cpu))
        sched_yield();
}

void vcpu_release(Vcpu *cpu)
{
    // Pairs with the exchange in vcpu_claim(): the next holder sees all that this one wrote.
    atomic_store_explicit(&cpu->busy, false, memory_order_release);
}

Capturer *vcpu_capturer(Vcpu *cpu)
{
    if (!cpu->capturer)
        cpu->capturer = g_try_new0(Capturer, 1);
    return cpu->capturer;
}

Capture *vcpu_begin_capture(Vcpu *cpu, CaptureKind kind, GuestTicks ticks)
{
    if (!vcpu_capturer(cpu))
        return NULL;
    Capture *capture = &cpu->capturer->capture;
    *capture = (Capture){.time_ns = clock_now_ns(), .guest_ticks = ticks, .kind = kind};
    capture->times = core_watch_capture(&cpu->core, capture->time_ns);
    return capture;
}

void vcpus_forget_attachment(void)
{
    for (unsigned index = 0; index < cpu_limit; index++) {
        Vcpu *cpu = vcpu_find(index);
        if (!cpu)
            continue;
        vcpu_await_claim(cpu);
        g_clear_pointer(&cpu->capturer, g_free);
        cpu->halt_sent_ns = 0;
        cpu->clock = (GuestClock){0};
        core_watch_close(&cpu->core);
        cpu->core_watched = false;
        vcpu_release(cpu);
    }
}
