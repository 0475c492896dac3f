#include "host/sleeping_threads.h"

#include <string.h>

#define SLEEPING "\nState:\tS"
#define SLEEP_COUNT "\nvoluntary_ctxt_switches:"

// Which of its sleeps the thread is in, counted from 1; or 0.
static gsize current_sleep(pid_t pid, pid_t thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/status", pid, thread);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !strstr(text, SLEEPING))
        return 0;
    const char *count = strstr(text, SLEEP_COUNT);
    return count ? g_ascii_strtoull(count + strlen(SLEEP_COUNT), NULL, 10) : 0;
}

GHashTable *sleeping_threads_note(pid_t pid)
{
    GHashTable *noted = g_hash_table_new(NULL, NULL);
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t thread = (pid_t)g_ascii_strtoll(name, NULL, 10);
        g_hash_table_insert(noted, GINT_TO_POINTER(thread),
                            GSIZE_TO_POINTER(current_sleep(pid, thread)));
    }
    return noted;
}

bool sleeping_threads_slept_through(GHashTable *noted, pid_t pid, pid_t thread)
{
    gsize sleep = GPOINTER_TO_SIZE(g_hash_table_lookup(noted, GINT_TO_POINTER(thread)));
    return sleep && sleep == current_sleep(pid, thread);
}
