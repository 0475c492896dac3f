// Recognises a QEMU that libvirt manages, and tells which domain of which daemon it is.
#pragma once

#include "qemu/cli/local_qemu.h"
#include "qemu/qmp/qmp.h"

typedef struct {
    Process qemu;
    char *name; // printable, for messages
    char *uuid;
    char *uri;
    bool of_session; // of a user's own daemon, rather than the system's
} LibvirtDomain;

// NULL if libvirt did not start that QEMU. `qemu` may be NULL.
LibvirtDomain *libvirt_domain_of(const LocalQemu *qemu);
void libvirt_domain_free(LibvirtDomain *domain);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LibvirtDomain, libvirt_domain_free)

// Whether libvirt manages a QEMU, by its command line or, if that cannot be read, by asking it.
// `pid` may be 0, and `qmp` NULL.
bool libvirt_manages(pid_t pid, Qmp *qmp);
