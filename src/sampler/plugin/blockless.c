#include "sampler/plugin/blockless.h"

#include "base/clock.h"
#include "qemu/qmp/qmp.h"
#include "qemu/qmp/register_dump.h"

// Far more than QEMU takes to translate a block.
#define BUSY_NS (20 * NS_PER_MS)

static int64_t find_thread(Qmp *qmp, uint32_t cpu)
{
    g_autoptr(json_object) cpus = qmp_execute(qmp, "query-cpus-fast", NULL, NULL);
    size_t count = json_object_is_type(cpus, json_type_array) ? json_object_array_length(cpus) : 0;
    for (size_t i = 0; i < count; i++) {
        json_object *entry = json_object_array_get_idx(cpus, i);
        if (json_object_get_int64(qmp_member(entry, "cpu-index", json_type_int)) == cpu)
            return json_object_get_int64(qmp_member(entry, "thread-id", json_type_int));
    }
    return -1;
}

bool blockless_read(Blockless *watch, Guest *guest, uint32_t cpu, CpuState *state)
{
    if (!watch->thread) {
        watch->thread = find_thread(guest->qmp, cpu);
        watch->busy_ns = process_thread_cpu_ns(guest->pid, (pid_t)watch->thread);
    }
    if (process_thread_cpu_ns(guest->pid, (pid_t)watch->thread) <= watch->busy_ns + BUSY_NS)
        return false;
    g_autofree char *dump = qmp_hmp(guest->qmp, (int)cpu, "info registers", NULL);
    const char *rest = dump;
    uint32_t index;
    RawRegisters raw;
    return dump && register_dump_next(guest->arch, &rest, &index, &raw) &&
           guest->arch->interpret(&raw, state);
}
