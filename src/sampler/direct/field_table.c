#include "sampler/direct/field_table.h"

#include <string.h>

#include "qemu/vcpu/cpu_report.h"

#define GENERAL(names)                                                \
    {                                                                 \
        names, PICK_ONLY, NEED_ALWAYS, FIELD_ANCHOR, CPU_WINDOW_BYTES \
    }
#define HALTED                                                                            \
    {                                                                                     \
        "HLT", PICK_WATCHED, NEED_HALT, FIELD_ANCHOR, 1152, 4, .impossible = ~UINT64_C(1) \
    }

#define X86_ARITHMETIC_FLAGS 0xcd5
#define X86_EFER_BITS UINT64_C(0xfd01)
#define X86_EFER_LONG_ACTIVE 0x400

static const FieldSpec x86_fields[] = {
    GENERAL("RAX|EAX RCX|ECX RDX|EDX RBX|EBX RSP|ESP RBP|EBP RSI|ESI RDI|EDI "
            "R8 R9 R10 R11 R12 R13 R14 R15"),
    {"RIP|EIP", PICK_NEAREST, NEED_ALWAYS, FIELD_GENERAL, 512},
    {"CR0 - CR2 CR3 CR4", PICK_ONLY, NEED_ALWAYS, FIELD_SECOND, 1024},
    {"RFL|EFL", PICK_NEAREST, NEED_ALWAYS, FIELD_SECOND, 64, 4, .loose = X86_ARITHMETIC_FLAGS},
    {"ES CS SS DS FS GS", PICK_ONLY, NEED_ALWAYS, FIELD_SECOND, 1024, .segments = true},
    {"EFER", PICK_WATCHED, NEED_MODE, FIELD_THIRD, 256, 8, .impossible = ~X86_EFER_BITS,
     .enabling = X86_EFER_LONG_ACTIVE},
    HALTED,
    {0},
};

#define ARM_GENERAL "R00 R01 R02 R03 R04 R05 R06 R07 R08 R09 R10 R11 R12 R13 R14 R15"
#define ARM_REACH 2048
#define ARM_MASKS 0x1c0
#define ARM_THUMB_BIT 5
#define A64_MASKS 0x3c0
// QEMU keeps the flags, the masks and the Thumb state apart from the rest of the status.
#define ARM_STATUS UINT64_C(0x01f0021f)
#define A64_STATUS UINT64_C(0x0ffff03f)
#define ARM_THUMB(place, distance, narrow)                                            \
    {                                                                                 \
        "PSR", PICK_WATCHED, NEED_UNWINDING, place, distance, 1,                      \
            .aarch32 = (narrow), .part = 1U << ARM_THUMB_BIT, .shift = ARM_THUMB_BIT, \
            .impossible = ~UINT64_C(1)                                                \
    }
#define ARM_TRAP(name, size)                                            \
    {                                                                   \
        name, PICK_AGREED, NEED_OPTIONAL, FIELD_SECOND, ARM_REACH, size \
    }
#define ARM_MMU(name, size)                                                \
    {                                                                      \
        name, PICK_AGREED, NEED_TRANSLATION, FIELD_SECOND, ARM_REACH, size \
    }
#define ARM_SWITCH(name)                                                           \
    {                                                                              \
        name, PICK_AGREED, NEED_TRANSLATION, FIELD_SECOND, ARM_REACH, 4, .gate = 1 \
    }
