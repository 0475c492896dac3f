// The qmp sampler: reads the monitor's register dump, with the guest paused or, for the pc alone,
// running. It needs nothing but the QMP socket.
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "qemu/kvm_limits.h"
#include "qemu/pause.h"
#include "qemu/qmp/qmp.h"
#include "qemu/qmp/register_dump.h"
#include "qemu/vcpu/env_reader.h"
#include "sampler/sampler.h"
#include "sampler/socket/pit_harm.h"
#include "sampler/socket/socket_memory.h"

#define DUMP_COMMAND "info registers -a"

typedef struct {
    Sampler sampler;
    Guest *guest;
    Collector *collector;
    SocketMemory *memory;
    const Arch *arch; // of the dump
    EnvReader *env_reader;
    bool snapshot;
} QmpSampler;

static bool read_by(Qmp *qmp, const char *command, int cpu, SocketRead *reads, size_t count,
                    GError **error)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *line =
            g_strdup_printf("%s/%ugx 0x%" PRIx64, command, reads[i].size / 8, reads[i].address);
        qmp_queue_hmp(qmp, cpu, line);
    }
    for (size_t i = 0; i < count; i++) {
        g_autofree char *text = qmp_result_text(qmp, error);
        if (!text) {
            qmp_drop_results(qmp);
            return false;
        }
        reads[i].done = register_dump_memory(text, reads[i].bytes, reads[i].size);
    }
    return true;
}

static bool read_physical(void *qmp, SocketRead *reads, size_t count, GError **error)
{
    return read_by(qmp, "xp", QMP_ANY_CPU, reads, count, error);
}

static bool read_virtual(void *qmp, uint32_t cpu, SocketRead *reads, size_t count, GError **error)
{
    return read_by(qmp, "x", (int)cpu, reads, count, error);
}

static bool translate(void *context, uint32_t cpu, uint64_t address, uint64_t *translated,
                      GError **error)
{
    static const char prefix[] = "gpa: ";
    g_autofree char *line = g_strdup_printf("gva2gpa 0x%" PRIx64, address);
    g_autofree char *text = qmp_hmp(context, (int)cpu, line, error);
    *translated = text && g_str_has_prefix(text, prefix)
                      ? g_ascii_strtoull(text + strlen(prefix), NULL, 16)
                      : UINT64_MAX;
    return text != NULL;
}

static bool fail_on_dump(GError **error)
{
    return error_set(error, ERROR_UNAVAILABLE,
                     "QEMU's `" DUMP_COMMAND "` shows no program counter; try --sampler gdb");
}

// Takes the result of a queued dump.
static bool deliver(QmpSampler *self, int64_t time_ns, GError **error)
{
    g_autofree char *dump = qmp_result_text(self->guest->qmp, error);
    if (!dump)
        return false;
    const Arch *arch = self->arch;
    bool still = self->sampler.pauses || (self->snapshot && !qmp_state(self->guest->qmp).running);
    socket_memory_begin(self->memory);
    uint32_t cpu;
    RawRegisters raw;
    bool any = false;
    for (const char *rest = dump; register_dump_next(arch, &rest, &cpu, &raw);) {
        CpuState state;
        if (!arch->interpret(&raw, &state)) {
            self->sampler.lost[LOSS_UNREADABLE]++;
            continue;
        }
        if (still)
            env_reader_add(self->env_reader, cpu, &raw, &state);
        Memory *physical = socket_memory_physical(self->memory, cpu);
        if (!kvm_correct_privilege(self->guest, arch, &raw, physical, &state) &&
            arch->infer_privilege && physical)
            arch->infer_privilege(&raw, physical, &state);
        // The stack has moved on since the dump, so nothing may be unwound from these.
        // Another task may run by now, too.
        if (!still)
            state.known = 0;
        TaskAccount task =
            collector_read_task(self->collector, arch, cpu, still ? physical : NULL, &state);
        CpuProbe probe = {self->guest,
                          NULL,
                          cpu,
                          &state,
                          socket_memory_of(self->memory, cpu, &state),
                          still ? physical : NULL};
        collector_add(self->collector, time_ns, cpu, &state, &task, probe.memory);
        if (self->sampler.inspect)
            self->sampler.inspect(self->sampler.inspector, &probe);
        any = true;
    }
    return socket_memory_end(self->memory, error) && (any || fail_on_dump(error));
}

