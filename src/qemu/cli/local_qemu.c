#include "qemu/cli/local_qemu.h"

#include <elf.h>
#include <stdio.h>

#include "base/text.h"
#include "host/socket_address.h"

#define LISTED_ARGUMENT_CHARACTERS 120

static LocalQemu *qemu_from(pid_t pid, char **arguments)
{
    LocalQemu *qemu = g_new(LocalQemu, 1);
    *qemu = (LocalQemu){.pid = pid, .arguments = g_strdupv(arguments)};
    return qemu;
}

LocalQemu *local_qemu_new(pid_t pid)
{
    g_auto(GStrv) arguments = process_arguments(pid);
    if (!arguments)
        return NULL;
    char **own = command_line_find_qemu(arguments);
    if (own)
        return qemu_from(pid, own);
    g_autofree char *executable = process_executable(pid);
    return executable && command_line_names_qemu(executable) ? qemu_from(pid, arguments) : NULL;
}

void local_qemu_free(LocalQemu *qemu)
{
    if (!qemu)
        return;
    g_strfreev(qemu->arguments);
    g_free(qemu);
}

GPtrArray *local_qemu_among(const GArray *processes)
{
    GPtrArray *qemus = g_ptr_array_new_with_free_func((GDestroyNotify)local_qemu_free);
    for (guint i = 0; i < processes->len; i++) {
        g_autoptr(LocalQemu) qemu = local_qemu_new(g_array_index(processes, Process, i).pid);
        if (qemu && !command_line_only_asks(qemu->arguments))
            g_ptr_array_add(qemus, g_steal_pointer(&qemu));
    }
    return qemus;
}

static void fail_as_ambiguous(const GPtrArray *qemus, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < qemus->len; i++) {
        const LocalQemu *qemu = qemus->pdata[i];
        g_autofree char *name = g_path_get_basename(qemu->arguments[0]);
        g_autofree char *flags = g_strjoinv(" ", qemu->arguments + 1);
        g_autofree char *line = g_strjoin(" ", name, flags, NULL);
        g_autofree char *shown = text_printable(line);
        bool too_long = g_utf8_strlen(shown, -1) > LISTED_ARGUMENT_CHARACTERS;
        if (too_long)
            *g_utf8_offset_to_pointer(shown, LISTED_ARGUMENT_CHARACTERS) = '\0';
        g_string_append_printf(list, "\n  -p %-7d %s%s", qemu->pid, shown, too_long ? "..." : "");
    }
    error_set(error, ERROR_USAGE, "%u QEMUs are running. Choose one:%s", qemus->len, list->str);
}

static LocalQemu *choose_only_one(GError **error)
{
    g_autoptr(GArray) processes = process_list();
    for (guint i = processes->len; i-- > 0;) {
        if (!process_is_mine(g_array_index(processes, Process, i).pid))
            g_array_remove_index(processes, i);
    }
    g_autoptr(GPtrArray) qemus = local_qemu_among(processes);
    if (qemus->len == 1)
        return g_ptr_array_steal_index(qemus, 0);
    if (qemus->len > 1)
        fail_as_ambiguous(qemus, error);
    else
        error_set(error, ERROR_FAILED,
                  "this user is running no QEMU. Start one with `-- COMMAND`, or name one with "
                  "--qmp, --gdb or -p");
    return NULL;
}

LocalQemu *local_qemu_choose(pid_t pid, GError **error)
{
    if (pid == 0)
        return choose_only_one(error);
    LocalQemu *qemu = local_qemu_new(pid);
    if (qemu)
        return qemu;

    g_autoptr(GArray) descendants = process_descendants(pid);
    g_autoptr(GPtrArray) qemus = local_qemu_among(descendants);
    if (qemus->len == 1)
        return g_ptr_array_steal_index(qemus, 0);
    g_auto(GStrv) arguments = process_arguments(pid);
    if (qemus->len > 1)
        fail_as_ambiguous(qemus, error);
    else if (!arguments)
        error_set(error, ERROR_FAILED, "there is no process %d. Give -p the id of a running QEMU",
                  pid);
    else
        error_set(error, ERROR_FAILED,
                  "process %d (%s) is not QEMU and has not started one. Give -p the id of a "
                  "running QEMU, or name a socket with --qmp or --gdb",
                  pid, arguments[0]);
    return NULL;
}

char **local_qemu_sockets(const LocalQemu *qemu, Service service)
{
    g_auto(GStrv) spellings = command_line_sockets(qemu->arguments, service);
    g_autoptr(GStrvBuilder) sockets = g_strv_builder_new();
    for (char **spelling = spellings; *spelling; spelling++) {
        g_auto(SocketAddress) address = {0};
        if (!socket_address_parse(*spelling, &address, NULL))
            continue;
        if (address.path && !address.abstract) {
            g_autofree char *relative = address.path;
            address.path = process_resolve_path(qemu->pid, relative);
        }
        g_autofree char *text = socket_address_text(&address);
        g_strv_builder_add(sockets, text);
    }
    return g_strv_builder_end(sockets);
}

static bool listens_on(const LocalQemu *qemu, Service service, const char *address)
{
    g_auto(GStrv) sockets = local_qemu_sockets(qemu, service);
    for (char **socket = sockets; *socket; socket++) {
        if (socket_address_same(*socket, address))
            return true;
    }
    return false;
}

LocalQemu *local_qemu_listening_on(const char *address, Service *service)
{
    g_autoptr(GArray) processes = process_list();
    g_autoptr(GPtrArray) qemus = local_qemu_among(processes);
    guint claims = 0;
    guint claimant = 0;
    for (guint i = 0; i < qemus->len; i++) {
        for (Service each = SERVICE_QMP; each <= SERVICE_SERIAL; each++) {
            if (listens_on(qemus->pdata[i], each, address)) {
                claims++;
                claimant = i;
                *service = each;
            }
        }
    }
    // A second QEMU can take a path over from the first, and nothing here says which one did.
    return claims == 1 ? g_ptr_array_steal_index(qemus, claimant) : NULL;
}

static bool is_elf(const char *path)
{
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    char magic[SELFMAG];
    bool matches = fread(magic, SELFMAG, 1, file) == 1 && memcmp(magic, ELFMAG, SELFMAG) == 0;
    (void)fclose(file);
    return matches;
}

char **local_qemu_elf_files(const LocalQemu *qemu)
{
    g_auto(GStrv) names = command_line_boot_files(qemu->arguments);
    bool kernel_is_first = command_line_has(qemu->arguments, "kernel");
    GPtrArray *files = g_ptr_array_new();
    for (char **name = names; *name; name++) {
        g_autofree char *path = process_resolve_path(qemu->pid, *name);
        bool is_kernel = kernel_is_first && name == names;
        bool wanted = is_elf(path) || (is_kernel && g_file_test(path, G_FILE_TEST_IS_REGULAR));
        if (wanted && !g_ptr_array_find_with_equal_func(files, path, g_str_equal, NULL))
            g_ptr_array_add(files, g_steal_pointer(&path));
    }
    g_ptr_array_add(files, NULL);
    return (char **)g_ptr_array_free(files, false);
}
