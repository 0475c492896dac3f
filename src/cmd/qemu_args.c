#include <string.h>

#include "base/text.h"
#include "cmd/commands.h"
#include "sampler/plugin/plugin_link.h"

typedef struct {
    char *socket;
    gboolean no_plugin;
    gboolean environment;
} QemuArgsFlags;

static const Option qemu_args_options[] = {
    {"qmp", 0, OPTION_FIELD(QemuArgsFlags, socket), "PATH",
     "Where QEMU makes the socket (default: qprof.sock, where it starts)", PATH_OF_FILE},
    {"no-plugin", 0, OPTION_FIELD(QemuArgsFlags, no_plugin), NULL,
     "For a QEMU that was built without plugins"},
    {"env", 0, OPTION_FIELD(QemuArgsFlags, environment), NULL,
     "Print the variable that loads the plugin into such a QEMU under KVM"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Options", qemu_args_options},
    {NULL},
};

// Quotes are added only where a shell needs them, so that the usual output also works in $(...).
static void print_word(const char *before, const char *word)
{
    g_autofree char *quoted = text_shell_word(word);
    printf("%s%s", before, quoted);
}

static bool print_environment(GError **error)
{
    g_autofree char *plugin = plugin_link_path(error);
    if (!plugin)
        return false;
    if (strpbrk(plugin, " :"))
        return error_set(error, ERROR_FAILED,
                         "LD_PRELOAD cannot name %s; move qprof to a path without spaces or colons",
                         plugin);
    print_word("LD_PRELOAD=", plugin);
    putchar('\n');
    return true;
}

// Commas are doubled for QEMU.
static void print_flag(const char *flag, const char *prefix, const char *path, const char *suffix)
{
    g_autoptr(GString) value = g_string_new(path);
    g_string_replace(value, ",", ",,", 0);
    g_string_prepend(value, prefix);
    g_string_append(value, suffix);
    print_word(flag, value->str);
}

static bool run_qemu_args(Invocation *call, GError **error)
{
    const QemuArgsFlags *flags = call->flags;
    if (call->argc > 1)
        return error_set(error, ERROR_USAGE, "unexpected '%s'; see `qprof qemu-args --help`",
                         call->argv[1]);
    if (flags->environment)
        return print_environment(error);
    g_autofree char *plugin = flags->no_plugin ? NULL : plugin_link_path(error);
    if (!flags->no_plugin && !plugin)
        return false;
    print_flag("-qmp ", "unix:", flags->socket ? flags->socket : "qprof.sock",
               ",server=on,wait=off");
    if (plugin)
        print_flag(" -plugin ", "file=", plugin, "");
    putchar('\n');
    return true;
}

const Command command_qemu_args = {
    .name = "qemu-args",
    .summary = "Print the flags to add to a run script",
    .example = "qemu-system-x86_64 -kernel Kernel $(qprof qemu-args)",
    .groups = groups,
    .flags_size = sizeof(QemuArgsFlags),
    .run = run_qemu_args,
};
