#include <string.h>

#include "cmd/commands.h"
#include "sampler/plugin/plugin_link.h"

// Commas are doubled for QEMU; quotes are added only where a shell needs them, so that the usual
// output also works in $(...).
static void print_flag(const char *flag, const char *prefix, const char *path, const char *suffix)
{
    g_autoptr(GString) value = g_string_new(path);
    g_string_replace(value, ",", ",,", 0);
    g_string_prepend(value, prefix);
    g_string_append(value, suffix);
    bool plain =
        value->len == strspn(value->str, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/.,:=_+-@");
    g_autofree char *quoted = g_shell_quote(value->str);
    printf("%s %s", flag, plain ? value->str : quoted);
}

static int run_qemu_args(int argc, char **argv)
{
    g_autofree char *socket = NULL;
    gboolean no_plugin = false;
    const GOptionEntry entries[] = {
        {"qmp", 0, 0, G_OPTION_ARG_FILENAME, &socket,
         "Where QEMU makes the socket (default: qprof.sock, where it starts)", "PATH"},
        {"no-plugin", 0, 0, G_OPTION_ARG_NONE, &no_plugin,
         "For KVM, or a QEMU that was built without plugins", NULL},
        {NULL},
    };
    GOptionGroup *group = g_option_group_new("qemu-args", "Options:", "", NULL, NULL);
    g_option_group_add_entries(group, entries);
    g_autoptr(GError) error = NULL;
    if (!command_parse(&command_qemu_args, "",
                       "qemu-system-x86_64 -kernel Kernel $(qprof qemu-args)",
                       (GOptionGroup *[]){group, NULL}, &argc, &argv, &error))
        return command_fail(error);
    if (argc > 1) {
        error_set(&error, ERROR_USAGE, "unexpected '%s'; see `qprof qemu-args --help`", argv[1]);
        return command_fail(error);
    }
    g_autofree char *plugin = no_plugin ? NULL : plugin_link_path(&error);
    if (error)
        return command_fail(error);
    print_flag("-qmp", "unix:", socket ? socket : "qprof.sock", ",server=on,wait=off");
    if (plugin)
        print_flag(" -plugin", "file=", plugin, "");
    putchar('\n');
    return EXIT_DONE;
}

const Command command_qemu_args = {"qemu-args", "Print the flags to add to a run script",
                                   run_qemu_args};
