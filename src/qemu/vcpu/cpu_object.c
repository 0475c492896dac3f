// An object is known by its thread's id and, shortly before that, a pointer to its own path. The
// path tells apart vCPUs that share a thread, and no copy of the registers has either. The pointer
// is the anchor, since a member between the two may happen to equal the id.
#include "qemu/vcpu/cpu_object.h"

#include <string.h>

#include "host/process_memory.h"
#include "qemu/qmp/qmp.h"

#define PATH_REACH 256

typedef struct {
    const Guest *guest;
    GArray *objects;
    unsigned missing;
} Search;

static bool points_to_path(pid_t pid, uint64_t address, const char *path)
{
    uint64_t pointer;
    process_memory_read(pid, address, &pointer, sizeof pointer);
    char text[sizeof((CpuObject *)NULL)->path];
    size_t size = strlen(path) + 1;
    return pointer && process_memory_read(pid, pointer, text, size) == size &&
           memcmp(text, path, size) == 0;
}

// 0 if there is none.
static uint64_t find_anchor_before(pid_t pid, uint64_t address, const char *path)
{
    for (uint64_t back = sizeof(uint64_t); back <= PATH_REACH; back += sizeof(uint64_t)) {
        uint64_t anchor = (address & ~UINT64_C(7)) - back;
        if (points_to_path(pid, anchor, path))
            return anchor;
    }
    return 0;
}

static bool search_pages(void *context, uint64_t start, const void *bytes, size_t size)
{
    Search *search = context;
    pid_t pid = search->guest->pid;
    const uint32_t *words = bytes;
    for (unsigned cpu = 0; cpu < search->objects->len; cpu++) {
        CpuObject *object = &g_array_index(search->objects, CpuObject, cpu);
        for (size_t i = 0; !object->anchor && i < size / sizeof *words; i++) {
            if (words[i] != (uint32_t)object->thread)
                continue;
            object->anchor = find_anchor_before(pid, start + i * sizeof(uint32_t), object->path);
            search->missing -= object->anchor != 0;
        }
    }
    return search->missing > 0;
}

static bool search_process(const Guest *guest, GArray *objects, unsigned missing, GError **error)
{
    // QEMU's list of vCPUs holds ids and paths too. It is gone once another command is answered.
    g_autoptr(json_object) status = qmp_execute(guest->qmp, "query-status", NULL, error);
    if (!status)
        return false;
    Search search = {guest, objects, missing};
    if (!process_memory_search(guest->pid, &guest->ram, search_pages, &search, error))
        return false;
    return search.missing == 0 ||
           error_set(error, ERROR_UNAVAILABLE, "a vCPU was not found in QEMU's memory");
}

static CpuObject describe(json_object *cpu, const GArray *known)
{
    const char *path = qmp_member_text(cpu, "qom-path");
    CpuObject object = {
        .index = (uint32_t)json_object_get_int(qmp_member(cpu, "cpu-index", json_type_int)),
        .thread = json_object_get_int(qmp_member(cpu, "thread-id", json_type_int)),
    };
    g_strlcpy(object.path, path ? path : "?", sizeof object.path);
    for (unsigned i = 0; i < known->len; i++) {
        const CpuObject *old = &g_array_index(known, CpuObject, i);
        if (old->thread == object.thread && strcmp(old->path, object.path) == 0)
            object.anchor = old->anchor;
    }
    return object;
}

bool cpu_objects_refresh(const Guest *guest, GArray *objects, bool *added, GError **error)
{
    g_autoptr(json_object) list = qmp_execute(guest->qmp, "query-cpus-fast", NULL, error);
    if (!list)
        return false;
    if (!json_object_is_type(list, json_type_array) || json_object_array_length(list) == 0)
        return error_set(error, ERROR_UNAVAILABLE, "QEMU lists no vCPU");
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(CpuObject));
    unsigned missing = 0;
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        CpuObject object = describe(json_object_array_get_idx(list, i), objects);
        // A vCPU that was unplugged and plugged in again is another object.
        if (object.anchor && !points_to_path(guest->pid, object.anchor, object.path))
            object.anchor = 0;
        missing += !object.anchor;
        g_array_append_val(found, object);
    }
    *added = missing > 0;
    if (missing && !search_process(guest, found, missing, error))
        return false;
    g_array_set_size(objects, 0);
    g_array_append_vals(objects, found->data, found->len);
    return true;
}
