#include "host/process.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

#define END_CHECK_MS 2
#define MAX_FREEZE_ROUNDS 20 // another user's process cannot be stopped, and may fork for ever

// Fields of /proc/PID/stat, counted from the one after the name.
enum {
    STAT_STATE = 0,
    STAT_PARENT = 1,
    STAT_THREADS = 17,
    STAT_START_TIME = 19,
};

typedef struct {
    Process process;
    pid_t parent;
    bool alive;
    bool suspended;
} Status;

static char *proc_path(pid_t pid, const char *name)
{
    return g_strdup_printf("/proc/%d/%s", pid, name);
}

// All zero if there is no such process.
static Status read_status(pid_t pid)
{
    g_autofree char *path = proc_path(pid, "stat");
    g_autofree char *text = NULL;
    if (pid <= 0 || !g_file_get_contents(path, &text, NULL, NULL))
        return (Status){0};
    const char *name_end = g_strrstr(text, ") ");
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end + 2 : "", " ", STAT_START_TIME + 2);
    if (g_strv_length(fields) <= STAT_START_TIME)
        return (Status){0};
    char state = fields[STAT_STATE][0];
    return (Status){
        .process = {pid, g_ascii_strtoull(fields[STAT_START_TIME], NULL, 10)},
        .parent = (pid_t)g_ascii_strtoll(fields[STAT_PARENT], NULL, 10),
        // The first thread shows as a zombie while the others still hold the process's files.
        .alive =
            (state != 'Z' && state != 'X') || g_ascii_strtoll(fields[STAT_THREADS], NULL, 10) > 1,
        .suspended = state == 'T',
    };
}

static Status current_status(Process process)
{
    Status status = read_status(process.pid);
    return status.process.start_time == process.start_time ? status : (Status){0};
}

Process process_identify(pid_t pid)
{
    return read_status(pid).process;
}

bool process_is_alive(Process process)
{
    return current_status(process).alive;
}

bool process_is_suspended(Process process)
{
    return current_status(process).suspended;
}

void process_signal(Process process, int signal_number)
{
    if (process_is_alive(process))
        kill(process.pid, signal_number);
}

bool process_await_end(Process process, int timeout_ms)
{
    for (int waited_ms = 0; process_is_alive(process); waited_ms += END_CHECK_MS) {
        if (waited_ms >= timeout_ms)
            return false;
        g_usleep(END_CHECK_MS * G_TIME_SPAN_MILLISECOND);
    }
    return true;
}

static GArray *read_all_statuses(void)
{
    GArray *statuses = g_array_new(false, false, sizeof(Status));
    g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
    const char *name;
    while (folder && (name = g_dir_read_name(folder))) {
        Status status = read_status((pid_t)g_ascii_strtoll(name, NULL, 10));
        if (status.alive)
            g_array_append_val(statuses, status);
    }
    return statuses;
}

GArray *process_list(void)
{
    g_autoptr(GArray) statuses = read_all_statuses();
    GArray *processes = g_array_new(false, false, sizeof(Process));
    for (guint i = 0; i < statuses->len; i++)
        g_array_append_val(processes, g_array_index(statuses, Status, i).process);
    return processes;
}

// Moves the descendants of all that are in `family` from `statuses` to its end.
static void gather_descendants(GArray *family, GArray *statuses)
{
    for (guint next = 0; next < family->len; next++) {
        pid_t parent = g_array_index(family, Process, next).pid;
        for (guint i = 0; parent > 0 && i < statuses->len; i++) {
            Status *status = &g_array_index(statuses, Status, i);
            if (status->parent == parent) {
                g_array_append_val(family, status->process);
                status->parent = 0;
            }
        }
    }
}

GArray *process_descendants(pid_t ancestor)
{
    g_autoptr(GArray) statuses = read_all_statuses();
    GArray *family = g_array_new(false, false, sizeof(Process));
    g_array_append_vals(family, &(Process){ancestor}, 1);
    gather_descendants(family, statuses);
    return g_array_remove_index(family, 0);
}

static bool holds(const GArray *processes, pid_t pid)
{
    for (guint i = 0; i < processes->len; i++) {
        if (g_array_index(processes, Process, i).pid == pid)
            return true;
    }
    return false;
}

