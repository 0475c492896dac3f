// Confidential guests: SEV, SEV-ES, SEV-SNP, TDX and Arm CCA. The host is shown stale registers or
// encrypted memory, and asking KVM for more can end the guest, so qprof refuses them all.
#pragma once

#include "base/error.h"
#include "qemu/gdb/gdb.h"
#include "qemu/qmp/qmp.h"

// Each fails if what it is given shows such a guest.
bool confidential_check_command_line(char **arguments, GError **error);
bool confidential_check_qmp(Qmp *qmp, GError **error);
bool confidential_check_gdb(const Gdb *gdb, GError **error);
