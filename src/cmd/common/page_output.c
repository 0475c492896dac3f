#include "cmd/common/page_output.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "cmd/common/command.h"
#include "cmd/common/result_file.h"
#include "recording/format.h"

#define DEFAULT_PATH "qprof.html"
// A browser may run for hours, so only a failure within this time is seen.
#define BROWSER_POLLS 50
#define BROWSER_POLL_US 10000

const Option page_output_options[] = {
    {"output", 'o', OPTION_FIELD(PageOutput, path), "FILE",
     "Where to write the page (default: " DEFAULT_PATH "); - for standard output", PATH_OF_FILE},
    {"open", 0, OPTION_FIELD(PageOutput, open), NULL, "Open the page with $BROWSER or xdg-open"},
    {NULL},
};

static const char *output_path(const PageOutput *output)
{
    return output->path ? output->path : DEFAULT_PATH;
}

static bool is_recording(const char *path)
{
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    char magic[FORMAT_MAGIC_BYTES];
    bool matches =
        fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, FORMAT_MAGIC, sizeof magic) == 0;
    fclose(file);
    return matches;
}

bool page_output_check(const PageOutput *output, GError **error)
{
    const char *path = output_path(output);
    if (g_str_equal(path, "-"))
        return !output->open ||
               error_set(error, ERROR_USAGE, "--open needs a file; leave out `-o -`");
    return !is_recording(path) ||
           error_set(error, ERROR_USAGE,
                     "%s is a recording, which the page would replace; choose another file with -o",
                     path);
}

static bool write_file(const char *path, const GString *page, GError **error)
{
    ResultFile file;
    if (!result_file_open(&file, path, error))
        return false;
    fwrite(page->str, 1, page->len, file.stream);
    return result_file_close(&file, error);
}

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

// $BROWSER is a list of commands to try, parted by colons.
static bool open_page(const char *path, GError **error)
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

bool page_output_write(const PageOutput *output, const GString *page, GError **error)
{
    const char *path = output_path(output);
    if (g_str_equal(path, "-")) {
        fwrite(page->str, 1, page->len, stdout);
        return true;
    }
    if (!write_file(path, page, error))
        return false;
    command_note("wrote %s (%.1f MB)", path, (double)page->len / 1e6);
    return !output->open || open_page(path, error);
}
