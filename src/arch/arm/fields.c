// Where the direct sampler looks for Arm's registers.
#include "arch/arm/arm_cpu.h"
#include "arch/field_table.h"

#define ARM_GENERAL "R00 R01 R02 R03 R04 R05 R06 R07 R08 R09 R10 R11 R12 R13 R14 R15"
#define ARM_GENERAL_FIELD                                                                       \
    {                                                                                           \
        ARM_GENERAL, PICK_ONLY, NEED_ALWAYS, FIELD_ANCHOR, CPU_WINDOW_BYTES, .starts_env = true \
    }
#define ARM_REACH 2048
#define ARM_MASKS 0x1c0
#define ARM_THUMB_BIT 5
#define A64_MASKS 0x3c0
// QEMU keeps the flags, the masks and the Thumb state apart from the rest of the status.
#define ARM_STATUS UINT64_C(0x01f0021f)
#define A64_STATUS UINT64_C(0x0ffff03f)
#define ARM_THUMB(place, distance, is_narrow)                                           \
    {                                                                                   \
        "PSR", PICK_WATCHED, NEED_UNWINDING, place, distance, 1,                        \
            .narrow = (is_narrow), .part = 1U << ARM_THUMB_BIT, .shift = ARM_THUMB_BIT, \
            .impossible = ~UINT64_C(1)                                                  \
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
    GENERAL_FIELD(
        "X00 X01 X02 X03 X04 X05 X06 X07 X08 X09 X10 X11 X12 X13 X14 X15 X16 X17 X18 X19 X20 "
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
    ARM_TRAP("VBAR_EL1", 8),
    ARM_TRAP("TPIDR_EL0", 8),
    ARM_TRAP("TPIDR_EL1", 8),
    ARM_TRAP("TPIDR_EL2", 8),
    {ARM_GENERAL, PICK_ONLY, NEED_MODE, FIELD_GENERAL, -256, 4, .narrow = true, .starts_env = true},
    {"PSR", PICK_NEAREST, NEED_MODE, FIELD_THIRD, 64, 4, .narrow = true, .part = ARM_STATUS},
    ARM_THUMB(FIELD_THIRD, 32, true),
    HALTED_FIELD,
    {0},
};

#define ARM_BANK(suffix)                                                                    \
    ARM_SWITCH("SCTLR_EL1" suffix), ARM_MMU("TTBCR" suffix, 4), ARM_MMU("TTBR0" suffix, 8), \
        ARM_MMU("TTBR1" suffix, 8)

static const FieldSpec arm_fields[] = {
    ARM_GENERAL_FIELD,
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
    HALTED_FIELD,
    {0},
};

static const FieldSpec m_profile_fields[] = {ARM_GENERAL_FIELD, HALTED_FIELD, {0}};

static const FieldTable fields_m_profile = {m_profile_fields, .wants_gdb = true,
                                            .fresh_since = {7, 2}, .system_key = "XPSR"};
const FieldTable fields_arm = {arm_fields, .wants_gdb = true, .fresh_since = {7, 2},
                               .variant = &fields_m_profile, .variant_register = "xpsr"};
const FieldTable fields_aarch64 = {aarch64_fields, .wants_gdb = true, .fresh_since = {7, 2},
                                   .wide_key = "A64", .wide_proof = "PSTATE"};
