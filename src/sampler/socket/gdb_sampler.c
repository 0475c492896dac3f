// The gdb sampler: pauses the guest through its gdbstub. One write stops it and asks for every
// vCPU's registers and for the memory that the last samples needed; another resumes it.
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "qemu/gdb/gdb_packet.h"
#include "qemu/gdb_stub.h"
#include "qemu/kvm_limits.h"
#include "qemu/qmp/qmp.h"
#include "qemu/ram/ram_survey.h"
#include "qemu/vcpu/gdb_cpus.h"
#include "sampler/sampler.h"
#include "sampler/socket/pit_harm.h"
#include "sampler/socket/socket_memory.h"

// How often to look for vCPUs that were added, and without QMP for a changed RAM map.
#define CPU_LIST_PERIOD_NS (100 * NS_PER_MS)
#define RAM_MAP_PERIOD_NS NS_PER_SECOND
// Without QMP, only an attempt to pause shows whether the owner's pause is over.
#define OWNER_PAUSE_POLL_NS (50 * NS_PER_MS)

typedef struct {
    Sampler sampler;
    Guest *guest;
    Collector *collector;
    bool private_stub;
    bool snapshot;
    GdbCpus *cpus;
    SocketMemory *memory;
    RamSurvey *ram_survey; // NULL unless the RAM map has to come through the stub
    int64_t cpu_list_due_ns;
    int64_t ram_map_due_ns;
    int64_t next_attempt_ns;
} GdbSampler;

// Returns the index of the first reply.
static unsigned queue_reads(Gdb *gdb, bool physical, const SocketRead *reads, size_t count)
{
    unsigned first = 0;
    for (size_t i = 0; i < count; i++) {
        gdb_queue_addressing(gdb, physical);
        unsigned index = gdb_queue(gdb, "m%" PRIx64 ",%x", reads[i].address, reads[i].size);
        if (i == 0)
            first = index;
    }
    return first;
}

static void parse_reads(const Gdb *gdb, unsigned first, SocketRead *reads, size_t count)
{
    for (unsigned i = 0; i < count; i++)
        reads[i].done = gdb_hex_decode(gdb_reply(gdb, first + i), reads[i].bytes, reads[i].size);
}

static bool exchange_reads(Gdb *gdb, bool physical, SocketRead *reads, size_t count, GError **error)
{
    unsigned first = queue_reads(gdb, physical, reads, count);
    if (!gdb_exchange(gdb, error))
        return false;
    parse_reads(gdb, first, reads, count);
    return true;
}

static bool read_physical(void *context, SocketRead *reads, size_t count, GError **error)
{
    return exchange_reads(((GdbSampler *)context)->guest->gdb, true, reads, count, error);
}

static bool read_virtual(void *context, uint32_t cpu, SocketRead *reads, size_t count,
                         GError **error)
{
    GdbSampler *self = context;
    gdb_cpus_queue_select(self->cpus, cpu);
    return exchange_reads(self->guest->gdb, false, reads, count, error);
}

static char *ask_monitor(void *guest, const char *line, GError **error)
{
    return gdb_monitor(((Guest *)guest)->gdb, line, error);
}

// Brings up to date what changes seldom.
static bool survey(GdbSampler *self, GError **error)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns >= self->cpu_list_due_ns) {
        self->cpu_list_due_ns = now_ns + CPU_LIST_PERIOD_NS;
        if (!gdb_cpus_list(self->cpus, error))
            return false;
    }
    if (!self->ram_survey || now_ns < self->ram_map_due_ns)
        return true;
    self->ram_map_due_ns = now_ns + RAM_MAP_PERIOD_NS;
    GError *failure = NULL;
    ram_survey_update(self->ram_survey, &self->guest->ram, &failure);
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

static TakeResult sample_while_paused(GdbSampler *self, GError **error)
{
    Gdb *gdb = self->guest->gdb;
    int64_t time_ns = clock_now_ns();
    if (!survey(self, error))
        return TAKE_FAILED;
    socket_memory_begin(self->memory);
    SocketRead *forecast;
    size_t forecast_count = socket_memory_forecast(self->memory, &forecast);
    gdb_cpus_queue(self->cpus);
    if (!exchange_reads(gdb, true, forecast, forecast_count, error))
        return TAKE_FAILED;
    TakeResult result = gdb_holds_guest(gdb) ? TAKE_SAMPLED : TAKE_GUEST_PAUSED;
    if (result == TAKE_GUEST_PAUSED && !self->snapshot)
        return result;
    socket_memory_accept_forecast(self->memory);
    if (!gdb_cpus_parse(self->cpus, error))
        return TAKE_FAILED;
    for (unsigned i = 0; i < gdb_cpus_count(self->cpus); i++) {
        uint32_t cpu;
        const CpuState *reported = gdb_cpus_state(self->cpus, i, &cpu);
        if (!reported)
            continue;
        Memory *physical = socket_memory_physical(self->memory, cpu);
        gdb_cpus_correct_privilege(self->cpus, i, physical);
        CpuState state = *reported;
        TaskAccount task =
            collector_read_task(self->collector, self->guest->arch, cpu, physical, &state);
        CpuProbe probe = {
            self->guest, gdb, cpu, &state, socket_memory_of(self->memory, cpu, &state), physical};
        collector_add(self->collector, time_ns, cpu, &state, &task, probe.memory);
        if (self->sampler.inspect)
            self->sampler.inspect(self->sampler.inspector, &probe);
    }
    return socket_memory_end(self->memory, error) ? result : TAKE_FAILED;
}

