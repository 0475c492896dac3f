#include "qemu/launch/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "host/self.h"
#include "qemu/cli/command_line.h"
#include "qemu/launch/plugin_probe.h"

#define OFFER_FILE "offer" // holds the plugin's path, if there is one
#define PID_FILE "pid"     // qprof's
#define ANSWER_FILE "answer"
#define CONFIG_FILE "qmp.cfg"
#define ANSWER_GROUP "qemu"

#define CHARDEV_CONFIG          \
    "[chardev \"qprof-qmp\"]\n" \
    "backend = \"socket\"\n"    \
    "path = \"%s\"\n"           \
    "server = \"on\"\n"         \
    "wait = \"off\"\n"
// Every other way to add a monitor takes away QEMU's default one, and with it the Ctrl-A keys of
// -nographic. So this one is used for as long as QEMU has it; 11.1 deprecates it for the second.
#define MON_CONFIG "[mon \"qprof-qmp\"]\nchardev = \"qprof-qmp\"\nmode = \"control\"\n"
#define OBJECT_CONFIG \
    "[object \"qprof-qmp\"]\nqom-type = \"monitor-qmp\"\nchardev = \"qprof-qmp\"\n"

void handover_clear(Handover *handover)
{
    g_free(handover->plugin_absent);
    *handover = (Handover){0};
}

char *handover_socket(const char *folder)
{
    return g_build_filename(folder, "qmp.sock", NULL);
}

static bool write_file(const char *folder, const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GError) failure = NULL;
    // Written aside and renamed, but not synced.
    return g_file_set_contents_full(
               path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
               0600, &failure) ||
           error_set(error, ERROR_FAILED, "%s. Set TMPDIR to a folder with room", failure->message);
}

bool handover_offer(const char *folder, const char *plugin_path, GError **error)
{
    // A script may start QEMU from another folder.
    g_autofree char *plugin = plugin_path ? g_canonicalize_filename(plugin_path, NULL) : NULL;
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    return write_file(folder, PID_FILE, pid, error) &&
           write_file(folder, OFFER_FILE, plugin ? plugin : "", error);
}

void handover_withdraw(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, OFFER_FILE, NULL);
    unlink(path);
}

bool handover_read(const char *folder, Handover *handover)
{
    g_autofree char *path = g_build_filename(folder, ANSWER_FILE, NULL);
    g_autoptr(GKeyFile) answer = g_key_file_new();
    if (!g_key_file_load_from_file(answer, path, G_KEY_FILE_NONE, NULL))
        return false;
    handover_clear(handover);
    *handover = (Handover){
        .qemu = {g_key_file_get_integer(answer, ANSWER_GROUP, "pid", NULL),
                 g_key_file_get_uint64(answer, ANSWER_GROUP, "start-time", NULL)},
        .wants_to_wait = g_key_file_get_boolean(answer, ANSWER_GROUP, "wants-to-wait", NULL),
        .plugin_absent = g_key_file_get_string(answer, ANSWER_GROUP, "plugin-absent", NULL),
    };
    return true;
}

static bool write_answer(const char *folder, const Handover *handover, GError **error)
{
    g_autoptr(GKeyFile) answer = g_key_file_new();
    g_key_file_set_integer(answer, ANSWER_GROUP, "pid", handover->qemu.pid);
    g_key_file_set_uint64(answer, ANSWER_GROUP, "start-time", handover->qemu.start_time);
    g_key_file_set_boolean(answer, ANSWER_GROUP, "wants-to-wait", handover->wants_to_wait);
    if (handover->plugin_absent) {
        g_autofree char *valid = g_utf8_make_valid(handover->plugin_absent, -1);
        g_key_file_set_string(answer, ANSWER_GROUP, "plugin-absent", valid);
    }
    g_autofree char *text = g_key_file_to_data(answer, NULL, NULL);
    return write_file(folder, ANSWER_FILE, text, error);
}

// The offer's text, or NULL if it is withdrawn or another QEMU has it.
static char *read_open_offer(const char *folder)
{
    g_auto(Handover) earlier = {0};
    if (handover_read(folder, &earlier) && process_is_alive(earlier.qemu))
        return NULL;
    g_autofree char *path = g_build_filename(folder, OFFER_FILE, NULL);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

// A run script may already hold the flags of `qprof qemu-args`.
static bool loads_plugin(char **arguments, const char *plugin_path)
{
    g_autofree char *name = g_path_get_basename(plugin_path);
    g_auto(GStrv) plugins = command_line_values(arguments, "plugin");
    for (char **plugin = plugins; *plugin; plugin++) {
        if (strstr(*plugin, name))
            return true;
    }
    return false;
}

// Yama lets qprof trace a QEMU that it started. This extends that to qprof's children, since one of
// them holds the vCPUs for the direct sampler.
static void admit_children_of_qprof(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, PID_FILE, NULL);
    g_autofree char *pid = NULL;
    if (g_file_get_contents(path, &pid, NULL, NULL))
        self_allow_tracer((pid_t)g_ascii_strtoull(pid, NULL, 10));
}

static bool has_dropped_mon(char *qemu)
{
    g_autofree char *help = NULL;
    return g_spawn_sync(NULL, (char *[]){qemu, "-help", NULL}, NULL,
                        G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &help, NULL,
                        NULL, NULL) &&
           strstr(help, "\n-qmp ") && !strstr(help, "\n-mon ");
}

static bool write_config(const char *folder, char *qemu, GError **error)
{
    g_autofree char *socket = handover_socket(folder);
    g_autofree char *config = g_strdup_printf(CHARDEV_CONFIG "%s", socket,
                                              has_dropped_mon(qemu) ? OBJECT_CONFIG : MON_CONFIG);
    return write_file(folder, CONFIG_FILE, config, error);
}

static bool take_offer(const char *folder, char **arguments, GStrvBuilder *flags, GError **error)
{
    g_autofree char *plugin_path = read_open_offer(folder);
    if (!plugin_path)
        return true;
    if (!write_config(folder, arguments[0], error))
        return false;

    g_auto(Handover) handover = {.qemu = process_identify(getpid()),
                                 .wants_to_wait = command_line_has(arguments, "S")};
    g_autofree char *config = g_build_filename(folder, CONFIG_FILE, NULL);
    g_strv_builder_add_many(flags, "-readconfig", config, "-S", NULL);
    if (*plugin_path && !loads_plugin(arguments, plugin_path))
        handover.plugin_absent = plugin_probe_and_add(arguments, plugin_path, flags);

    // Ctrl-C reaches the whole process group, but the guest must last until the recording is
    // finished, or beyond. QEMU would override an ignored signal; it leaves a blocked one alone.
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, NULL);

    admit_children_of_qprof(folder);

    // This is how relative paths are found once -daemonize has left the folder.
    g_autofree char *here = g_get_current_dir();
    g_setenv("PWD", here, true);
    return write_answer(folder, &handover, error);
}

bool handover_exec(const char *folder, char **arguments, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, arguments[0]);

    // Of QEMUs that start at once, only one may take the offer.
    int lock =
        folder && !command_line_only_asks(arguments) ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    if (lock >= 0) {
        TEMP_FAILURE_RETRY(flock(lock, LOCK_EX));
        bool fine = take_offer(folder, arguments, builder, error);
        close(lock);
        if (!fine)
            return false;
    }

    g_strv_builder_addv(builder, (const char **)arguments + 1);
    g_auto(GStrv) all = g_strv_builder_end(builder);
    execvp(all[0], all);
    return error_set(error, ERROR_FAILED, "cannot run %s: %s", all[0], g_strerror(errno));
}
