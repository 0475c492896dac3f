#include "qemu/ram_watch.h"

#include <inttypes.h>

#include "base/clock.h"
#include "qemu/mtree.h"

// Asking holds QEMU's global lock, so the gap grows with the time that the map has stood still.
#define SHORTEST_GAP_NS (25 * NS_PER_MS)
#define LONGEST_GAP_NS (10 * NS_PER_SECOND)
#define SETTLED_NS (2 * NS_PER_SECOND)

struct RamWatch {
    Qmp *qmp;
    char *machine_ram;
    GArray *ranges; // those that the map was made from, or NULL
    int64_t changed_ns;
    int64_t due_ns;
};

static char *ask_machine_ram(Qmp *qmp)
{
    json_object *arguments = json_object_new_object();
    json_object_object_add(arguments, "path", json_object_new_string("/machine"));
    json_object_object_add(arguments, "property", json_object_new_string("memory-backend"));
    g_autoptr(json_object) path = qmp_execute(qmp, "qom-get", arguments, NULL);
    return g_strdup(json_object_is_type(path, json_type_string) ? json_object_get_string(path)
                                                                : "");
}

RamWatch *ram_watch_new(Qmp *qmp, bool booting)
{
    RamWatch *watch = g_new(RamWatch, 1);
    *watch = (RamWatch){
        .qmp = qmp,
        .machine_ram = ask_machine_ram(qmp),
        .changed_ns = clock_now_ns() - (booting ? 0 : SETTLED_NS),
    };
    return watch;
}

void ram_watch_free(RamWatch *watch)
{
    if (!watch)
        return;
    g_clear_pointer(&watch->ranges, g_array_unref);
    g_free(watch->machine_ram);
    g_free(watch);
}

void ram_watch_expect_changes(RamWatch *watch)
{
    watch->changed_ns = watch->due_ns = clock_now_ns();
}

static bool same_ranges(const GArray *a, const GArray *b)
{
    return a && a->len == b->len &&
           (a->len == 0 || memcmp(a->data, b->data, a->len * sizeof(MtreeRange)) == 0);
}

// False if the guest moved something in the meantime.
static bool locate_ranges(RamWatch *watch, const GArray *ranges, RamMap *map, GError **error)
{
    for (guint i = 0; i < ranges->len; i++) {
        g_autofree char *line =
            g_strdup_printf("gpa2hva 0x%" PRIx64, g_array_index(ranges, MtreeRange, i).start);
        qmp_queue_hmp(watch->qmp, QMP_ANY_CPU, line);
    }
    bool consistent = true;
    for (guint i = 0; i < ranges->len; i++) {
        g_autofree char *reply = qmp_result_text(watch->qmp, error);
        if (!reply) {
            qmp_drop_results(watch->qmp);
            return false;
        }
        consistent &=
            mtree_add_range(map, &g_array_index(ranges, MtreeRange, i), reply, watch->machine_ram);
    }
    return consistent;
}

static bool same_map(const RamMap *a, const RamMap *b)
{
    bool same = a->count == b->count;
    for (uint32_t i = 0; same && i < a->count; i++) {
        const RamRegion *x = &a->regions[i];
        const RamRegion *y = &b->regions[i];
        same = x->start == y->start && x->size == y->size && x->host == y->host &&
               x->permanent == y->permanent;
    }
    return same;
}

static bool read_map(RamWatch *watch, RamMap *map)
{
    g_autofree char *text = qmp_hmp(watch->qmp, QMP_ANY_CPU, "info mtree -f", NULL);
    if (!text)
        return false;
    g_autoptr(GArray) ranges = mtree_parse(text);
    if (same_ranges(watch->ranges, ranges))
        return false;

    RamMap fresh = {0};
    g_autoptr(GError) failure = NULL;
    g_clear_pointer(&watch->ranges, g_array_unref);
    if (locate_ranges(watch, ranges, &fresh, &failure))
        watch->ranges = g_steal_pointer(&ranges);
    if (failure || same_map(map, &fresh))
        return false;
    *map = fresh;
    return true;
}

bool ram_watch_is_due(const RamWatch *watch)
{
    return clock_now_ns() >= watch->due_ns;
}

bool ram_watch_update(RamWatch *watch, RamMap *map)
{
    int64_t now_ns = clock_now_ns();
    bool first = watch->due_ns == 0;
    bool changed = read_map(watch, map);
    if (changed && !first)
        watch->changed_ns = now_ns;
    int64_t gap_ns = (now_ns - watch->changed_ns) / 2;
    watch->due_ns = now_ns + CLAMP(gap_ns, SHORTEST_GAP_NS, LONGEST_GAP_NS);
    return changed;
}
