#include "qemu/cli/command_line.h"

#include <glib.h>

#include "base/option_list.h"

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool command_line_names_qemu(const char *program)
{
    const char *name = base_name(program);
    // Nix hides the real program as .NAME-wrapped.
    name += name[0] == '.';
    return g_str_has_prefix(name, "qemu-system-") || g_str_equal(name, "qemu-kvm") ||
           g_str_equal(name, "kvm");
}

bool command_line_names_user_mode(const char *program)
{
    return g_regex_match_simple(
        "^qemu-(aarch64|alpha|arm|cris|hexagon|hppa|i386|loongarch|m68k|microblaze|mips|nios2|or1k|"
        "ppc|riscv|s390x|sh4|sparc|x86_64|xtensa)[0-9a-z_]*(-static)?$",
        base_name(program), 0, 0);
}

char **command_line_find_qemu(char **arguments)
{
    if (!arguments || !arguments[0])
        return NULL;
    const char *name = base_name(arguments[0]);
    if (!g_str_has_prefix(name, "ld-") && !g_str_has_prefix(name, "ld.so"))
        return command_line_names_qemu(name) ? arguments : NULL;
    for (char **at = arguments + 1; *at; at++) {
        if (command_line_names_qemu(*at))
            return at;
    }
    return NULL;
}

// QEMU takes one dash or two.
static const char *option_name(const char *argument)
{
    if (argument[0] != '-')
        return "";
    return argument + (argument[1] == '-' ? 2 : 1);
}

// Free text can look like an option, as in -append -s.
static bool takes_free_text(const char *option)
{
    return g_str_equal(option, "append") || g_str_equal(option, "name");
}

static char **next_use(char **from, const char *option)
{
    for (char **at = from; *at; at++) {
        const char *name = option_name(*at);
        if (g_str_equal(name, option))
            return at;
        at += takes_free_text(name) && at[1];
    }
    return NULL;
}

bool command_line_has(char **arguments, const char *option)
{
    return next_use(arguments + 1, option) != NULL;
}

static void add_values(GStrvBuilder *values, char **arguments, const char *option)
{
    for (char **at = next_use(arguments + 1, option); at && at[1]; at = next_use(at + 2, option))
        g_strv_builder_add(values, at[1]);
}

char **command_line_values(char **arguments, const char *option)
{
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    add_values(values, arguments, option);
    return g_strv_builder_end(values);
}

static bool has_value(const char *list, const char *key, const char *wanted)
{
    g_autofree char *value = option_list_get(list, key);
    return g_strcmp0(value, wanted) == 0;
}

static void add_if_listening(GStrvBuilder *sockets, const char *device)
{
    bool is_socket = g_str_has_prefix(device, "unix:") || g_str_has_prefix(device, "tcp:") ||
                     g_str_has_prefix(device, "socket,");
    if (is_socket && option_list_is_on(device, "server", false))
        g_strv_builder_add(sockets, device);
}

static void add_chardev(GStrvBuilder *sockets, char **arguments, const char *id)
{
    g_auto(GStrv) chardevs = command_line_values(arguments, "chardev");
    for (char **chardev = chardevs; id && *chardev; chardev++) {
        if (!has_value(*chardev, "id", id))
            continue;
        bool spelt_out = has_value(*chardev, "backend", "socket");
        g_autofree char *device = g_strconcat(spelt_out ? "socket," : "", *chardev, NULL);
        add_if_listening(sockets, device);
    }
}

static void add_devices(GStrvBuilder *sockets, char **arguments, const char *option)
{
    g_auto(GStrv) devices = command_line_values(arguments, option);
    for (char **device = devices; *device; device++) {
        if (g_str_has_prefix(*device, "chardev:"))
            add_chardev(sockets, arguments, *device + strlen("chardev:"));
        else if (g_str_equal(option, "gdb") && g_str_has_prefix(*device, "tcp:"))
            g_strv_builder_add(sockets, *device); // QEMU adds server=on to these itself
        else
            add_if_listening(sockets, *device);
    }
}

static void add_monitors(GStrvBuilder *sockets, char **arguments, Service service)
{
    g_auto(GStrv) monitors = command_line_values(arguments, "mon");
    for (char **monitor = monitors; *monitor; monitor++) {
        if (has_value(*monitor, "mode", "control") != (service == SERVICE_QMP))
            continue;
        g_auto(GStrv) items = option_list_split(*monitor);
        g_autofree char *id = option_list_get(*monitor, "chardev");
        add_chardev(sockets, arguments, id ? id : items[0]);
    }

    // QEMU 11.1 also makes monitors as objects.
    g_auto(GStrv) objects = command_line_values(arguments, "object");
    for (char **object = objects; *object; object++) {
        g_autofree char *id = option_list_get(*object, "chardev");
        if (g_str_has_prefix(*object, service == SERVICE_QMP ? "monitor-qmp," : "monitor-hmp,"))
            add_chardev(sockets, arguments, id);
    }
}

