// The input is the monitor's output, read as memory and as each architecture's registers.
#include "qemu/qmp/register_dump.h"

#include "target.h"

static void read_cpus(const Arch *arch, const char *text)
{
    uint32_t cpu;
    RawRegisters raw;
    while (register_dump_next(arch, &text, &cpu, &raw)) {
        CpuState state = {0};
        arch->interpret(&raw, &state);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = input_text(data, size);
    for (const Arch *const *arch = arch_all; *arch; arch++)
        read_cpus(*arch, text);
    uint8_t memory[24];
    register_dump_memory(text, memory, sizeof memory);
    return 0;
}
