// QMP through libvirt, which holds the only monitor of a QEMU that it manages.
//
//   qprof -----+
//              +-- QMP on a socket pair --> libvirt-relay -- libvirt's API --> daemon --> QEMU
//   the guard -+
//
// The relay is a process of its own, which lasts until both have closed the socket, or QEMU ends.
// So the guard resumes a guest through it as through any QMP socket, and libvirt's library, with
// its threads and signals, stays out of qprof.
#pragma once

#include "qemu/libvirt/domain.h"

// Forks, so call it before any thread is started. libvirt marks the domain as tainted.
Qmp *libvirt_relay_open(const LibvirtDomain *domain, GError **error);
