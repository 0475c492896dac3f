// The QEMUs that run on this machine, and what their command lines offer.
#pragma once

#include "base/error.h"
#include "host/process.h"
#include "qemu/cli/command_line.h"

typedef struct {
    pid_t pid;
    char **arguments; // from QEMU's own name onward
} LocalQemu;

// NULL if that process is not QEMU.
LocalQemu *local_qemu_new(pid_t pid);
void local_qemu_free(LocalQemu *qemu);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalQemu, local_qemu_free)

// The LocalQemus among an array of Process, without those that run no guest.
GPtrArray *local_qemu_among(const GArray *processes);

// That process, or the one QEMU that it started. With pid 0, the one QEMU of this user.
LocalQemu *local_qemu_choose(pid_t pid, GError **error);

// The QEMU whose command line has it listen on that address, and for what; or NULL.
LocalQemu *local_qemu_listening_on(const char *address, Service *service);

// These resolve relative paths. Free them with g_strfreev().
char **local_qemu_sockets(const LocalQemu *qemu, Service service);
// Includes -kernel even if it is not ELF, so that the user can be told what it is.
char **local_qemu_elf_files(const LocalQemu *qemu);
