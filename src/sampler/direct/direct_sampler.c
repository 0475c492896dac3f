// The direct sampler: reads each vCPU's registers and stack out of QEMU's process, while the vCPU's
// thread is held for a moment and the rest of the machine runs on.
#include <string.h>

#include "sampler/direct/cpu_finder.h"
#include "sampler/direct/cpu_reader.h"
#include "sampler/held/held_sampler.h"

// What qprof shares with the holder's process. The places and the layout change with the board's
// list.
typedef struct {
    CopyBoard board;
    CpuPlace places[HOLDER_SLOTS];
    max_align_t layout[];
} Shared;

typedef struct {
    HeldSampler held;
    double max_pause;
    CpuFinder *finder;
    SharedMemory memory;
    Shared *shared;
    uint32_t finder_serial, ram_serial; // of what is shared
    CpuReader reader;
    PrefetchTable prefetch[HOLDER_SLOTS]; // each process has its own
} DirectSampler;

static Memory *fresh_ram(DirectSampler *self, unsigned cpu)
{
    return host_ram_fresh_with(self->held.ram, self->held.board->cpus[cpu].index,
                               &self->prefetch[cpu]);
}

// Runs in the holder's process.
static void copy_cpus_of_thread(void *context, unsigned slot)
{
    DirectSampler *self = context;
    CopyBoard *board = self->held.board;
    for (unsigned cpu = slot; cpu < board->count; cpu++) {
        if (board->cpus[cpu].thread != board->cpus[slot].thread)
            continue;
        cpu_reader_read(&self->reader, &self->shared->places[cpu], &board->copies[cpu]);
        cpu_copy_complete(board, cpu, self->held.guest->arch, fresh_ram(self, cpu));
    }
}

// Only a vCPU that stays halted leaves its stack alone.
static bool copy_without_hold(HeldSampler *held, unsigned cpu)
{
    DirectSampler *self = (DirectSampler *)held;
    const CpuPlace *place = &self->shared->places[cpu];
    CpuCopy *copy = &held->board->copies[cpu];
    cpu_reader_read(&self->reader, place, copy);
    if (!cpu_copy_has_stack(copy) || !copy->state.halted_known || !copy->state.halted ||
        held->board->needs.pc_alone) {
        // Microseconds after the registers, so only a sample at a switch can get the wrong task.
        cpu_copy_task(held->board, cpu, held->guest->arch, fresh_ram(self, cpu));
        return false;
    }
    cpu_copy_complete(held->board, cpu, held->guest->arch, fresh_ram(self, cpu));
    CpuState before = copy->state;
    cpu_reader_read(&self->reader, place, copy);
    bool stayed = copy->decoded && copy->state.halted && copy->state.pc == before.pc &&
                  memcmp(copy->state.registers, before.registers, sizeof before.registers) == 0;
    copy->state = before;
    return stayed;
}

static bool share_findings(DirectSampler *self, GError **error)
{
    CopyBoard *board = self->held.board;
    if (cpu_finder_count(self->finder) > HOLDER_SLOTS)
        return error_set(error, ERROR_UNAVAILABLE, "the guest has more than %d vCPUs",
                         HOLDER_SLOTS);
    self->finder_serial = cpu_finder_serial(self->finder);
    self->ram_serial = self->held.guest->ram_serial;
    board->ram = self->held.guest->ram;
    board->count = cpu_finder_count(self->finder);
    cpu_layout_copy_for_reading(cpu_finder_layout(self->finder), (CpuLayout *)self->shared->layout);
    for (unsigned cpu = 0; cpu < board->count; cpu++) {
        const CpuPlace *place = cpu_finder_place(self->finder, cpu);
        self->shared->places[cpu] = *place;
        board->cpus[cpu] = (CpuThread){place->index, place->thread};
    }
    held_sampler_note_list(&self->held);
    return true;
}

static TakeResult take(Sampler *sampler, GError **error)
{
    DirectSampler *self = (DirectSampler *)sampler;
    if (self->held.doubted)
        cpu_finder_note_doubt(self->finder);
    self->held.doubted = false;
    if (!cpu_finder_update(self->finder, self->max_pause, &sampler->paused_ns, error))
        return TAKE_FAILED;
    bool current = self->finder_serial == cpu_finder_serial(self->finder) &&
                   self->ram_serial == self->held.guest->ram_serial;
    if (!current && !(held_sampler_settle(&self->held, &current, error) &&
                      (!current || share_findings(self, error))))
        return TAKE_FAILED;
    return !current || held_sampler_take(&self->held, error) ? TAKE_SAMPLED : TAKE_FAILED;
}

static char *describe_shortfall(const Sampler *sampler)
{
    const HeldSampler *held = (const HeldSampler *)sampler;
    bool may_hold = ((const DirectSampler *)sampler)->max_pause > 0;
    if (!held->unheld || (may_hold && !held->refusal))
        return NULL;
    return g_strdup_printf(
        "%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " samples have the pc alone, since a running "
        "vCPU's stack can be read only while its thread is held, and %s",
        held->unheld, held->delivered,
        may_hold ? held_sampler_explain(held->refusal) : "--max-pause 0 forbids that");
}

static void close_sampler(Sampler *sampler)
{
    DirectSampler *self = (DirectSampler *)sampler;
    held_sampler_clear(&self->held);
    shared_memory_clear(&self->memory);
    cpu_finder_free(self->finder);
    g_free(self);
}

static bool open_shared(DirectSampler *self, GError **error)
{
    if (!shared_memory_create(&self->memory, sizeof(Shared) + cpu_layout_size(), error))
        return false;
    self->shared = self->memory.data;
    self->held.board = &self->shared->board;
    if (!share_findings(self, error))
        return false;
    pid_t qemu = self->held.guest->pid;
    self->held.ram = host_ram_open(qemu, &self->held.board->ram, error);
    self->reader = (CpuReader){qemu, self->held.ram, (CpuLayout *)self->shared->layout};
    return self->held.ram != NULL;
}

// Another sampler's whole stacks are worth more than this one's pcs, unless it was asked for.
static bool open_holder(DirectSampler *self, const SamplerOptions *options, GError **error)
{
    if (!options->stacks || options->max_pause <= 0)
        return true;
    HolderJob job = {.read = copy_cpus_of_thread, .context = self};
    self->held.holder = holder_start(self->held.guest->pid, &job, error);
    return self->held.holder &&
           (held_sampler_try(&self->held, options->named ? NULL : error) || options->named);
}

static Sampler *open_sampler(Guest *guest, const SamplerOptions *options, Collector *collector,
                             GError **error)
{
    DirectSampler *self = g_new0(DirectSampler, 1);
    held_sampler_init(&self->held, &sampler_direct, guest, options, collector, false);
    self->held.read_unheld = copy_without_hold;
    self->max_pause = options->max_pause;
    self->finder = cpu_finder_new(guest, error);
    if (self->finder && open_shared(self, error) && open_holder(self, options, error))
        return &self->held.sampler;
    close_sampler(&self->held.sampler);
    return NULL;
}

const SamplerKind sampler_direct = {
    .name = "direct",
    .pausing = PAUSES_ALWAYS,
    .default_frequency = 1000,
    .only_under = ACCELERATOR_TCG,
    .may_serve = cpu_finder_may_serve,
    .open = open_sampler,
    .take = take,
    .describe_shortfall = describe_shortfall,
    .close = close_sampler,
};
