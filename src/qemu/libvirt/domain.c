#include "qemu/libvirt/domain.h"

#include <unistd.h>

#include "base/option_list.h"
#include "base/text.h"

// libvirt's name for the chardev of its own QMP connection.
#define MONITOR_CHARDEV "charmonitor"
// A session daemon keeps each domain's key below the first, and its pid file in the second.
#define SESSION_STATE_FOLDER "/libvirt/qemu/lib/domain-"
#define SESSION_PID_FOLDER "/qemu/run"

// libvirt hands QEMU the socket. One who copies its command line has to give a path instead.
static bool has_libvirt_monitor(char **arguments)
{
    g_auto(GStrv) chardevs = command_line_values(arguments, "chardev");
    for (char **chardev = chardevs; *chardev; chardev++) {
        g_autofree char *id = option_list_get(*chardev, "id");
        g_autofree char *fd = option_list_get(*chardev, "fd");
        if (fd && g_strcmp0(id, MONITOR_CHARDEV) == 0)
            return true;
    }
    return false;
}

static bool is_of_session(char **arguments)
{
    g_auto(GStrv) objects = command_line_values(arguments, "object");
    for (char **object = objects; *object; object++) {
        if (strstr(*object, "masterKey0"))
            return strstr(*object, SESSION_STATE_FOLDER);
    }
    return false;
}

// QEMU holds its pid file open, which lies below the folder of its daemon's socket.
static char *find_session_socket(pid_t pid)
{
    static const char *const daemons[] = {"virtqemud-sock", "libvirt-sock"};
    g_auto(GStrv) files = process_open_files(pid);
    for (char **file = files; *file; file++) {
        g_autofree char *folder = g_path_get_dirname(*file);
        if (!g_str_has_suffix(*file, ".pid") || !g_str_has_suffix(folder, SESSION_PID_FOLDER))
            continue;
        folder[strlen(folder) - strlen(SESSION_PID_FOLDER)] = '\0';
        for (size_t i = 0; i < G_N_ELEMENTS(daemons); i++) {
            g_autofree char *path = g_build_filename(folder, daemons[i], NULL);
            if (access(path, F_OK) == 0)
                return g_steal_pointer(&path);
        }
    }
    return NULL;
}

// Under sudo, qemu:///session would be root's own.
static char *session_uri(pid_t pid)
{
    g_autofree char *socket = find_session_socket(pid);
    if (!socket)
        return g_strdup("qemu:///session");
    g_autofree char *escaped = g_uri_escape_string(socket, "/", false);
    return g_strconcat("qemu+unix:///session?socket=", escaped, NULL);
}

LibvirtDomain *libvirt_domain_of(const LocalQemu *qemu)
{
    if (!qemu || !has_libvirt_monitor(qemu->arguments))
        return NULL;
    g_auto(GStrv) uuids = command_line_values(qemu->arguments, "uuid");
    g_auto(GStrv) names = command_line_values(qemu->arguments, "name");
    if (!uuids[0])
        return NULL;
    g_autofree char *name = names[0] ? option_list_get(names[0], "guest") : NULL;
    bool of_session = is_of_session(qemu->arguments);
    LibvirtDomain *domain = g_new(LibvirtDomain, 1);
    *domain = (LibvirtDomain){
        .qemu = process_identify(qemu->pid),
        .name = text_printable(name ? name : uuids[0]),
        .uuid = g_strdup(uuids[0]),
        .uri = of_session ? session_uri(qemu->pid) : g_strdup("qemu:///system"),
        .of_session = of_session,
    };
    return domain;
}

void libvirt_domain_free(LibvirtDomain *domain)
{
    if (!domain)
        return;
    g_free(domain->name);
    g_free(domain->uuid);
    g_free(domain->uri);
    g_free(domain);
}

bool libvirt_manages(pid_t pid, Qmp *qmp)
{
    g_autoptr(LocalQemu) qemu = local_qemu_new(pid);
    if (qemu || !qmp)
        return qemu && has_libvirt_monitor(qemu->arguments);
    g_autoptr(json_object) chardevs = qmp_execute(qmp, "query-chardev", NULL, NULL);
    bool is_list = json_object_is_type(chardevs, json_type_array);
    for (size_t i = 0; is_list && i < json_object_array_length(chardevs); i++) {
        const char *label = qmp_member_text(json_object_array_get_idx(chardevs, i), "label");
        if (g_strcmp0(label, MONITOR_CHARDEV) == 0)
            return true;
    }
    return false;
}
