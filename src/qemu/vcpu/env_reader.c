#include "qemu/vcpu/env_reader.h"

#include "arch/cpu_env.h"
#include "host/process_memory.h"
#include "qemu/vcpu/cpu_report.h"

struct EnvReader {
    const Guest *guest;
    CpuEnv env;
    GArray *objects; // of CpuObject; NULL until they are needed
    unsigned offset; // of the env, from an object's anchor; 0 while unknown
    uint8_t window[CPU_WINDOW_BYTES];
};

static void find_objects(EnvReader *reader)
{
    reader->objects = g_array_new(false, false, sizeof(CpuObject));
    bool added;
    if (reader->guest->qmp && reader->guest->pid)
        cpu_objects_refresh(reader->guest, reader->objects, &added, NULL);
}

EnvReader *env_reader_new(const Guest *guest, const Arch *arch)
{
    EnvReader *reader = g_new0(EnvReader, 1);
    reader->guest = guest;
    cpu_env_init(&reader->env, arch);
    // The search is better made before any pause. Other CPUs seldom need it at all.
    if (reader->env.may_have_system)
        find_objects(reader);
    return reader;
}

void env_reader_free(EnvReader *reader)
{
    if (!reader)
        return;
    g_clear_pointer(&reader->objects, g_array_unref);
    g_free(reader);
}

// 0 if that vCPU was not found.
static uint64_t anchor_of(const EnvReader *reader, uint32_t cpu)
{
    for (guint i = 0; i < reader->objects->len; i++) {
        const CpuObject *object = &g_array_index(reader->objects, CpuObject, i);
        if (object->index == cpu)
            return object->anchor;
    }
    return 0;
}

// The only place in the object that holds the reported general registers, or 0.
static unsigned find_env(EnvReader *reader, uint64_t anchor, const RawRegisters *reported)
{
    size_t size =
        process_memory_read(reader->guest->pid, anchor, reader->window, sizeof reader->window);
    unsigned found = 0;
    for (unsigned offset = sizeof anchor; offset + CPU_ENV_GENERAL_BYTES <= size;
         offset += sizeof anchor) {
        if (!reader->env.ops->starts_at(&reader->env, reported, reader->window + offset))
            continue;
        if (found)
            return 0;
        found = offset;
    }
    return found;
}

void env_reader_add(EnvReader *reader, uint32_t cpu, const RawRegisters *reported, CpuState *state)
{
    // User mode has no bank but its own to return to.
    if (!cpu_env_applies(&reader->env, reported) || (state->user && !reader->env.may_have_system))
        return;
    if (!reader->objects)
        find_objects(reader);
    uint64_t anchor = anchor_of(reader, cpu);
    if (anchor && !reader->offset)
        reader->offset = find_env(reader, anchor, reported);
    if (!anchor || !reader->offset)
        return;
    size_t size = process_memory_read(reader->guest->pid, anchor + reader->offset, reader->window,
                                      reader->env.ops->size(&reader->env));
    reader->env.ops->improve(&reader->env, reported, reader->window, size, state);
}