void process_freeze_families(GArray *processes)
{
    guint frozen = 0;
    for (int round = 0; frozen < processes->len && round < MAX_FREEZE_ROUNDS; round++) {
        while (frozen < processes->len)
            process_signal(g_array_index(processes, Process, frozen++), SIGSTOP);
        g_autoptr(GArray) statuses = read_all_statuses();
        for (guint i = 0; i < statuses->len; i++) {
            Status *status = &g_array_index(statuses, Status, i);
            status->parent = holds(processes, status->process.pid) ? 0 : status->parent;
        }
        gather_descendants(processes, statuses);
    }
}

bool process_is_mine(pid_t pid)
{
    g_autofree char *path = proc_path(pid, "");
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

bool process_has_thread(pid_t pid, pid_t thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d", pid, thread);
    return access(path, F_OK) == 0;
}

// From the utime and stime of the thread's stat file.
uint64_t process_thread_cpu_ns(pid_t pid, pid_t thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/stat", pid, thread);
    g_autofree char *text = NULL;
    const char *rest = g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(rest ? rest : "", " ", -1);
    if (g_strv_length(fields) < 14)
        return 0;
    uint64_t ticks =
        g_ascii_strtoull(fields[12], NULL, 10) + g_ascii_strtoull(fields[13], NULL, 10);
    return ticks * NS_PER_SECOND / sysconf(_SC_CLK_TCK);
}

static char **read_strings(pid_t pid, const char *name)
{
    g_autofree char *path = proc_path(pid, name);
    g_autofree char *bytes = NULL;
    gsize size = 0;
    if (!g_file_get_contents(path, &bytes, &size, NULL) || size == 0)
        return NULL;
    g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
    for (gsize at = 0; at < size; at += strlen(bytes + at) + 1)
        g_strv_builder_add(strings, bytes + at);
    return g_strv_builder_end(strings);
}

char **process_arguments(pid_t pid)
{
    return read_strings(pid, "cmdline");
}

char *process_executable(pid_t pid)
{
    g_autofree char *path = proc_path(pid, "exe");
    return g_file_read_link(path, NULL);
}

char **process_open_files(pid_t pid)
{
    g_autofree char *path = proc_path(pid, "fd");
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *link = g_build_filename(path, name, NULL);
        g_autofree char *file = g_file_read_link(link, NULL);
        if (file)
            g_strv_builder_add(files, file);
    }
    return g_strv_builder_end(files);
}

char *process_resolve_path(pid_t pid, const char *path)
{
    if (g_path_is_absolute(path))
        return g_strdup(path);
    g_autofree char *link = proc_path(pid, "cwd");
    g_autofree char *folder = g_file_read_link(link, NULL);
    // -daemonize moves to the root after start-up; the environment remembers from where.
    if (g_strcmp0(folder, "/") == 0) {
        g_auto(GStrv) environment = read_strings(pid, "environ");
        const char *first_folder = g_environ_getenv(environment, "PWD");
        g_autofree char *moved = g_build_filename(first_folder ? first_folder : "/", path, NULL);
        if (g_file_test(moved, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&moved);
    }
    return g_build_filename(folder ? folder : link, path, NULL);
}

static bool shares_namespace(pid_t pid, const char *kind)
{
    g_autofree char *their_link = g_strdup_printf("/proc/%d/ns/%s", pid, kind);
    g_autofree char *our_link = g_strdup_printf("/proc/self/ns/%s", kind);
    g_autofree char *theirs = g_file_read_link(their_link, NULL);
    g_autofree char *ours = g_file_read_link(our_link, NULL);
    return theirs && g_strcmp0(theirs, ours) == 0;
}

bool process_shares_network(pid_t pid)
{
    return shares_namespace(pid, "net");
}

char *process_reach_path(pid_t pid, const char *path)
{
    if (path[0] != '/')
        return g_strdup_printf("/proc/%d/cwd/%s", pid, path);
    return shares_namespace(pid, "mnt") ? g_strdup(path)
                                        : g_strdup_printf("/proc/%d/root%s", pid, path);
}
