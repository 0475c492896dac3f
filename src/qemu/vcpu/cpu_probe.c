#include "qemu/vcpu/cpu_probe.h"

#include <inttypes.h>
#include <string.h>

#include "qemu/gdb/gdb.h"
#include "qemu/gdb/gdb_packet.h"
#include "qemu/qmp/qmp.h"
#include "qemu/qmp/register_dump.h"

static void read_dump(const CpuProbe *probe, const RegisterName *names, unsigned count,
                      RawRegisters *raw)
{
    static const char command[] = "info registers -a";
    g_autofree char *dump = probe->gdb ? gdb_monitor(probe->gdb, command, NULL)
                                       : qmp_hmp(probe->guest->qmp, QMP_ANY_CPU, command, NULL);
    const Arch table = {.registers = names, .register_count = count};
    uint32_t cpu;
    RawRegisters found;
    for (const char *rest = dump; rest && register_dump_next(&table, &rest, &cpu, &found);) {
        if (cpu == probe->cpu)
            *raw = found;
    }
}

static void read_from_stub(const CpuProbe *probe, const RegisterName *names, unsigned count,
                           RawRegisters *raw)
{
    Gdb *gdb = probe->gdb;
    const TargetRegister *targets[ARCH_MAX_REGISTERS] = {0};
    unsigned selection = gdb_queue(gdb, "Hg%x", probe->cpu + 1);
    for (unsigned i = 0; i < count; i++) {
        targets[i] = target_xml_find_either(gdb_target(gdb), names[i].names);
        if (targets[i])
            gdb_queue(gdb, "p%x", targets[i]->number);
    }
    if (!gdb_exchange(gdb, NULL) || !g_str_equal(gdb_reply(gdb, selection), "OK"))
        return;
    for (unsigned i = 0, reply = selection + 1; i < count; i++) {
        uint64_t value = 0;
        if (targets[i] &&
            gdb_hex_decode(gdb_reply(gdb, reply++), &value, MIN(targets[i]->bytes, sizeof value)))
            raw_registers_set(raw, i, value);
    }
}

void cpu_probe_registers(const CpuProbe *probe, const RegisterName *names, unsigned count,
                         RawRegisters *raw)
{
    *raw = (RawRegisters){0};
    bool needs_dump = !probe->gdb;
    for (unsigned i = 0; i < count; i++)
        needs_dump |= !names[i].names[0];
    if (needs_dump)
        read_dump(probe, names, count, raw);
    else
        read_from_stub(probe, names, count, raw);
}

bool cpu_probe_device(const CpuProbe *probe, uint64_t address, uint32_t *word)
{
    if (probe->gdb) {
        gdb_queue(probe->gdb, "Hg%x", probe->cpu + 1);
        gdb_queue_addressing(probe->gdb, false);
        unsigned reply = gdb_queue(probe->gdb, "m%" PRIx64 ",4", address);
        return gdb_exchange(probe->gdb, NULL) &&
               gdb_hex_decode(gdb_reply(probe->gdb, reply), word, sizeof *word);
    }
    g_autofree char *line = g_strdup_printf("x/1wx 0x%" PRIx64, address);
    g_autofree char *text = qmp_hmp(probe->guest->qmp, (int)probe->cpu, line, NULL);
    const char *value = text ? strstr(text, ": 0x") : NULL;
    *word = value ? g_ascii_strtoull(value + 2, NULL, 16) : 0;
    return value != NULL;
}
