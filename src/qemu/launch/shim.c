#include "qemu/launch/shim.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/file_walk.h"
#include "host/self.h"
#include "qemu/cli/command_line.h"
#include "qemu/launch/handover.h"

#define FOLDER_VARIABLE "QPROF_SHIM_FOLDER"

static const char *search_path(void)
{
    const char *path = g_getenv("PATH");
    return path ? path : "/usr/local/bin:/usr/bin:/bin";
}

bool shim_is_invoked(const char *argv0)
{
    return argv0 && command_line_names_qemu(argv0);
}

// The real QEMU may be a wrapper that searches PATH in its turn.
static void take_shims_off_path(const char *name)
{
    g_auto(GStrv) folders = g_strsplit(search_path(), ":", 0);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *program = g_build_filename(*folder, name, NULL);
        if (!file_is_same(SELF_PROGRAM, program))
            g_strv_builder_add(builder, *folder);
    }
    g_auto(GStrv) kept = g_strv_builder_end(builder);
    g_autofree char *path = g_strjoinv(":", kept);
    g_setenv("PATH", path, true);
}

bool shim_main(char **argv, GError **error)
{
    g_autofree char *name = g_path_get_basename(argv[0]);
    g_autofree char *folder = g_strdup(g_getenv(FOLDER_VARIABLE));
    g_unsetenv(FOLDER_VARIABLE);
    take_shims_off_path(name);

    char *program = g_find_program_in_path(name);
    if (!program)
        return error_set(error, ERROR_FAILED, "the real %s is not on PATH", name);
    g_auto(GStrv) arguments = g_strdupv(argv);
    g_free(arguments[0]);
    arguments[0] = program;
    return handover_exec(folder, arguments, error);
}

// Only a QEMU that exists gets a link, since scripts look for the ones that are installed.
static bool link_qemus_of(const char *folder, const char *own_program, const char *links)
{
    g_autoptr(GDir) entries = g_dir_open(*folder ? folder : ".", 0, NULL);
    const char *name;
    while (entries && (name = g_dir_read_name(entries))) {
        if (!command_line_names_qemu(name))
            continue;
        g_autofree char *link = g_build_filename(links, name, NULL);
        if (symlink(own_program, link) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

char **shim_install(const char *folder, GError **error)
{
    g_autofree char *links = g_build_filename(folder, "bin", NULL);
    g_autofree char *own_program = g_file_read_link(SELF_PROGRAM, NULL);
    g_auto(GStrv) folders = g_strsplit(search_path(), ":", 0);
    bool made = own_program && mkdir(links, 0700) == 0;
    for (char **each = folders; made && *each; each++)
        made = link_qemus_of(*each, own_program, links);
    if (!made) {
        error_set(error, ERROR_FAILED, "cannot make stand-ins for QEMU in %s: %s", links,
                  g_strerror(errno));
        return NULL;
    }
    g_autofree char *path = g_strjoin(":", links, search_path(), NULL);
    char **environment = g_environ_setenv(g_get_environ(), "PATH", path, true);
    return g_environ_setenv(environment, FOLDER_VARIABLE, folder, true);
}