char **command_line_sockets(char **arguments, Service service)
{
    g_autoptr(GStrvBuilder) sockets = g_strv_builder_new();
    switch (service) {
    case SERVICE_QMP:
        add_devices(sockets, arguments, "qmp");
        add_monitors(sockets, arguments, service);
        add_devices(sockets, arguments, "qmp-pretty");
        break;
    case SERVICE_HMP:
        add_devices(sockets, arguments, "monitor");
        add_monitors(sockets, arguments, service);
        break;
    case SERVICE_GDB:
        add_devices(sockets, arguments, "gdb");
        if (command_line_has(arguments, "s"))
            g_strv_builder_add(sockets, "tcp::1234");
        break;
    case SERVICE_SERIAL:
        add_devices(sockets, arguments, "serial");
        break;
    }
    return g_strv_builder_end(sockets);
}

static bool asks_for_help(const char *list)
{
    g_auto(GStrv) items = option_list_split(list);
    for (char **item = items; *item; item++) {
        if (g_str_equal(*item, "help") || g_str_equal(*item, "?") ||
            g_str_has_suffix(*item, "=help") || g_str_has_suffix(*item, "=?") ||
            g_str_has_prefix(*item, "dumpdtb="))
            return true;
    }
    return false;
}

static char **machine_options(char **arguments)
{
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    add_values(values, arguments, "machine");
    add_values(values, arguments, "M");
    return g_strv_builder_end(values);
}

char *command_line_machine_property(char **arguments, const char *name)
{
    // QEMU takes underscores for the dashes.
    g_autofree char *other_name = g_strdelimit(g_strdup(name), "-", '_');
    g_auto(GStrv) machines = machine_options(arguments);
    char *value = NULL;
    for (guint i = g_strv_length(machines); !value && i-- > 0;) {
        value = option_list_get(machines[i], name);
        if (!value)
            value = option_list_get(machines[i], other_name);
    }
    return value;
}

bool command_line_only_asks(char **arguments)
{
    static const char *const questions[] = {"version", "h", "help", "dump-vmstate", NULL};
    for (char **at = arguments + 1; *at; at++) {
        const char *name = option_name(*at);
        if (takes_free_text(name) && at[1])
            at++;
        else if (g_strv_contains(questions, name) || (*name && at[1] && asks_for_help(at[1])))
            return true;
    }
    // Scripts start an empty machine to ask what QEMU supports.
    g_auto(GStrv) machines = machine_options(arguments);
    for (char **machine = machines; *machine; machine++) {
        bool empty = has_value(*machine, "none", "on") || has_value(*machine, "type", "none");
        if (empty && !command_line_has(arguments, "cpu"))
            return true;
    }
    return false;
}

char **command_line_accelerators(char **arguments)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_auto(GStrv) accelerators = command_line_values(arguments, "accel");
    for (char **list = accelerators; *list; list++) {
        g_auto(GStrv) items = option_list_split(*list);
        g_autofree char *name = option_list_get(*list, "accel");
        g_strv_builder_add(names, name ? name : items[0]);
    }
    g_auto(GStrv) machines = machine_options(arguments);
    for (char **list = machines; *list; list++) {
        g_autofree char *choices = option_list_get(*list, "accel");
        g_auto(GStrv) split = g_strsplit(choices ? choices : "", ":", 0);
        g_strv_builder_addv(names, (const char **)split);
    }
    if (command_line_has(arguments, "enable-kvm"))
        g_strv_builder_add(names, "kvm");
    // The programs that are named after KVM prefer it.
    if (g_str_has_suffix(arguments[0], "kvm"))
        g_strv_builder_add_many(names, "kvm", "tcg", NULL);
    return g_strv_builder_end(names);
}

static char *last_value(char **arguments, const char *option)
{
    g_auto(GStrv) values = command_line_values(arguments, option);
    guint count = g_strv_length(values);
    return count > 0 ? g_strdup(values[count - 1]) : NULL;
}

char **command_line_boot_files(char **arguments)
{
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();
    g_autofree char *kernel = last_value(arguments, "kernel");
    if (kernel)
        g_strv_builder_add(files, kernel);

    g_autofree char *initrd = last_value(arguments, "initrd");
    if (initrd) {
        g_strv_builder_add(files, initrd);
        // For a multiboot kernel it is a list of modules, each with arguments after a space.
        g_auto(GStrv) modules = option_list_split(initrd);
        for (char **module = modules; *module; module++) {
            (*module)[strcspn(*module, " ")] = '\0';
            if (!g_str_equal(*module, initrd))
                g_strv_builder_add(files, *module);
        }
    }

    g_autofree char *bios = last_value(arguments, "bios");
    if (bios)
        g_strv_builder_add(files, bios);
    return g_strv_builder_end(files);
}
