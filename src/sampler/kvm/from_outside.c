#include "arch/kvm_ops.h"
#include "base/clock.h"
#include "host/kvm_files.h"
#include "sampler/kvm/kvm_way.h"

#define FIRST_HOLD_PATIENCE_NS (10 * NS_PER_SECOND)
#define STORING_PATIENCE_NS NS_PER_SECOND
#define STORING_GAP_NS (2 * NS_PER_MS)

// Runs in the holder's process.
static void copy_cpu(void *context, unsigned cpu)
{
    KvmSampler *self = context;
    CopyBoard *board = self->held.board;
    CpuCopy *copy = &board->copies[cpu];
    const Arch *arch = self->held.guest->arch;
    copy->error = 0;
    copy->decoded = arch->kvm->read_stored(self->runs->pdata[cpu], &copy->state);
    cpu_copy_complete(
        board, cpu, arch,
        host_ram_fresh_with(self->held.ram, board->cpus[cpu].index, &self->prefetch[cpu]));
}

// Runs in qprof, or in the holder's process if qprof has died.
static void stop_storing(void *context)
{
    const KvmSampler *self = context;
    for (guint cpu = 0; cpu < self->runs->len; cpu++)
        self->held.guest->arch->kvm->stop_storing(self->runs->pdata[cpu]);
}

static void close_way(KvmSampler *self)
{
    g_clear_pointer(&self->held.holder, holder_free);
    if (self->runs)
        stop_storing(self);
    g_clear_pointer(&self->runs, g_ptr_array_unref);
    g_clear_pointer(&self->prefetch, g_free);
}

static void hold_each_once(HeldSampler *held)
{
    for (unsigned cpu = 0; cpu < held->board->count; cpu++)
        holder_ask(held->holder, cpu, held->board->cpus[cpu].thread);
    holder_run(held->holder, clock_now_ns() + FIRST_HOLD_PATIENCE_NS);
    for (unsigned cpu = 0; cpu < held->board->count; cpu++)
        holder_take_answer(held->holder, cpu, &(HolderAnswer){0});
}

static bool all_are_stored(const CopyBoard *board)
{
    for (unsigned cpu = 0; cpu < board->count; cpu++) {
        if (!board->copies[cpu].decoded)
            return false;
    }
    return true;
}

// The first hold of each vCPU only has KVM begin to store its registers. They are there once it has
// been in KVM again, which on a busy host may take longer than a dump takes to come to its sample.
static void await_stored_registers(HeldSampler *held)
{
    hold_each_once(held);
    int64_t deadline_ns = clock_now_ns() + STORING_PATIENCE_NS;
    while (!all_are_stored(held->board) && clock_now_ns() < deadline_ns &&
           guest_poll(held->guest) == GUEST_RUNNING) {
        clock_sleep_until(clock_now_ns() + STORING_GAP_NS);
        hold_each_once(held);
    }
}

// The holder's process inherits the mappings, so a new list needs a new process.
static bool follow(KvmSampler *self, GError **error)
{
    HeldSampler *held = &self->held;
    close_way(self);
    self->runs = g_ptr_array_new_with_free_func(kvm_files_unmap_run);
    self->prefetch = g_new0(PrefetchTable, held->board->count);
    for (unsigned cpu = 0; cpu < held->board->count; cpu++) {
        void *run = kvm_files_map_run(held->guest->pid, self->channel->vcpu_fds[cpu], error);
        if (!run)
            return false;
        g_ptr_array_add(self->runs, run);
    }
    HolderJob job = {copy_cpu, stop_storing, self, .wakes_sleepers = true};
    held->holder = holder_start(held->guest->pid, &job, error);
    if (held->holder)
        await_stored_registers(held);
    return held->holder != NULL;
}

static bool open_way(KvmSampler *self, GError **error)
{
    HeldSampler *held = &self->held;
    held->ram = host_ram_open(held->guest->pid, &held->board->ram, error);
    return held->ram && follow(self, error) && held_sampler_try(held, error);
}

const KvmWay kvm_from_outside = {open_way, follow, close_way};
