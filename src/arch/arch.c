#include "arch/arch.h"

#include <elf.h>
#include <string.h>

#include "arch/arm/arm_cpu.h"
#include "arch/riscv/riscv.h"
#include "arch/x86/x86.h"

const Arch *const arch_all[] = {&arch_x86_64,  &arch_i386,    &arch_aarch64, &arch_arm,
                                &arch_riscv64, &arch_riscv32, NULL};

const Arch *arch_by_name(const char *name)
{
    const Arch *const *arch = arch_all;
    while (*arch && strcmp((*arch)->name, name) != 0)
        arch++;
    return *arch;
}

const Arch *arch_by_gdb_name(const char *gdb_name)
{
    const Arch *const *arch = arch_all;
    while (*arch && strcmp((*arch)->gdb_name, gdb_name) != 0)
        arch++;
    return *arch;
}

bool arch_runs(const Arch *arch, unsigned machine)
{
    for (size_t i = 0; i < sizeof arch->elf_machines / sizeof *arch->elf_machines; i++) {
        if (arch->elf_machines[i] == machine)
            return true;
    }
    return machine == EM_NONE;
}
