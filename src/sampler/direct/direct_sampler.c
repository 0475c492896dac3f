// The direct sampler: reads each vCPU's registers and stack out of QEMU's process, while the vCPU's
// thread is held for a moment and the rest of the machine runs on.
#include <errno.h>
#include <string.h>

#include "arch/paged.h"
#include "base/clock.h"
#include "host/holder.h"
#include "host/traced_thread.h"
#include "sampler/direct/cpu_finder.h"
#include "sampler/direct/held_stack.h"
#include "sampler/sampler.h"

// A copy is best walked at once, while the programs that it shows still exist.
#define MAX_ANSWER_WAIT_NS (2 * NS_PER_MS)
// Only a holder that is stuck, or a thread that waits for a disk, takes longer.
#define LONG_ANSWER_WAIT_NS NS_PER_SECOND
// A sample is lost if the holder came to it this much too late.
#define MAX_DELAY_NS (20 * NS_PER_MS)

// What qprof shares with the holder's process. A thread's slot in the holder has the number of its
// first vCPU. qprof changes a copy only while that slot has no question, and the map, the places
// and the layout only while no slot has. `needs` may change at any time; any value of it is safe.
typedef struct {
    RamMap ram;
    CopyNeeds needs;
    unsigned count;
    CpuPlace places[HOLDER_SLOTS];
    CpuCopy copies[]; // and after those, the layout
} Shared;

typedef struct {
    GArray *times;   // of the samples that the answer to the open question will stand for
    int64_t held_ns; // in all
    bool leads;      // it is the first vCPU of its thread
} SlotAccount;

typedef struct {
    Sampler sampler;
    Guest *guest;
    Collector *collector;
    double max_pause;
    int64_t answer_wait_ns;
    CpuFinder *finder;
    SharedMemory memory;
    Shared *shared;
    CpuLayout *layout;
    uint32_t finder_serial, ram_serial; // of what is shared
    CopySource source;
    Holder *holder; // NULL if vCPUs are not to be held
    HeldWalker *walker;
    PrefetchTable code_prefetch;
    SlotAccount accounts[HOLDER_SLOTS];
    int64_t longest_held_ns; // of those accounts
    uint64_t delivered, unheld;
    int refusal; // the latest errno for which a vCPU was not held
} DirectSampler;

// Runs in the holder's process.
static void copy_cpus_of_thread(void *context, unsigned slot)
{
    const DirectSampler *self = context;
    Shared *shared = self->shared;
    for (unsigned cpu = slot; cpu < shared->count; cpu++) {
        const CpuPlace *place = &shared->places[cpu];
        if (place->thread != shared->places[slot].thread)
            continue;
        cpu_copy_registers(&shared->copies[cpu], &self->source, place);
        cpu_copy_stacks(&shared->copies[cpu], &self->source, place, &shared->needs);
    }
}

// Only a vCPU that stays halted leaves its stack alone. Returns whether that was copied.
static bool copy_without_hold(DirectSampler *self, unsigned cpu)
{
    const CpuPlace *place = &self->shared->places[cpu];
    CpuCopy *copy = &self->shared->copies[cpu];
    cpu_copy_registers(copy, &self->source, place);
    if (!cpu_copy_has_stack(copy) || !copy->state.halted_known || !copy->state.halted ||
        !collector_max_depth(self->collector))
        return false;
    CpuState before = copy->state;
    cpu_copy_stacks(copy, &self->source, place, &self->shared->needs);
    size_t size = copy->size;
    cpu_copy_registers(copy, &self->source, place);
    copy->size = size;
    bool stayed = copy->decoded && copy->state.halted && copy->state.pc == before.pc &&
                  memcmp(copy->state.registers, before.registers, sizeof before.registers) == 0;
    copy->state = before;
    return stayed;
}

