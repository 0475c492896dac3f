#include "host/browser.h"

#include <string.h>
#include <sys/wait.h>

// A browser may run for hours, so only a failure within this time is seen.
#define BROWSER_POLLS 50
#define BROWSER_POLL_US 10000

// The address goes where the command has %s, or else last.
static char **browser_arguments(const char *command, const char *address, GError **error)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, error))
        return NULL;
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
    for (char **word = words; *word; word++) {
        g_autoptr(GString) argument = g_string_new(*word);
        g_string_replace(argument, "%s", address, 1);
        g_strv_builder_add(arguments, argument->str);
    }
    if (!strstr(command, "%s"))
        g_strv_builder_add(arguments, address);
    return g_strv_builder_end(arguments);
}

static bool start_browser(const char *command, const char *address, GError **error)
{
    g_auto(GStrv) arguments = browser_arguments(command, address, error);
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                        G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL;
    GPid pid = 0;
    if (!arguments || !g_spawn_async(NULL, arguments, NULL, flags, NULL, NULL, &pid, error))
        return false;
    for (int poll = 0; poll < BROWSER_POLLS; poll++) {
        int status = 0;
        if (waitpid(pid, &status, WNOHANG) == pid)
            return status == 0 || error_set(error, ERROR_FAILED, "%s failed", arguments[0]);
        g_usleep(BROWSER_POLL_US);
    }
    return true;
}

bool browser_open(const char *path, GError **error)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *address = g_filename_to_uri(absolute, NULL, error);
    if (!address)
        return false;
    const char *choice = g_getenv("BROWSER");
    g_auto(GStrv) commands = g_strsplit(choice && *choice ? choice : "xdg-open", ":", 0);
    g_autoptr(GError) cause = NULL;
    for (char **command = commands; *command; command++) {
        g_clear_error(&cause);
        if (start_browser(*command, address, &cause))
            return true;
    }
    return error_set(error, ERROR_FAILED, "cannot start a browser: %s; set BROWSER, or open %s",
                     cause ? cause->message : "there is none", address);
}
