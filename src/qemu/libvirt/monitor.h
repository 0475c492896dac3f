// A domain's QMP monitor, as libvirt's daemon passes it through. It outlasts a restart of the
// daemon.
#pragma once

#include "qemu/libvirt/domain.h"
#include "qemu/libvirt/library.h"

typedef struct {
    const Libvirt *vir;
    const LibvirtDomain *domain;
    // Called from libvirt's event loop, in the order of QEMU's events, but maybe long after the
    // replies that QEMU sent behind them.
    VirMonitorEventFunc *on_event;
    void *data;

    // The rest is for monitor.c alone, and starts as zero.
    VirConnect *connection;
    VirDomain *handle;
} LibvirtMonitor;

bool libvirt_monitor_connect(LibvirtMonitor *monitor, GError **error);

// If false, events are being missed, until the next command connects again.
bool libvirt_monitor_is_connected(const LibvirtMonitor *monitor);

// QEMU's whole reply to a request without an id. Fails with ERROR_GUEST_ENDED if QEMU or the daemon
// has gone, and with ERROR_UNAVAILABLE if libvirt refuses. The request may be carried out twice.
json_object *libvirt_monitor_ask(LibvirtMonitor *monitor, const char *request, GError **error);