static TakeResult take(Sampler *sampler, GError **error)
{
    GdbSampler *self = (GdbSampler *)sampler;
    Guest *guest = self->guest;
    if (!self->snapshot && guest_seems_paused(guest) &&
        (guest->qmp || clock_now_ns() < self->next_attempt_ns))
        return TAKE_GUEST_PAUSED;
    TakeResult result = sample_while_paused(self, error);
    if (result == TAKE_GUEST_PAUSED)
        self->next_attempt_ns = clock_now_ns() + OWNER_PAUSE_POLL_NS;
    bool released =
        gdb_release(guest->gdb, &sampler->paused_ns, result == TAKE_FAILED ? NULL : error);
    return released ? result : TAKE_FAILED;
}

static void close_sampler(Sampler *sampler)
{
    GdbSampler *self = (GdbSampler *)sampler;
    socket_memory_free(self->memory);
    gdb_cpus_free(self->cpus);
    gdb_stub_detach(self->guest, self->private_stub);
    ram_survey_free(self->ram_survey);
    g_free(self);
}

// The stub hides a cluster of CPUs to which it could not be attached.
static bool check_cpu_count(GdbSampler *self, GError **error)
{
    if (!self->guest->qmp)
        return true;
    g_autoptr(json_object) all = qmp_execute(self->guest->qmp, "query-cpus-fast", NULL, error);
    if (!all)
        return false;
    size_t count = json_object_is_type(all, json_type_array) ? json_object_array_length(all) : 0;
    return count <= gdb_cpus_count(self->cpus) ||
           error_set(error, ERROR_UNAVAILABLE, "the gdbstub shows only %u of the %zu vCPUs",
                     gdb_cpus_count(self->cpus), count);
}

static bool prepare(GdbSampler *self, GError **error)
{
    Guest *guest = self->guest;
    if (gdb_facts(guest->gdb)->max_read < SOCKET_READ_MAX_BYTES)
        return error_set(error, ERROR_UNAVAILABLE, "the gdbstub's packets are too small");
    self->cpus = gdb_cpus_new(guest, error);
    if (!self->cpus)
        return false;
    bool physical = gdb_facts(guest->gdb)->reads_physical;
    if (physical && !guest->qmp)
        self->ram_survey = ram_survey_new(ask_monitor, guest, guest->pid, "");
    int64_t paused_ns = 0;
    bool surveyed = survey(self, error);
    if (!gdb_release(guest->gdb, &paused_ns, surveyed ? error : NULL) || !surveyed)
        return false;
    const SocketReader reader = {self, read_physical, read_virtual};
    static const RamMap no_map;
    self->memory = socket_memory_new(guest, physical ? &guest->ram : &no_map, &reader);
    return check_cpu_count(self, error);
}

static Sampler *open_sampler(Guest *guest, const SamplerOptions *options, Collector *collector,
                             GError **error)
{
    if (options->max_pause <= 0) {
        error_set(error, ERROR_UNAVAILABLE,
                  "the gdb sampler has to pause the guest; allow that with --max-pause%s",
                  guest->qmp ? ", or use --sampler qmp" : "");
        return NULL;
    }
    bool harms = !options->snapshot && kvm_has_kernel_pit(guest);
    if (harms && !options->named) {
        error_set(error, ERROR_UNAVAILABLE, PIT_HARM ", which could stop its clock%s",
                  guest->qmp ? "" : ". " PIT_REMEDY);
        return NULL;
    }
    bool private_stub;
    if (!gdb_stub_attach(guest, &private_stub, error))
        return NULL;
    GdbSampler *self = g_new(GdbSampler, 1);
    *self = (GdbSampler){{&sampler_gdb, .pauses = true}, guest, collector, private_stub};
    self->snapshot = options->snapshot;
    self->sampler.caveat = harms ? PIT_WARNING : NULL;
    if (prepare(self, error))
        return &self->sampler;
    close_sampler(&self->sampler);
    return NULL;
}

const SamplerKind sampler_gdb = {
    .name = "gdb",
    .pausing = PAUSES_ALWAYS,
    .default_frequency = 1000,
    .stops_machine = true,
    .open = open_sampler,
    .take = take,
    .close = close_sampler,
};
