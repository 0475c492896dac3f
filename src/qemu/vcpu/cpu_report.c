#include "qemu/vcpu/cpu_report.h"

#include <string.h>

#include "base/clock.h"
#include "host/process_memory.h"
#include "qemu/gdb/gdb.h"
#include "qemu/gdb/gdb_packet.h"
#include "qemu/pause.h"
#include "qemu/qmp/qmp.h"
#include "qemu/qmp/register_dump.h"

#define DUMP_COMMAND "info registers -a"
#define SEPARATORS " =\t\r\n"
#define MAX_NUMBERS_PER_KEY 4

typedef struct {
    Guest *guest;
    const Arch *arch;
    const GArray *objects;
    GPtrArray *reports;
    char *dump;
} Stop;

static void free_report(void *data)
{
    CpuReport *report = data;
    g_hash_table_unref(report->values);
    g_free(report);
}

// The first value of a name stands.
static void put(CpuReport *report, const char *name, uint64_t value, size_t bytes)
{
    Reported reported = {value, (unsigned)bytes};
    if (!g_hash_table_contains(report->values, name))
        g_hash_table_insert(report->values, g_strdup(name), g_memdup2(&reported, sizeof reported));
}

static const CpuObject *object_at(const Stop *stop, unsigned cpu)
{
    return &g_array_index(stop->objects, CpuObject, cpu);
}

static void read_windows(const Stop *stop)
{
    for (unsigned cpu = 0; cpu < stop->objects->len; cpu++) {
        CpuReport *report = stop->reports->pdata[cpu];
        process_memory_read(stop->guest->pid, object_at(stop, cpu)->anchor, report->window,
                            sizeof report->window);
    }
}

static void parse_numbers(CpuReport *report, const char *text)
{
    g_auto(GStrv) words = g_strsplit_set(text, SEPARATORS, -1);
    const char *key = "";
    unsigned position = 0;
    for (char **word = words; *word; word++) {
        size_t length = strlen(*word);
        if (length == 0)
            continue;
        if (length > 16 || strspn(*word, "0123456789abcdef") != length) {
            key = *word;
            position = 0;
        } else if (position < MAX_NUMBERS_PER_KEY) {
            g_autofree char *name = position ? g_strdup_printf("%s:%u", key, position) : NULL;
            put(report, name ? name : key, g_ascii_strtoull(*word, NULL, 16), MAX(length / 2, 1));
            position++;
        }
    }
}

static void parse_cpu(const Arch *arch, CpuReport *report, const char *text,
                      const RawRegisters *raw)
{
    for (unsigned i = 0; i < arch->register_count; i++) {
        if (raw_registers_has(raw, i))
            raw_registers_set(&report->raw, i, raw->values[i]);
        if (arch->registers[i].dump_letters && raw_registers_has(raw, i))
            put(report, arch->registers[i].dump_keys[0], raw->values[i], 1);
    }
    parse_numbers(report, text);
    const FieldTable *table = arch->fields;
    if (table && table->wide_key)
        put(report, table->wide_key, g_hash_table_contains(report->values, table->wide_proof), 1);
}

static void parse_dump(const Stop *stop)
{
    uint32_t index;
    RawRegisters raw;
    const char *start = stop->dump;
    for (const char *end = start; register_dump_next(stop->arch, &end, &index, &raw); start = end) {
        g_autofree char *text = g_strndup(start, (size_t)(end - start));
        for (unsigned cpu = 0; cpu < stop->objects->len; cpu++) {
            if (object_at(stop, cpu)->index == index)
                parse_cpu(stop->arch, stop->reports->pdata[cpu], text, &raw);
        }
    }
}

static bool read_by_qmp(Stop *stop, GError **error)
{
    stop->dump = qmp_hmp(stop->guest->qmp, QMP_ANY_CPU, DUMP_COMMAND, error);
    if (stop->dump)
        read_windows(stop);
    return stop->dump != NULL;
}

static bool stop_by_qmp(Stop *stop, int64_t *paused_ns, GError **error)
{
    if (guest_poll(stop->guest) != GUEST_RUNNING)
        return read_by_qmp(stop, error);
    Pause pause = pause_queue(stop->guest);
    bool fine = pause_await(&pause, error) && read_by_qmp(stop, error);
    fine = pause_end(&pause, fine ? error : NULL) && fine;
    if (pause.ours)
        *paused_ns += clock_now_ns() - pause.start_ns;
    return fine;
}

