#include "sampler/held/held_sampler.h"

#include <errno.h>

#include "arch/paged.h"
#include "base/clock.h"
#include "host/hold/traced_thread.h"

// A copy is best walked at once, while the programs that it shows still exist.
#define MAX_ANSWER_WAIT_NS (2 * NS_PER_MS)
// Only a holder that is stuck, or a thread that waits for a disk, takes longer.
#define LONG_ANSWER_WAIT_NS NS_PER_SECOND
#define SNAPSHOT_WAIT_NS (10 * NS_PER_SECOND)
// A sample is lost if the holder came to it this much too late.
#define MAX_DELAY_NS (20 * NS_PER_MS)

void held_sampler_init(HeldSampler *self, const SamplerKind *kind, Guest *guest,
                       const SamplerOptions *options, Collector *collector, bool exact)
{
    self->sampler.kind = kind;
    self->guest = guest;
    self->collector = collector;
    self->answer_wait_ns = (int64_t)MIN(NS_PER_SECOND / options->frequency / 2, MAX_ANSWER_WAIT_NS);
    if (options->snapshot)
        self->answer_wait_ns = SNAPSHOT_WAIT_NS;
    self->walker = held_walker_new(collector, exact);
}

void held_sampler_clear(HeldSampler *self)
{
    g_clear_pointer(&self->holder, holder_free);
    for (unsigned slot = 0; slot < HOLDER_SLOTS; slot++)
        g_clear_pointer(&self->accounts[slot].times, g_array_unref);
    g_free(self->walker);
    host_ram_free(self->ram);
}

void held_sampler_note_list(HeldSampler *self)
{
    CopyBoard *board = self->board;
    board->needs.pc_alone = !collector_max_depth(self->collector);
    for (unsigned cpu = 0; cpu < board->count; cpu++) {
        unsigned first = 0;
        while (board->cpus[first].thread != board->cpus[cpu].thread)
            first++;
        SlotAccount *account = &self->accounts[cpu];
        account->leads = first == cpu;
        board->copies[cpu].task_memo = (TaskMemo){0};
        if (!account->times)
            account->times = g_array_new(false, false, sizeof(int64_t));
    }
}

const char *held_sampler_explain(int cause)
{
    return cause == ECHILD ? "the process that holds them was killed"
                           : "ptrace is forbidden here, or a debugger or another qprof traces QEMU";
}

bool held_sampler_try(HeldSampler *self, GError **error)
{
    pid_t thread = self->board->cpus[0].thread;
    int refusal = holder_try(self->holder, thread);
    TracedThread first = traced_thread_open(self->guest->pid, thread);
    self->sampler.sees_stolen = traced_thread_times(&first).turns > 0;
    traced_thread_close(&first);
    return !refusal || error_set(error, ERROR_UNAVAILABLE, "it cannot hold a vCPU's thread: %s",
                                 held_sampler_explain(refusal));
}

static void deliver(HeldSampler *self, unsigned cpu, bool stood_still, const GArray *times)
{
    const CpuCopy *copy = &self->board->copies[cpu];
    uint32_t index = self->board->cpus[cpu].index;
    PagedMemory paged;
    Memory *physical = host_ram_fresh_with(self->ram, index, &self->code_prefetch);
    Memory *live = copy->state.mmu_known
                       ? paged_memory_init(&paged, self->guest->arch, &copy->state.mmu, physical)
                       : NULL;
    bool wanted = collector_max_depth(self->collector) && cpu_copy_has_stack(copy);
    Frame top;
    Stack stack = {copy->state, live, wanted ? STACK_CUT_TORN : STACK_NOT_WALKED, 1, &top};
    if (wanted && stood_still)
        stack = held_walker_walk(self->walker, copy, live, &self->board->needs);
    else
        collector_begin_stack(self->collector, &stack);
    stack.task = copy->task;
    SampleKind kind = collector_classify(self->collector, index, &stack);
    for (guint i = 0; i < times->len; i++)
        collector_deliver(self->collector, g_array_index(times, int64_t, i), index, kind, &stack);
    if (self->sampler.inspect)
        self->sampler.inspect(self->sampler.inspector,
                              &(CpuProbe){self->guest, NULL, index, &copy->state, live, physical});
    self->delivered += times->len;
    self->unheld += wanted && !stood_still ? times->len : 0;
}

static bool fail_to_read(int cause, GError **error)
{
    if (cause == ESRCH)
        return error_set(error, ERROR_GUEST_ENDED, "QEMU has ended");
    return error_set(error, ERROR_FAILED,
                     "cannot read QEMU's memory any more (%s); use --sampler gdb",
                     g_strerror(cause));
}