static void deliver(DirectSampler *self, unsigned cpu, bool stood_still, const GArray *times)
{
    const CpuCopy *copy = &self->shared->copies[cpu];
    uint32_t index = self->shared->places[cpu].index;
    PagedMemory paged;
    Memory *physical = host_ram_fresh_with(self->source.ram, index, &self->code_prefetch);
    Memory *live = copy->state.mmu_known
                       ? paged_memory_init(&paged, self->guest->arch, &copy->state.mmu, physical)
                       : NULL;
    bool wanted = collector_max_depth(self->collector) && cpu_copy_has_stack(copy);
    Frame top;
    Stack stack = {copy->state, live, wanted ? STACK_CUT_TORN : STACK_NOT_WALKED, 1, &top};
    if (wanted && stood_still)
        stack = held_walker_walk(self->walker, copy, live, &self->shared->needs);
    else
        collector_begin_stack(self->collector, &stack);
    for (guint i = 0; i < times->len; i++)
        collector_deliver(self->collector, g_array_index(times, int64_t, i), index,
                          collector_classify(self->collector, index, &stack), &stack);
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
static bool deliver_slot(DirectSampler *self, unsigned slot, bool copied, GError **error)
{
    const Shared *shared = self->shared;
    GArray *times = self->accounts[slot].times;
    for (unsigned cpu = slot; cpu < shared->count; cpu++) {
        if (shared->places[cpu].thread != shared->places[slot].thread)
            continue;
        bool stood_still = copied || copy_without_hold(self, cpu);
        const CpuCopy *copy = &shared->copies[cpu];
        // An unplugged vCPU's state may be unmapped before the finder has heard of it.
        if (copy->error == EFAULT)
            self->sampler.lost[LOSS_UNREADABLE] += times->len;
        else if (copy->error)
            return fail_to_read(copy->error, error);
        if (copy->doubted)
            cpu_finder_note_doubt(self->finder);
        if (copy->decoded)
            deliver(self, cpu, stood_still, times);
    }
    g_array_set_size(times, 0);
    return true;
}

// The guest counts as paused for as long as the vCPU that was held longest.
static void count_hold(DirectSampler *self, SlotAccount *account, int64_t held_ns)
{
    account->held_ns += held_ns;
    if (account->held_ns <= self->longest_held_ns)
        return;
    self->sampler.paused_ns += account->held_ns - self->longest_held_ns;
    self->longest_held_ns = account->held_ns;
}

// A wait for a core delays the answer, so only a reading that comes with it falls into line with
// the samples.
static void note_thread(DirectSampler *self, unsigned slot, const ThreadTimes *times)
{
    const Shared *shared = self->shared;
    for (unsigned cpu = slot; cpu < shared->count; cpu++) {
        if (shared->places[cpu].thread == shared->places[slot].thread)
            collector_note_thread(self->collector, shared->places[cpu].index, times,
                                  self->sampler.period_ns);
    }
}

static bool take_answers(DirectSampler *self, GError **error)
{
    for (unsigned slot = 0; self->holder && slot < self->shared->count; slot++) {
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
        note_thread(self, slot, &answer.before);
        if (!deliver_slot(self, slot, !answer.error, error))
            return false;
    }
    return true;
}

static bool has_questions(const DirectSampler *self)
{
    for (unsigned slot = 0; self->holder && slot < self->shared->count; slot++) {
        if (holder_is_asked(self->holder, slot))
            return true;
    }
    return false;
}

static bool share_findings(DirectSampler *self, GError **error)
{
    Shared *shared = self->shared;
    if (cpu_finder_count(self->finder) > HOLDER_SLOTS)
        return error_set(error, ERROR_UNAVAILABLE, "the guest has more than %d vCPUs",
                         HOLDER_SLOTS);
    self->finder_serial = cpu_finder_serial(self->finder);
    self->ram_serial = self->guest->ram_serial;
    shared->ram = self->guest->ram;
    shared->count = cpu_finder_count(self->finder);
    cpu_layout_copy_for_reading(cpu_finder_layout(self->finder), self->layout);
    for (unsigned cpu = 0; cpu < shared->count; cpu++) {
        shared->places[cpu] = *cpu_finder_place(self->finder, cpu);
        unsigned first = 0;
        while (shared->places[first].thread != shared->places[cpu].thread)
            first++;
        SlotAccount *account = &self->accounts[cpu];
        account->leads = first == cpu;
        if (!account->times)
            account->times = g_array_new(false, false, sizeof(int64_t));
    }
    return true;
}

static bool shares_latest(const DirectSampler *self)
{
    return self->finder_serial == cpu_finder_serial(self->finder) &&
           self->ram_serial == self->guest->ram_serial;
}

static bool sample_threads(DirectSampler *self, GError **error)
{
    int64_t now_ns = clock_now_ns();
    for (unsigned slot = 0; slot < self->shared->count; slot++) {
        if (!self->accounts[slot].leads)
            continue;
        g_array_append_val(self->accounts[slot].times, now_ns);
        if (!self->holder && !deliver_slot(self, slot, false, error))
            return false;
        if (self->holder && !holder_is_asked(self->holder, slot))
            holder_ask(self->holder, slot, self->shared->places[slot].thread);
    }
    if (self->holder)
        holder_run(self->holder, now_ns + self->answer_wait_ns);
    return take_answers(self, error);
}

static TakeResult take(Sampler *sampler, GError **error)
{
    DirectSampler *self = (DirectSampler *)sampler;
    if (!cpu_finder_update(self->finder, self->max_pause, &sampler->paused_ns, error))
        return TAKE_FAILED;
    if (!shares_latest(self) && self->holder)
        holder_run(self->holder, clock_now_ns() + LONG_ANSWER_WAIT_NS);
    if (!take_answers(self, error))
        return TAKE_FAILED;
    if (!shares_latest(self) && has_questions(self)) {
        sampler->lost[LOSS_HOLDER_LATE] += self->shared->count;
        return TAKE_SAMPLED;
    }
    bool fine = (shares_latest(self) || share_findings(self, error)) && sample_threads(self, error);
    return fine ? TAKE_SAMPLED : TAKE_FAILED;
}

static const char *explain_refusal(int cause)
{
    return cause == ECHILD ? "the process that holds them was killed"
                           : "ptrace is forbidden here, or a debugger or another qprof traces QEMU";
}

static char *describe_shortfall(const Sampler *sampler)
{
    const DirectSampler *self = (const DirectSampler *)sampler;
    if (!self->unheld || (self->max_pause > 0 && !self->refusal))
        return NULL;
    return g_strdup_printf(
        "%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " samples have the pc alone, since a running "
        "vCPU's stack can be read only while its thread is held, and %s",
        self->unheld, self->delivered,
        self->max_pause > 0 ? explain_refusal(self->refusal) : "--max-pause 0 forbids that");
}

static void close_sampler(Sampler *sampler)
{
    DirectSampler *self = (DirectSampler *)sampler;
    holder_free(self->holder);
    for (unsigned slot = 0; slot < HOLDER_SLOTS; slot++)
        g_clear_pointer(&self->accounts[slot].times, g_array_unref);
    g_free(self->walker);
    host_ram_free(self->source.ram);
    shared_memory_clear(&self->memory);
    cpu_finder_free(self->finder);
    g_free(self);
}

static bool open_shared(DirectSampler *self, GError **error)
{
    size_t layout_offset = sizeof(Shared) + HOLDER_SLOTS * sizeof(CpuCopy);
    if (!shared_memory_create(&self->memory, layout_offset + cpu_layout_size(), error))
        return false;
    self->shared = self->memory.data;
    self->layout = (CpuLayout *)(self->shared->copies + HOLDER_SLOTS);
    if (!share_findings(self, error))
        return false;
    const Guest *guest = self->guest;
    self->source = (CopySource){guest->pid, guest->arch,
                                host_ram_open(guest->pid, &self->shared->ram, error), self->layout};
    return self->source.ram != NULL;
}

// Another sampler's whole stacks are worth more than this one's pcs, unless it was asked for.
static bool open_holder(DirectSampler *self, const SamplerOptions *options, GError **error)
{
    if (!options->stacks || options->max_pause <= 0)
        return true;
    self->holder = holder_start(self->guest->pid, copy_cpus_of_thread, self, error);
    if (!self->holder)
        return false;
    pid_t thread = self->shared->places[0].thread;
    int refusal = holder_try(self->holder, thread);
    TracedThread first = traced_thread_open(self->guest->pid, thread);
    self->sampler.sees_stolen = traced_thread_times(&first).turns > 0;
    traced_thread_close(&first);
    return !refusal || options->named ||
           error_set(error, ERROR_UNAVAILABLE, "it cannot hold a vCPU's thread: %s",
                     explain_refusal(refusal));
}

static Sampler *open_sampler(Guest *guest, const SamplerOptions *options, Collector *collector,
                             GError **error)
{
    DirectSampler *self = g_new(DirectSampler, 1);
    *self = (DirectSampler){
        .sampler = {&sampler_direct},
        .guest = guest,
        .collector = collector,
        .max_pause = options->max_pause,
        .answer_wait_ns = (int64_t)MIN(NS_PER_SECOND / options->frequency / 2, MAX_ANSWER_WAIT_NS),
        .finder = cpu_finder_new(guest, error),
        .walker = held_walker_new(collector),
    };
    if (self->finder && open_shared(self, error) && open_holder(self, options, error))
        return &self->sampler;
    close_sampler(&self->sampler);
    return NULL;
}

const SamplerKind sampler_direct = {
    .name = "direct",
    .default_frequency = 1000,
    .may_serve = cpu_finder_may_serve,
    .open = open_sampler,
    .take = take,
    .describe_shortfall = describe_shortfall,
    .close = close_sampler,
};