typedef const TargetRegister *Targets[ARCH_MAX_REGISTERS];

// The stub's name for a register that the dump may lack; NULL if there is no such register.
static const TargetRegister *undumped(const Stop *stop, unsigned cpu, unsigned index)
{
    const RegisterName *name = &stop->arch->registers[index];
    if (name->dump_keys[0] && !name->dump_letters && name->dump_field != DUMP_KEY_ALONE)
        return NULL;
    const TargetXml *target = gdb_target_of(stop->guest->gdb, object_at(stop, cpu)->index);
    return target_xml_find_either(target, name->names);
}

// Returns the index of the reply that follows this vCPU's.
static unsigned take_replies(const Stop *stop, CpuReport *report, unsigned reply,
                             const TargetRegister *const *targets)
{
    const Gdb *gdb = stop->guest->gdb;
    bool selected = strcmp(gdb_reply(gdb, reply++), "OK") == 0;
    g_autoptr(GString) text = g_string_new(NULL);
    if (gdb_hex_decode_text(gdb_reply(gdb, reply++), text) && selected)
        put(report, "HLT", strstr(text->str, "[halted") != NULL, 1);
    for (unsigned i = 0; i < stop->arch->register_count; i++) {
        if (!targets[i])
            continue;
        uint64_t value = 0;
        size_t bytes = MIN(targets[i]->bytes, sizeof value);
        if (gdb_hex_decode(gdb_reply(gdb, reply++), &value, bytes) && selected && bytes > 1) {
            put(report, stop->arch->registers[i].names[0], value, bytes);
            raw_registers_set(&report->raw, i, value);
        }
    }
    return reply;
}

static bool stop_by_gdb(Stop *stop, int64_t *paused_ns, GError **error)
{
    Gdb *gdb = stop->guest->gdb;
    g_autofree Targets *targets = g_new0(Targets, stop->objects->len);
    for (unsigned cpu = 0; cpu < stop->objects->len; cpu++) {
        bool as_before = cpu > 0 && gdb_target_of(gdb, object_at(stop, cpu)->index) ==
                                        gdb_target_of(gdb, object_at(stop, cpu - 1)->index);
        for (unsigned i = 0; i < stop->arch->register_count; i++)
            targets[cpu][i] = as_before ? targets[cpu - 1][i] : undumped(stop, cpu, i);
    }
    unsigned reply = 0;
    for (unsigned cpu = 0; cpu < stop->objects->len; cpu++) {
        unsigned thread = object_at(stop, cpu)->index + 1;
        unsigned select = gdb_queue(gdb, "Hg%x", thread);
        reply = cpu == 0 ? select : reply;
        gdb_queue(gdb, "qThreadExtraInfo,%x", thread);
        for (unsigned i = 0; i < stop->arch->register_count; i++) {
            if (targets[cpu][i])
                gdb_queue(gdb, "p%x", targets[cpu][i]->number);
        }
    }
    gdb_queue(gdb, "qC");
    if (gdb_exchange(gdb, error)) {
        for (unsigned cpu = 0; cpu < stop->objects->len; cpu++)
            reply = take_replies(stop, stop->reports->pdata[cpu], reply, targets[cpu]);
        read_windows(stop);
        stop->dump = qmp_hmp(stop->guest->qmp, QMP_ANY_CPU, DUMP_COMMAND, error);
    }
    return gdb_release(gdb, paused_ns, stop->dump ? error : NULL) && stop->dump;
}

GPtrArray *cpu_reports_take(Guest *guest, const Arch *arch, const GArray *objects, bool use_gdb,
                            int64_t *paused_ns, GError **error)
{
    g_autoptr(GPtrArray) reports = g_ptr_array_new_with_free_func(free_report);
    for (unsigned cpu = 0; cpu < objects->len; cpu++) {
        CpuReport *report = g_new(CpuReport, 1);
        report->raw = (RawRegisters){0};
        report->values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        g_ptr_array_add(reports, report);
    }
    Stop stop = {guest, arch, objects, reports};
    bool taken = (use_gdb ? stop_by_gdb : stop_by_qmp)(&stop, paused_ns, error);
    if (taken)
        parse_dump(&stop);
    g_free(stop.dump);
    return taken ? g_steal_pointer(&reports) : NULL;
}
