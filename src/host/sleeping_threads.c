#include "host/sleeping_threads.h"

#include <string.h>

#define SLEEPING "\nState:\tS"
#define SLEEP_COUNT "\nvoluntary_ctxt_switches:"

struct SleepingThreads {
    pid_t pid;
    GArray *threads; // of NotedSleep
};

typedef struct {
    pid_t thread;
    guint64 sleep;
} NotedSleep;

// Which of its sleeps the thread is in, counted from 1; or 0.
static guint64 current_sleep(pid_t pid, pid_t thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/status", pid, thread);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !strstr(text, SLEEPING))
        return 0;
    const char *count = strstr(text, SLEEP_COUNT);
    return count ? g_ascii_strtoull(count + strlen(SLEEP_COUNT), NULL, 10) : 0;
}

SleepingThreads *sleeping_threads_note(pid_t pid)
{
    SleepingThreads *sleeping_threads = g_new(SleepingThreads, 1);
    *sleeping_threads = (SleepingThreads){pid, g_array_new(false, false, sizeof(NotedSleep))};
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t thread = (pid_t)g_ascii_strtoll(name, NULL, 10);
        NotedSleep noted = {thread, current_sleep(pid, thread)};
        if (noted.sleep)
            g_array_append_val(sleeping_threads->threads, noted);
    }
    return sleeping_threads;
}

void sleeping_threads_free(SleepingThreads *sleeping_threads)
{
    g_array_unref(sleeping_threads->threads);
    g_free(sleeping_threads);
}

bool sleeping_threads_slept_through(const SleepingThreads *sleeping_threads, pid_t thread)
{
    for (guint i = 0; i < sleeping_threads->threads->len; i++) {
        const NotedSleep *noted = &g_array_index(sleeping_threads->threads, NotedSleep, i);
        if (noted->thread == thread)
            return noted->sleep == current_sleep(sleeping_threads->pid, thread);
    }
    return false;
}
