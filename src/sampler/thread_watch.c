#include "sampler/thread_watch.h"

#include <unistd.h>

#include "base/clock.h"
#include "qemu/gdb/gdb.h"
#include "qemu/qmp/qmp.h"

// A reading costs as much as a sample of the direct sampler.
#define READ_EVERY_NS (200 * NS_PER_US)

struct ThreadWatch {
    Guest *guest;
    GArray *fds; // by vCPU; -1 where there is none
    int64_t read_ns;
};

static void add_thread(ThreadWatch *watch, uint32_t cpu, pid_t thread)
{
    static const int none = -1;
    if (cpu > UINT16_MAX)
        return;
    while (watch->fds->len <= cpu)
        g_array_append_val(watch->fds, none);
    int *fd = &g_array_index(watch->fds, int, cpu);
    if (*fd < 0)
        *fd = thread_times_open(watch->guest->pid, thread);
}

static void ask_qmp(ThreadWatch *watch)
{
    g_autoptr(json_object) cpus = qmp_execute(watch->guest->qmp, "query-cpus-fast", NULL, NULL);
    size_t count = json_object_is_type(cpus, json_type_array) ? json_object_array_length(cpus) : 0;
    for (size_t i = 0; i < count; i++) {
        json_object *cpu = json_object_array_get_idx(cpus, i);
        add_thread(watch, json_object_get_int(qmp_member(cpu, "cpu-index", json_type_int)),
                   json_object_get_int(qmp_member(cpu, "thread-id", json_type_int)));
    }
}

// Its monitor prints a line such as "* CPU #0: thread_id=123" for each vCPU.
static void ask_gdbstub(ThreadWatch *watch)
{
    g_autofree char *text = gdb_monitor(watch->guest->gdb, "info cpus", NULL);
    gdb_release(watch->guest->gdb, &(int64_t){0}, NULL);
    for (char *rest = text; rest && (rest = strstr(rest, "CPU #"));) {
        uint32_t cpu = strtoul(rest + strlen("CPU #"), &rest, 10);
        if (g_str_has_prefix(rest, ": thread_id="))
            add_thread(watch, cpu, (pid_t)strtol(rest + strlen(": thread_id="), NULL, 10));
    }
}

ThreadWatch *thread_watch_new(Guest *guest)
{
    ThreadWatch *watch = g_new(ThreadWatch, 1);
    *watch = (ThreadWatch){guest, g_array_new(false, false, sizeof(int))};
    if (guest->pid && guest->qmp)
        ask_qmp(watch);
    else if (guest->pid && guest->gdb)
        ask_gdbstub(watch);
    if (watch->fds->len == 0 || g_array_index(watch->fds, int, 0) < 0)
        g_clear_pointer(&watch, thread_watch_free);
    return watch;
}

void thread_watch_free(ThreadWatch *watch)
{
    for (guint cpu = 0; cpu < watch->fds->len; cpu++) {
        if (g_array_index(watch->fds, int, cpu) >= 0)
            close(g_array_index(watch->fds, int, cpu));
    }
    g_array_unref(watch->fds);
    g_free(watch);
}

void thread_watch_read(ThreadWatch *watch, Collector *collector, int64_t period_ns)
{
    if (clock_now_ns() - watch->read_ns < READ_EVERY_NS)
        return;
    watch->read_ns = clock_now_ns();
    uint32_t cpu_limit = collector_cpu_limit(collector);
    if (cpu_limit > watch->fds->len && watch->guest->qmp) {
        ask_qmp(watch);
        // So that a vCPU which QEMU does not list is asked for only once.
        add_thread(watch, cpu_limit - 1, 0);
    }
    for (guint cpu = 0; cpu < watch->fds->len; cpu++) {
        ThreadTimes times = thread_times_read(g_array_index(watch->fds, int, cpu));
        collector_note_thread(collector, cpu, &times, period_ns);
    }
}
