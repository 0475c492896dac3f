#include "qemu/vcpu/gdb_cpus.h"

#include <string.h>

#include "qemu/gdb/gdb_packet.h"
#include "qemu/kvm_limits.h"
#include "qemu/qmp/register_dump.h"
#include "qemu/vcpu/env_reader.h"

#define MAX_CPUS 4096
#define MAX_THREAD_ID 0xffff
#define LIST_AHEAD 2

// CPUs of one kind. Most boards have just one such group.
typedef struct {
    const Arch *arch;
    const TargetXml *target;
    const TargetRegister *registers[ARCH_MAX_REGISTERS]; // NULL for one that the stub lacks
    size_t general_bytes;                                // in the reply to `g`; 0 until known
    EnvReader *env_reader;
} Cluster;

typedef struct {
    uint32_t index;
    Cluster *cluster;
    unsigned select_reply;
    unsigned halted_reply;
    unsigned general_reply; // those of the `p` packets follow it
    bool present;
    RawRegisters raw;
    CpuState state;
} Cpu;

struct GdbCpus {
    const Guest *guest;
    Gdb *gdb;
    bool asks_halted;
    Cluster clusters[GDB_MAX_CLUSTERS];
    unsigned cluster_count;
    GArray *list; // of Cpu
};

static bool add_cluster(GdbCpus *cpus, const TargetXml *target, GError **error)
{
    const Arch *arch = cpus->guest->arch;
    if (arch->narrower && !target_xml_find(target, arch->own_register))
        arch = arch->narrower;
    if (g_strcmp0(target->architecture, arch->gdb_name) != 0)
        return error_set(error, ERROR_UNAVAILABLE, "the gdbstub describes a CPU of kind %s, not %s",
                         target->architecture ? target->architecture : "unknown", arch->gdb_name);
    Cluster *cluster = &cpus->clusters[cpus->cluster_count++];
    *cluster = (Cluster){arch, target, .env_reader = env_reader_new(cpus->guest, arch)};
    for (unsigned i = 0; i < arch->register_count; i++)
        cluster->registers[i] = target_xml_find_either(target, arch->registers[i].names);
    return true;
}

GdbCpus *gdb_cpus_new(const Guest *guest, GError **error)
{
    GdbCpus *cpus = g_new0(GdbCpus, 1);
    cpus->guest = guest;
    cpus->gdb = guest->gdb;
    cpus->asks_halted = kvm_reports_halt(guest);
    cpus->list = g_array_new(false, false, sizeof(Cpu));
    if (add_cluster(cpus, gdb_target(guest->gdb), error))
        return cpus;
    gdb_cpus_free(cpus);
    return NULL;
}

void gdb_cpus_free(GdbCpus *cpus)
{
    if (!cpus)
        return;
    for (unsigned i = 0; i < cpus->cluster_count; i++)
        env_reader_free(cpus->clusters[i].env_reader);
    g_array_unref(cpus->list);
    g_free(cpus);
}

// A thread's id is its cpu-index plus one. Once any client has asked for multiprocess ids, QEMU
// puts "pPROCESS." before it for good, but still takes the id without.
static bool add_threads(GdbCpus *cpus, const char *ids)
{
    g_auto(GStrv) split = g_strsplit(ids, ",", -1);
    for (char **id = split; *id; id++) {
        const char *dot = strchr(*id, '.');
        guint64 thread;
        if (cpus->list->len == MAX_CPUS ||
            !g_ascii_string_to_unsigned(dot ? dot + 1 : *id, 16, 1, MAX_THREAD_ID, &thread, NULL))
            return false;
        Cpu cpu = {.index = (uint32_t)thread - 1};
        g_array_append_val(cpus->list, cpu);
    }
    return split[0] != NULL;
}

