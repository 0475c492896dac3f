#include "arch/arch.h"

#include <elf.h>
#include <glib.h>
#include <string.h>

#define DECLARE(arch) extern const Arch arch;
#define LIST(arch) &(arch),

FOR_EACH_ARCH(DECLARE)
const Arch *const arch_all[] = {FOR_EACH_ARCH(LIST) NULL};

const Arch *arch_by_name(const char *name)
{
    const Arch *const *arch = arch_all;
    while (*arch && strcmp((*arch)->name, name) != 0)
        arch++;
    return *arch;
}

const Arch *arch_for_target(const char *name)
{
    extern const Arch arch_opaque;
    static GSList *unported;
    const Arch *port = arch_by_name(name);
    if (port)
        return port;
    Arch *arch = g_memdup2(&arch_opaque, sizeof arch_opaque);
    arch->name = g_intern_string(name);
    unported = g_slist_prepend(unported, arch);
    return arch;
}

const Arch *arch_by_gdb_name(const char *gdb_name)
{
    const Arch *const *arch = arch_all;
    while (*arch && strcmp((*arch)->gdb_name, gdb_name) != 0)
        arch++;
    return *arch;
}

void arch_undo_isolation(const Arch *arch, Memory *physical, CpuState *state)
{
    if (arch->undo_isolation && state->mmu_known && state->mmu.enabled)
        arch->undo_isolation(physical, state);
}

static bool is_ported(unsigned machine)
{
    const Arch *const *arch = arch_all;
    while (*arch && (*arch)->elf_machines[0] != machine)
        arch++;
    return *arch != NULL;
}

bool arch_runs(const Arch *arch, unsigned machine)
{
    if (arch->opaque)
        return !is_ported(machine);
    for (size_t i = 0; i < sizeof arch->elf_machines / sizeof *arch->elf_machines; i++) {
        if (arch->elf_machines[i] == machine)
            return true;
    }
    return machine == EM_NONE;
}
