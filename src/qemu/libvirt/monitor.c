#include "qemu/libvirt/monitor.h"

#include <stdlib.h>

#include "base/clock.h"

// Less than SOCKET_REPLY_TIMEOUT_MS, after which qprof would blame QEMU.
#define RESTART_PATIENCE_NS (15 * NS_PER_SECOND)
#define RESTART_GAP_NS (200 * NS_PER_MS)
// libvirt refuses commands from the moment that it sets out to end QEMU.
#define EXIT_PATIENCE_MS 1000

static void disconnect(LibvirtMonitor *monitor)
{
    if (monitor->handle)
        monitor->vir->DomainFree(g_steal_pointer(&monitor->handle));
    if (monitor->connection)
        monitor->vir->ConnectClose(g_steal_pointer(&monitor->connection));
}

static const char *remedy(const LibvirtDomain *domain)
{
    return domain->of_session
               ? "Run qprof as QEMU's user or as root, and check that the user's daemon runs"
               : "Run qprof as root or in the group libvirt, and check that the daemon runs";
}

bool libvirt_monitor_connect(LibvirtMonitor *monitor, GError **error)
{
    const Libvirt *vir = monitor->vir;
    const LibvirtDomain *domain = monitor->domain;
    monitor->connection = vir->ConnectOpen(domain->uri);
    if (monitor->connection)
        monitor->handle = vir->DomainLookupByUUIDString(monitor->connection, domain->uuid);
    if (monitor->handle &&
        vir->ConnectDomainQemuMonitorEventRegister(monitor->connection, monitor->handle, NULL,
                                                   monitor->on_event, monitor->data, NULL, 0) >= 0)
        return true;
    error_set(error, ERROR_FAILED, "qprof cannot reach it through %s: %s. %s", domain->uri,
              vir->GetLastErrorMessage(), remedy(domain));
    disconnect(monitor);
    return false;
}

bool libvirt_monitor_is_connected(const LibvirtMonitor *monitor)
{
    return monitor->connection && monitor->vir->ConnectIsAlive(monitor->connection) == 1;
}

static json_object *ask_once(LibvirtMonitor *monitor, const char *request, GError **error)
{
    char *text = NULL;
    if (monitor->vir->DomainQemuMonitorCommand(monitor->handle, request, &text, 0) < 0) {
        error_set(error, ERROR_UNAVAILABLE, "libvirt says: %s",
                  monitor->vir->GetLastErrorMessage());
        return NULL;
    }
    g_autoptr(json_object) reply = json_tokener_parse(text);
    free(text);
    if (json_object_is_type(reply, json_type_object))
        return g_steal_pointer(&reply);
    error_set(error, ERROR_UNAVAILABLE, "libvirt's reply is not QMP");
    return NULL;
}

json_object *libvirt_monitor_ask(LibvirtMonitor *monitor, const char *request, GError **error)
{
    Process qemu = monitor->domain->qemu;
    // The domain may be started again, but then it is another QEMU.
    for (int64_t waited_ns = 0; process_is_alive(qemu) && waited_ns < RESTART_PATIENCE_NS;) {
        if (!monitor->connection && !libvirt_monitor_connect(monitor, NULL)) {
            clock_sleep_until(clock_now_ns() + RESTART_GAP_NS);
            waited_ns += RESTART_GAP_NS;
            continue;
        }
        g_autoptr(GError) refusal = NULL;
        json_object *reply = ask_once(monitor, request, &refusal);
        if (reply)
            return reply;
        if (!libvirt_monitor_is_connected(monitor)) {
            disconnect(monitor);
            waited_ns += RESTART_GAP_NS;
        } else if (!process_await_end(qemu, EXIT_PATIENCE_MS)) {
            g_propagate_error(error, g_steal_pointer(&refusal));
            return NULL;
        }
    }
    error_set(error, ERROR_GUEST_ENDED, "QEMU or libvirt's daemon has gone");
    return NULL;
}
