#include "qemu/launch/plugin_probe.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/option_list.h"
#include "host/memory_file.h"
#include "host/process.h"
#include "qemu/cli/command_line.h"

#define PROBE_TIMEOUT_MS 10000
#define PROBE_ANSWER "qprof plugin API "
#define PRELOAD_VARIABLE "LD_PRELOAD"

// The accelerator that QEMU will take, or NULL for TCG. The caller frees it.
static char *find_accelerator(char **arguments)
{
    g_auto(GStrv) names = command_line_accelerators(arguments);
    for (char **name = names; *name && !g_str_equal(*name, "tcg"); name++) {
        bool has_fallback = name[1] != NULL;
        bool available = g_str_equal(*name, "kvm") && access("/dev/kvm", R_OK | W_OK) == 0;
        if (!has_fallback || available)
            return g_ascii_strup(*name, -1);
    }
    return NULL;
}

// Both of the probe's streams go to `output`.
static char *run_probe(const char **arguments, char **environment, const char *answer, int output)
{
    GPid pid = 0;
    g_autoptr(GError) failure = NULL;
    if (!g_spawn_async_with_fds(NULL, (char **)arguments, environment,
                                G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid,
                                -1, output, output, &failure))
        return g_strdup(failure->message);

    bool ended = process_await_end(process_identify(pid), PROBE_TIMEOUT_MS);
    if (!ended)
        kill(pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (!ended)
        return g_strdup("this QEMU did not finish a trial run of the plugin");

    char said[1024] = "";
    if (pread(output, said, sizeof said - 1, 0) > 0 && status == 0 && strstr(said, answer) &&
        !strstr(said, PRELOAD_VARIABLE))
        return NULL;
    g_strdelimit(g_strstrip(said), "\n", ' ');
    return g_strdup_printf("this QEMU does not load the plugin (%s)",
                           *said ? said : "it gave no reason");
}

static char *probe(const char **arguments, char **environment, const char *answer)
{
    int output = memory_file_create("qprof-probe");
    if (output < 0)
        return g_strdup_printf("the plugin could not be tried: %s", g_strerror(errno));
    char *obstacle = run_probe(arguments, environment, answer, output);
    close(output);
    return obstacle;
}

static char *add_flag(const char *qemu, const char *plugin_path, GStrvBuilder *flags)
{
    g_autofree char *escaped = option_list_escape(plugin_path);
    g_autofree char *plugin = g_strconcat(escaped, ",probe=on", NULL);
    const char *arguments[] = {qemu,   "-machine", "none", "-accel",  "tcg",  "-nodefaults", "-nic",
                               "none", "-display", "none", "-plugin", plugin, NULL};
    char *obstacle = probe(arguments, NULL, PROBE_ANSWER);
    if (!obstacle)
        g_strv_builder_add_many(flags, "-plugin", escaped, NULL);
    return obstacle;
}

// Under KVM the plugin needs nothing of QEMU's plugin API, which many builds lack.
static char *preload(const char *qemu, const char *plugin_path)
{
    if (strpbrk(plugin_path, " :"))
        return g_strdup_printf(PRELOAD_VARIABLE " cannot name %s; move qprof to a path without "
                                                "spaces or colons",
                               plugin_path);
    g_autofree char *list = g_strjoin(":", plugin_path, g_getenv(PRELOAD_VARIABLE), NULL);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), PRELOAD_VARIABLE, list, true);
    char *obstacle = probe((const char *[]){qemu, "-version", NULL}, environment, "QEMU");
    if (!obstacle)
        g_setenv(PRELOAD_VARIABLE, list, true);
    return obstacle;
}

char *plugin_probe_and_add(char **qemu_arguments, const char *plugin_path, GStrvBuilder *flags)
{
    g_autofree char *accelerator = find_accelerator(qemu_arguments);
    if (!accelerator)
        return add_flag(qemu_arguments[0], plugin_path, flags);
    if (g_str_equal(accelerator, "KVM"))
        return preload(qemu_arguments[0], plugin_path);
    return g_strdup_printf("the guest runs under %s, and plugins need -accel tcg", accelerator);
}