static bool list_threads(GdbCpus *cpus, GError **error)
{
    unsigned asked = cpus->list->len + LIST_AHEAD;
    g_array_set_size(cpus->list, 0);
    for (bool first = true;; first = false) {
        unsigned start = gdb_queue(cpus->gdb, "q%cThreadInfo", first ? 'f' : 's');
        for (unsigned i = 1; i < asked; i++)
            gdb_queue(cpus->gdb, "qsThreadInfo");
        if (!gdb_exchange(cpus->gdb, error))
            return false;
        for (unsigned i = 0; i < asked; i++) {
            const char *reply = gdb_reply(cpus->gdb, start + i);
            if (reply[0] == 'l' && cpus->list->len > 0)
                return true;
            if (reply[0] != 'm' || !add_threads(cpus, reply + 1))
                return error_set(error, ERROR_UNAVAILABLE, "the gdbstub does not list its vCPUs");
        }
    }
}

static bool measure_general_registers(GdbCpus *cpus, Cpu *cpu, GError **error)
{
    gdb_cpus_queue_select(cpus, cpu->index);
    unsigned general = gdb_queue(cpus->gdb, "g");
    if (!gdb_exchange(cpus->gdb, error))
        return false;
    cpu->cluster->general_bytes = strlen(gdb_reply(cpus->gdb, general)) / 2;
    return true;
}

static bool find_cluster(GdbCpus *cpus, Cpu *cpu, GError **error)
{
    const TargetXml *target = gdb_target_of(cpus->gdb, cpu->index);
    unsigned i = 0;
    while (i < cpus->cluster_count && cpus->clusters[i].target != target)
        i++;
    if (i == cpus->cluster_count && !add_cluster(cpus, target, error))
        return false;
    cpu->cluster = &cpus->clusters[i];
    return cpu->cluster->general_bytes || measure_general_registers(cpus, cpu, error);
}

bool gdb_cpus_list(GdbCpus *cpus, GError **error)
{
    bool fine = list_threads(cpus, error);
    for (unsigned position = 0; fine && position < cpus->list->len; position++)
        fine = find_cluster(cpus, &g_array_index(cpus->list, Cpu, position), error);
    if (!fine)
        g_array_set_size(cpus->list, 0);
    return fine;
}

unsigned gdb_cpus_count(const GdbCpus *cpus)
{
    return cpus->list->len;
}

static bool is_general(const Cluster *cluster, const TargetRegister *target)
{
    return (size_t)target->offset + target->bytes <= cluster->general_bytes;
}

unsigned gdb_cpus_queue_select(const GdbCpus *cpus, uint32_t cpu)
{
    return gdb_queue(cpus->gdb, "Hg%x", cpu + 1);
}

// The stub has a lone vCPU selected anyway, and each packet lengthens the pause.
static bool needs_selecting(const GdbCpus *cpus)
{
    return cpus->list->len > 1;
}

void gdb_cpus_queue(GdbCpus *cpus)
{
    for (unsigned position = 0; position < cpus->list->len; position++) {
        Cpu *cpu = &g_array_index(cpus->list, Cpu, position);
        if (needs_selecting(cpus))
            cpu->select_reply = gdb_cpus_queue_select(cpus, cpu->index);
        if (cpus->asks_halted)
            cpu->halted_reply = gdb_queue(cpus->gdb, "qThreadExtraInfo,%x", cpu->index + 1);
        // First, since only `g` fetches the state from KVM.
        cpu->general_reply = gdb_queue(cpus->gdb, "g");
        for (unsigned i = 0; i < cpu->cluster->arch->register_count; i++) {
            if (cpu->cluster->registers[i] && !is_general(cpu->cluster, cpu->cluster->registers[i]))
                gdb_queue(cpus->gdb, "p%x", cpu->cluster->registers[i]->number);
        }
    }
}

