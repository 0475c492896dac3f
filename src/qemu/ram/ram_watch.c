#include "qemu/ram/ram_watch.h"

#include "base/clock.h"

// Asking holds QEMU's global lock, so the gap grows with the time that the map has stood still.
#define SHORTEST_GAP_NS (25 * NS_PER_MS)
#define LONGEST_GAP_NS (10 * NS_PER_SECOND)
#define SETTLED_NS (2 * NS_PER_SECOND)

static char *ask_machine_ram(Qmp *qmp)
{
    g_autoptr(json_object) path = qmp_get_property(qmp, "/machine", "memory-backend");
    return g_strdup(json_object_is_type(path, json_type_string) ? json_object_get_string(path)
                                                                : "");
}

static char *ask_monitor(void *qmp, const char *line, GError **error)
{
    return qmp_hmp(qmp, QMP_ANY_CPU, line, error);
}

RamWatch ram_watch_start(Qmp *qmp, pid_t pid, bool booting)
{
    g_autofree char *machine_ram = ask_machine_ram(qmp);
    return (RamWatch){
        .survey = ram_survey_new(ask_monitor, qmp, pid, machine_ram),
        .changed_ns = clock_now_ns() - (booting ? 0 : SETTLED_NS),
    };
}

void ram_watch_expect_changes(RamWatch *watch)
{
    watch->changed_ns = watch->due_ns = clock_now_ns();
}

bool ram_watch_update(RamWatch *watch, RamMap *map)
{
    int64_t now_ns = clock_now_ns();
    bool first = watch->due_ns == 0;
    bool changed = ram_survey_update(watch->survey, map, NULL);
    if (changed && !first)
        watch->changed_ns = now_ns;
    int64_t gap_ns = (now_ns - watch->changed_ns) / 2;
    watch->due_ns = now_ns + CLAMP(gap_ns, SHORTEST_GAP_NS, LONGEST_GAP_NS);
    return changed;
}
