// The list of ports: the only place outside a CPU's folder that names it. Arch in arch.h says how
// to add one.
#pragma once

// The Arch of each qemu-system-NAME.
#define FOR_EACH_ARCH(X) \
    X(arch_x86_64)       \
    X(arch_i386)         \
    X(arch_aarch64)      \
    X(arch_arm)          \
    X(arch_riscv64)      \
    X(arch_riscv32)      \
    X(arch_loongarch64)

// Each encoding's Isa, IsaInfo and IsaTools. Recordings store the Isa, so add to the end only.
#define FOR_EACH_ISA(X)                     \
    X(ISA_X86_16, isa_x86_16, tools_x86_16) \
    X(ISA_X86_32, isa_x86_32, tools_x86_32) \
    X(ISA_X86_64, isa_x86_64, tools_x86_64) \
    X(ISA_A64, isa_a64, tools_a64)          \
    X(ISA_ARM, isa_arm, tools_arm)          \
    X(ISA_THUMB, isa_thumb, tools_thumb)    \
    X(ISA_RV32, isa_rv32, tools_rv32)       \
    X(ISA_RV64, isa_rv64, tools_rv64)       \
    X(ISA_OPAQUE, isa_opaque, tools_opaque) \
    X(ISA_LA64, isa_la64, tools_la64)

// Stands in for a value that is none of these, so that a lookup always gives a table.
#define ISA_FALLBACK ISA_X86_64

#define ISA_ENUMERATOR(isa, info, tools) isa,

// How code is encoded. One CPU may run several of these.
typedef enum {
    FOR_EACH_ISA(ISA_ENUMERATOR) ISA_COUNT
} Isa;