static RawRegisters parse_registers(const GdbCpus *cpus, const Cpu *cpu)
{
    RawRegisters raw = {0};
    const char *general = gdb_reply(cpus->gdb, cpu->general_reply);
    bool whole = strlen(general) / 2 == cpu->cluster->general_bytes;
    unsigned next_reply = cpu->general_reply + 1;
    for (unsigned i = 0; i < cpu->cluster->arch->register_count; i++) {
        const TargetRegister *target = cpu->cluster->registers[i];
        if (!target)
            continue;
        const char *hex = "";
        if (!is_general(cpu->cluster, target))
            hex = gdb_reply(cpus->gdb, next_reply++);
        else if (whole)
            hex = general + 2 * (size_t)target->offset;
        uint64_t value = 0;
        // An error is "E" and two digits, which is too short for any register of interest.
        if (target->bytes > 1 && gdb_hex_decode(hex, &value, MIN(target->bytes, sizeof value)))
            raw_registers_set(&raw, i, value);
    }
    return raw;
}

static void parse_halted(const GdbCpus *cpus, Cpu *cpu)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (!gdb_hex_decode_text(gdb_reply(cpus->gdb, cpu->halted_reply), text))
        return;
    cpu->state.halted = strstr(text->str, "[halted") != NULL;
    cpu->state.halted_known = cpu->state.halted || strstr(text->str, "[running");
}

static bool interpret(Cpu *cpu)
{
    if (!cpu->cluster->arch->interpret(&cpu->raw, &cpu->state))
        return false;
    env_reader_add(cpu->cluster->env_reader, cpu->index, &cpu->raw, &cpu->state);
    return true;
}

static void apply_dump(Cpu *cpu, const RawRegisters *dumped)
{
    for (unsigned i = 0; i < cpu->cluster->arch->register_count; i++) {
        if (raw_registers_has(dumped, i))
            raw_registers_set(&cpu->raw, i, dumped->values[i]);
    }
    CpuState before = cpu->state;
    cpu->present = interpret(cpu);
    cpu->state.halted = before.halted;
    cpu->state.halted_known = before.halted_known;
    cpu->state.maybe_stale = false;
}

// The monitor shows the registers of whichever execution state a vCPU is in.
static bool refresh_stale(GdbCpus *cpus, GError **error)
{
    g_autofree char *dump = gdb_monitor(cpus->gdb, "info registers -a", error);
    uint32_t index;
    RawRegisters dumped;
    for (const char *rest = dump;
         rest && register_dump_next(cpus->guest->arch, &rest, &index, &dumped);) {
        for (unsigned position = 0; position < cpus->list->len; position++) {
            Cpu *cpu = &g_array_index(cpus->list, Cpu, position);
            if (cpu->index == index && cpu->present && cpu->state.maybe_stale)
                apply_dump(cpu, &dumped);
        }
    }
    return dump != NULL;
}

bool gdb_cpus_parse(GdbCpus *cpus, GError **error)
{
    bool any_stale = false;
    for (unsigned position = 0; position < cpus->list->len; position++) {
        Cpu *cpu = &g_array_index(cpus->list, Cpu, position);
        cpu->raw = parse_registers(cpus, cpu);
        // After a refused selection, the registers are another vCPU's.
        bool selected =
            !needs_selecting(cpus) || strcmp(gdb_reply(cpus->gdb, cpu->select_reply), "OK") == 0;
        cpu->present = selected && interpret(cpu);
        if (cpu->present && cpus->asks_halted)
            parse_halted(cpus, cpu);
        any_stale |= cpu->present && cpu->state.maybe_stale;
    }
    return !any_stale || refresh_stale(cpus, error);
}

void gdb_cpus_correct_privilege(GdbCpus *cpus, unsigned position, Memory *physical)
{
    Cpu *cpu = &g_array_index(cpus->list, Cpu, position);
    kvm_correct_privilege(cpus->guest, cpu->cluster->arch, &cpu->raw, physical, &cpu->state);
}

const CpuState *gdb_cpus_state(const GdbCpus *cpus, unsigned position, uint32_t *cpu)
{
    const Cpu *found = &g_array_index(cpus->list, Cpu, position);
    *cpu = found->index;
    return found->present && !found->state.maybe_stale ? &found->state : NULL;
}
