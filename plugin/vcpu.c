#include "vcpu.h"

#include <sched.h>

#include "host/self.h"

static unsigned cpu_limit;
static _Atomic(Vcpu *) cpus[CHANNEL_MAX_CPUS];
static QemuScoreboard *scoreboard;
static _Atomic bool thread_is_shared;

void vcpus_install(unsigned max_cpus)
{
    cpu_limit = max_cpus;
    scoreboard = qemu.scoreboard_new(sizeof(VcpuWords));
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
    return qemu.scoreboard_find(scoreboard, index);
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
