#include "qemu/guest_connection.h"

#include "qemu/cli/local_qemu.h"
#include "qemu/libvirt/relay.h"
#include "qemu/qmp/qmp_greeting.h"

pid_t guest_connection_ask_vcpu_thread(Qmp *qmp)
{
    g_autoptr(json_object) cpus = qmp_execute(qmp, "query-cpus-fast", NULL, NULL);
    if (!json_object_is_type(cpus, json_type_array))
        return 0;
    json_object *first = json_object_array_get_idx(cpus, 0);
    return json_object_get_int(qmp_member(first, "thread-id", json_type_int));
}

bool guest_connection_has_cpu_model(Qmp *qmp, const char *prefix)
{
    g_autoptr(json_object) cpus = qmp_execute(qmp, "query-cpus-fast", NULL, NULL);
    if (!json_object_is_type(cpus, json_type_array))
        return false;
    json_object *path =
        qmp_member(json_object_array_get_idx(cpus, 0), "qom-path", json_type_string);
    if (!path)
        return false;
    g_autoptr(json_object) type = qmp_get_property(qmp, json_object_get_string(path), "type");
    return json_object_is_type(type, json_type_string) &&
           g_str_has_prefix(json_object_get_string(type), prefix);
}

// The socket's peer may be a proxy, or whoever made the socket for QEMU; TCP names no peer at all.
// `candidate` is the process that its command line points to, or 0.
static pid_t find_pid(Qmp *qmp, pid_t thread, pid_t candidate)
{
    pid_t peer = socket_peer_pid(qmp_socket(qmp));
    // In another pid namespace, QEMU knows its threads by other ids.
    g_autoptr(LocalQemu) peer_qemu = local_qemu_new(peer);
    if (peer_qemu || process_has_thread(peer, thread))
        return peer;
    if (process_has_thread(candidate, thread))
        return candidate;

    g_autoptr(GArray) children = process_descendants(peer);
    g_autoptr(GPtrArray) qemus = local_qemu_among(children);
    for (guint i = 0; i < qemus->len; i++) {
        const LocalQemu *qemu = qemus->pdata[i];
        if (process_has_thread(qemu->pid, thread))
            return qemu->pid;
    }
    return 0;
}

// Connecting is not harmless if the socket is something else: a gdbstub pauses its guest.
static bool connect_qmp(GuestConnection *found, const char *address, GError **error)
{
    static const char *const other_services[] = {
        [SERVICE_HMP] = QMP_GREETING_HMP,
        [SERVICE_GDB] = QMP_GREETING_GDBSTUB,
        [SERVICE_SERIAL] = "the guest's serial port",
    };
    Service service = SERVICE_QMP;
    g_autoptr(LocalQemu) owner = local_qemu_listening_on(address, &service);
    if (owner && service != SERVICE_QMP)
        return qmp_greeting_refuse(address, other_services[service], error);
    if (owner)
        found->pid = owner->pid;
    found->qmp = qmp_open(address, SOCKET_GREETING_TIMEOUT_MS, error);
    return found->qmp != NULL;
}

static bool connect_by_address(GuestConnection *found, const GuestChoice *choice, GError **error)
{
    g_auto(SocketAddress) checked = {0};
    if (choice->gdb_address && !socket_address_parse(choice->gdb_address, &checked, error))
        return false;
    found->gdb_address = g_strdup(choice->gdb_address);
    found->pid = choice->pid;
    if (choice->qmp_address)
        return connect_qmp(found, choice->qmp_address, error);

    Service service = SERVICE_GDB;
    g_autoptr(LocalQemu) owner = local_qemu_listening_on(choice->gdb_address, &service);
    if (owner && service == SERVICE_SERIAL)
        return error_set(error, ERROR_FAILED,
                         "%s is the guest's serial port, not a gdbstub. Give the address from "
                         "QEMU's -gdb flag",
                         choice->gdb_address);
    found->pid = owner ? owner->pid : 0;
    return true;
}

static bool connect_through_libvirt(GuestConnection *found, const LibvirtDomain *domain,
                                    GError **error)
{
    g_autoptr(Qmp) qmp = libvirt_relay_open(domain, error);
    if (!qmp)
        return false;
    if (!process_has_thread(domain->qemu.pid, guest_connection_ask_vcpu_thread(qmp)))
        return error_set(error, ERROR_FAILED,
                         "the domain %s of %s is not QEMU %d. If its libvirt runs in a container, "
                         "run qprof there",
                         domain->name, domain->uri, domain->qemu.pid);
    found->qmp = g_steal_pointer(&qmp);
    found->relayed_domain = g_strdup(domain->name);
    return true;
}

static bool connect_by_process(GuestConnection *found, pid_t pid, GError **error)
{
    g_autoptr(LocalQemu) qemu = local_qemu_choose(pid, error);
    if (!qemu)
        return false;
    found->pid = qemu->pid;

    g_auto(GStrv) monitors = local_qemu_sockets(qemu, SERVICE_QMP);
    g_autoptr(GError) failure = NULL;
    for (char **address = monitors; *address; address++) {
        g_clear_error(&failure);
        g_autoptr(Qmp) qmp = qmp_open(*address, SOCKET_GREETING_TIMEOUT_MS, &failure);
        pid_t reached = qmp ? find_pid(qmp, guest_connection_ask_vcpu_thread(qmp), qemu->pid) : 0;
        if (reached && reached != qemu->pid) {
            error_set(&failure, ERROR_FAILED,
                      "process %d has taken over %s from QEMU %d. Give each QEMU a socket of its "
                      "own",
                      reached, qmp_socket(qmp)->name, qemu->pid);
        } else if (qmp) {
            found->qmp = g_steal_pointer(&qmp);
            return true;
        }
    }

    g_autoptr(LibvirtDomain) domain = libvirt_domain_of(qemu);
    if (domain)
        return connect_through_libvirt(found, domain, error);

    g_auto(GStrv) gdbstubs = local_qemu_sockets(qemu, SERVICE_GDB);
    found->gdb_address = g_strdup(gdbstubs[0]);
    if (found->gdb_address)
        return true;
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    return error_set(error, ERROR_FAILED,
                     "QEMU %d has no QMP socket or gdbstub on its command line that qprof can "
                     "connect to. Restart it with the flags that `qprof qemu-args` prints, or "
                     "through `qprof record -- COMMAND`",
                     qemu->pid);
}

static bool connect_as_chosen(GuestConnection *found, const GuestChoice *choice, Guard *guard,
                              GError **error)
{
    if (choice->qmp_address || choice->gdb_address)
        return connect_by_address(found, choice, error);
    if (choice->pid || !choice->command || !choice->command[0])
        return connect_by_process(found, choice->pid, error);

    found->launch = launch_new(guard, choice->keep_running, choice->outputs);
    found->qmp = launch_run(found->launch, choice->command, choice->plugin_path,
                            &found->plugin_absent, error);
    return found->qmp != NULL;
}

bool guest_connection_open(GuestConnection *found, const GuestChoice *choice, Guard *guard,
                           GError **error)
{
    if (!connect_as_chosen(found, choice, guard, error))
        return false;
    if (found->qmp) {
        guard_hold_qmp(guard, qmp_socket(found->qmp));
        found->vcpu_thread = guest_connection_ask_vcpu_thread(found->qmp);
        found->pid = find_pid(found->qmp, found->vcpu_thread, found->pid);
    }
    return true;
}