#define A64_LEVEL(level)                                                                        \
    ARM_TRAP("ELR_EL" #level, 8), ARM_TRAP("SPSR_EL" #level, 8), ARM_SWITCH("SCTLR_EL" #level), \
        ARM_MMU("TCR_EL" #level, 8), ARM_MMU("TTBR0_EL" #level, 8)

static const FieldSpec aarch64_fields[] = {
    GENERAL("X00 X01 X02 X03 X04 X05 X06 X07 X08 X09 X10 X11 X12 X13 X14 X15 X16 X17 X18 X19 X20 "
            "X21 X22 X23 X24 X25 X26 X27 X28 X29 X30 SP"),
    {"PC", PICK_NEAREST, NEED_ALWAYS, FIELD_GENERAL, 64},
    {"PSTATE", PICK_NEXT, NEED_ALWAYS, FIELD_SECOND, 64, 4, .part = A64_STATUS},
    {"A64", PICK_NEAREST, NEED_ALWAYS, FIELD_THIRD, 64, 1},
    {"PSTATE", PICK_AGREED, NEED_OPTIONAL, FIELD_THIRD, 512, 8, .part = A64_MASKS},
    A64_LEVEL(1),
    A64_LEVEL(2),
    A64_LEVEL(3),
    ARM_MMU("TTBR1_EL1", 8),
    ARM_MMU("TTBR1_EL2", 8),
    ARM_MMU("HCR_EL2", 8),
    ARM_MMU("VTTBR_EL2", 8),
    ARM_MMU("VTCR_EL2", 8),
    ARM_TRAP("SP_EL0", 8),
    {ARM_GENERAL, PICK_ONLY, NEED_MODE, FIELD_GENERAL, -256, 4, .aarch32 = true},
    {"PSR", PICK_NEAREST, NEED_MODE, FIELD_THIRD, 64, 4, .aarch32 = true, .part = ARM_STATUS},
    ARM_THUMB(FIELD_THIRD, 32, true),
    HALTED,
    {0},
};

#define ARM_BANK(suffix)                                                                    \
    ARM_SWITCH("SCTLR_EL1" suffix), ARM_MMU("TTBCR" suffix, 4), ARM_MMU("TTBR0" suffix, 8), \
        ARM_MMU("TTBR1" suffix, 8)

static const FieldSpec arm_fields[] = {
    GENERAL(ARM_GENERAL),
    {"PSR", PICK_NEAREST, NEED_ALWAYS, FIELD_GENERAL, 512, 4, .part = ARM_STATUS},
    ARM_THUMB(FIELD_SECOND, -32, false),
    {"PSR", PICK_AGREED, NEED_OPTIONAL, FIELD_SECOND, 512, 4, .part = ARM_MASKS, .loose = 0x200},
    ARM_BANK(""),
    ARM_BANK("_S"),
    ARM_SWITCH("SCTLR_EL2"),
    ARM_MMU("TCR_EL2", 4),
    ARM_MMU("HTTBR", 8),
    ARM_MMU("SCR", 4),
    ARM_TRAP("ID_MMFR0", 4),
    HALTED,
    {0},
};

static const FieldSpec m_profile_fields[] = {GENERAL(ARM_GENERAL), HALTED, {0}};
const FieldTable field_table_m_profile = {m_profile_fields, true, {7, 2}, true};

#define RISCV_REACH 1536
#define RISCV_STATUS_SUMMARY UINT64_C(0x8000000080000000)
#define RISCV_CSR(name)                                             \
    {                                                               \
        name, PICK_AGREED, NEED_OPTIONAL, FIELD_SECOND, RISCV_REACH \
    }
#define RISCV_FIELDS(paging_bit)                                                                   \
    {                                                                                              \
        GENERAL("x0/zero x1/ra x2/sp x3/gp x4/tp x5/t0 x6/t1 x7/t2 x8/s0 x9/s1 x10/a0 x11/a1 "     \
                "x12/a2 x13/a3 x14/a4 x15/a5 x16/a6 x17/a7 x18/s2 x19/s3 x20/s4 x21/s5 x22/s6 "    \
                "x23/s7 x24/s8 x25/s9 x26/s10 x27/s11 x28/t3 x29/t4 x30/t5 x31/t6"),               \
            {"pc", PICK_NEAREST, NEED_ALWAYS, FIELD_GENERAL, 8192},                                \
            {"priv",         PICK_WATCHED,                                                         \
             NEED_PRIVILEGE, FIELD_SECOND,                                                         \
             RISCV_REACH,    1,                                                                    \
             .part = 3,      .impossible = ~UINT64_C(3)},                                          \
            {"satp",                                                                               \
             PICK_WATCHED,                                                                         \
             NEED_TRANSLATION,                                                                     \
             FIELD_SECOND,                                                                         \
             RISCV_REACH,                                                                          \
             .enabling = UINT64_C(1) << (paging_bit),                                              \
             .impossible = UINT64_C(1) << 62},                                                     \
            {"mstatus",    PICK_AGREED, NEED_OPTIONAL,                                             \
             FIELD_SECOND, RISCV_REACH, .loose = RISCV_STATUS_SUMMARY},                            \
            {"mie",        PICK_WATCHED, NEED_OPTIONAL,                                            \
             FIELD_SECOND, RISCV_REACH,  .impossible = ~UINT64_C(0x3eee)},                         \
            {"V", PICK_AGREED, NEED_TRANSLATION, FIELD_SECOND, RISCV_REACH, 1}, RISCV_CSR("sepc"), \
            RISCV_CSR("mepc"), RISCV_CSR("sscratch"), RISCV_CSR("mscratch"), HALTED, {0},          \
    }

static const FieldSpec riscv32_fields[] = RISCV_FIELDS(31);
static const FieldSpec riscv64_fields[] = RISCV_FIELDS(63);

const FieldTable *field_table_of(const Arch *arch)
{
    static const struct {
        const char *name;
        FieldTable table;
    } tables[] = {
        {"x86_64", {x86_fields, false, {7, 2}}},     {"i386", {x86_fields, false, {7, 2}}},
        {"aarch64", {aarch64_fields, true, {7, 2}}}, {"arm", {arm_fields, true, {7, 2}}},
        {"riscv64", {riscv64_fields, true, {8, 1}}}, {"riscv32", {riscv32_fields, true, {8, 1}}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        if (strcmp(tables[i].name, arch->name) == 0)
            return &tables[i].table;
    }
    return NULL;
}