// Delivers the samples that a slot has gathered, for each vCPU of its thread.
static bool deliver_slot(HeldSampler *self, unsigned slot, bool copied, GError **error)
{
    const CopyBoard *board = self->board;
    GArray *times = self->accounts[slot].times;
    for (unsigned cpu = slot; cpu < board->count; cpu++) {
        if (board->cpus[cpu].thread != board->cpus[slot].thread)
            continue;
        if (!copied && !self->read_unheld) {
            self->sampler.lost[LOSS_UNREADABLE] += times->len;
            continue;
        }
        bool stood_still = copied || self->read_unheld(self, cpu);
        const CpuCopy *copy = &board->copies[cpu];
        // An unplugged vCPU's state may be unmapped before the finder has heard of it.
        if (copy->error == EFAULT)
            self->sampler.lost[LOSS_UNREADABLE] += times->len;
        else if (copy->error)
            return fail_to_read(copy->error, error);
        self->doubted |= copy->doubted;
        if (copy->decoded)
            deliver(self, cpu, stood_still, times);
    }
    g_array_set_size(times, 0);
    return true;
}

// The guest counts as paused for as long as the vCPU that was held longest.
static void count_hold(HeldSampler *self, SlotAccount *account, int64_t held_ns)
{
    account->held_ns += held_ns;
    if (account->held_ns <= self->longest_held_ns)
        return;
    self->sampler.paused_ns += account->held_ns - self->longest_held_ns;
    self->longest_held_ns = account->held_ns;
}

// A wait for a core delays the answer, so only a reading that comes with it falls into line with
// the samples.
static void note_thread(HeldSampler *self, unsigned slot, const ThreadTimes *times)
{
    const CopyBoard *board = self->board;
    for (unsigned cpu = slot; cpu < board->count; cpu++) {
        if (board->cpus[cpu].thread == board->cpus[slot].thread)
            collector_note_thread(self->collector, board->cpus[cpu].index, times,
                                  self->sampler.period_ns);
    }
}

static bool take_answers(HeldSampler *self, GError **error)
{
    for (unsigned slot = 0; self->holder && slot < self->board->count; slot++) {
        HolderAnswer answer;
        if (!holder_take_answer(self->holder, slot, &answer))
            continue;
        SlotAccount *account = &self->accounts[slot];
        count_hold(self, account, answer.held_ns);
        guint late = 0;
        while (late + 1 < account->times->len &&
               g_array_index(account->times, int64_t, late) < answer.still_since_ns - MAX_DELAY_NS)
            late++;
        g_array_remove_range(account->times, 0, late);
        self->sampler.lost[LOSS_HOLDER_LATE] += late;
        if (answer.error && answer.error != ESRCH)
            self->refusal = answer.error;
        // After one reading, samples wait for the next. A snapshot needs its own at once.
        if (!self->sampler.inspect)
            note_thread(self, slot, &answer.before);
        if (!deliver_slot(self, slot, !answer.error, error))
            return false;
    }
    return true;
}

static bool has_questions(const HeldSampler *self)
{
    for (unsigned slot = 0; self->holder && slot < self->board->count; slot++) {
        if (holder_is_asked(self->holder, slot))
            return true;
    }
    return false;
}

bool held_sampler_settle(HeldSampler *self, bool *settled, GError **error)
{
    if (self->holder)
        holder_run(self->holder, clock_now_ns() + LONG_ANSWER_WAIT_NS);
    if (!take_answers(self, error))
        return false;
    *settled = !has_questions(self);
    if (!*settled)
        self->sampler.lost[LOSS_HOLDER_LATE] += self->board->count;
    return true;
}

bool held_sampler_take(HeldSampler *self, GError **error)
{
    if (!take_answers(self, error))
        return false;
    task_query_publish(collector_task_query(self->collector), &self->board->task_query);
    int64_t now_ns = clock_now_ns();
    for (unsigned slot = 0; slot < self->board->count; slot++) {
        if (!self->accounts[slot].leads)
            continue;
        g_array_append_val(self->accounts[slot].times, now_ns);
        if (!self->holder && !deliver_slot(self, slot, false, error))
            return false;
        if (self->holder && !holder_is_asked(self->holder, slot))
            holder_ask(self->holder, slot, self->board->cpus[slot].thread);
    }
    if (self->holder)
        holder_run(self->holder, now_ns + self->answer_wait_ns);
    return take_answers(self, error);
}