static TakeResult take_paused(QmpSampler *self, GError **error)
{
    Pause pause = pause_queue(self->guest);
    qmp_queue_hmp(self->guest->qmp, QMP_ANY_CPU, DUMP_COMMAND);
    bool fine = pause_await(&pause, error);
    if (fine && (pause.ours || self->snapshot))
        fine = deliver(self, pause.start_ns, error);
    fine = pause_end(&pause, fine ? error : NULL) && fine;
    if (!pause.ours)
        return fine ? TAKE_GUEST_PAUSED : TAKE_FAILED;
    self->sampler.paused_ns += clock_now_ns() - pause.start_ns;
    return fine ? TAKE_SAMPLED : TAKE_FAILED;
}

static TakeResult take(Sampler *sampler, GError **error)
{
    QmpSampler *self = (QmpSampler *)sampler;
    GuestStatus status = guest_poll(self->guest);
    if (self->snapshot && status != GUEST_RUNNING) {
        qmp_queue_hmp(self->guest->qmp, QMP_ANY_CPU, DUMP_COMMAND);
        return deliver(self, clock_now_ns(), error) ? TAKE_GUEST_PAUSED : TAKE_FAILED;
    }
    if (status == GUEST_PAUSED)
        return TAKE_GUEST_PAUSED;
    if (sampler->pauses)
        return take_paused(self, error);
    qmp_queue_hmp(self->guest->qmp, QMP_ANY_CPU, DUMP_COMMAND);
    return deliver(self, clock_now_ns(), error) ? TAKE_SAMPLED : TAKE_FAILED;
}

// The table that reads the first vCPU's dump, or NULL.
static const Arch *check_dump(Guest *guest, GError **error)
{
    g_autofree char *dump = qmp_hmp(guest->qmp, QMP_ANY_CPU, DUMP_COMMAND, error);
    if (!dump)
        return NULL;
    const Arch *arch = register_dump_table(guest->arch, dump);
    const char *rest = dump;
    uint32_t cpu;
    RawRegisters raw;
    CpuState state;
    if (register_dump_next(arch, &rest, &cpu, &raw) && arch->interpret(&raw, &state))
        return arch;
    fail_on_dump(error);
    return NULL;
}

static Sampler *open_sampler(Guest *guest, const SamplerOptions *options, Collector *collector,
                             GError **error)
{
    if (!guest->qmp) {
        error_set(error, ERROR_UNAVAILABLE,
                  "the qmp sampler needs a QMP socket; give it with --qmp");
        return NULL;
    }
    const Arch *arch = check_dump(guest, error);
    if (!arch)
        return NULL;
    // KVM's dump of a running vCPU is exact. TCG's is not, so there even the pc is worth a pause.
    bool kvm = guest->accelerator == ACCELERATOR_KVM;
    bool pauses = options->max_pause > 0 && (options->stacks || options->snapshot || !kvm);
    const char *caveat = NULL;
    if (pauses && !options->snapshot && kvm_has_kernel_pit(guest)) {
        pauses = options->named;
        caveat = pauses ? PIT_WARNING : "taking no stacks, since " PIT_HARM ". " PIT_REMEDY;
    }
    const SocketReader reader = {guest->qmp, read_physical, read_virtual, translate};
    QmpSampler *self = g_new(QmpSampler, 1);
    *self = (QmpSampler){
        {&sampler_qmp, .pauses = pauses, .caveat = caveat}, guest, collector,
        socket_memory_new(guest, &guest->ram, &reader),     arch,  env_reader_new(guest, arch)};
    self->snapshot = options->snapshot;
    return &self->sampler;
}

static void close_sampler(Sampler *sampler)
{
    env_reader_free(((QmpSampler *)sampler)->env_reader);
    socket_memory_free(((QmpSampler *)sampler)->memory);
    g_free(sampler);
}

// Under KVM a register dump is exact without a pause, so nothing beats it for the pc alone.
static bool is_ideal(const Guest *guest, const SamplerOptions *options)
{
    return !options->stacks && guest->qmp && guest->accelerator == ACCELERATOR_KVM;
}

const SamplerKind sampler_qmp = {
    .name = "qmp",
    .pausing = PAUSES_AT_TIMES,
    .default_frequency = 1000,
    .stops_machine = true,
    .is_ideal = is_ideal,
    .open = open_sampler,
    .take = take,
    .close = close_sampler,
};
