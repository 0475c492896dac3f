// The order of RawRegisters on AArch64.
#pragma once

// Registers that each exception level has follow one another, from EL1 up.
enum {
    RAW_PC,
    RAW_SP,
    RAW_PSTATE,
    RAW_PSR, // present only in AArch32
    RAW_SP_EL0,
    RAW_TPIDR_EL0,
    RAW_TPIDR_EL1,
    RAW_TPIDR_EL2,
    RAW_HCR,
    RAW_VTTBR,
    RAW_VTCR,
    RAW_ELR,
    RAW_SPSR = RAW_ELR + 3,
    RAW_SCTLR = RAW_SPSR + 3,
    RAW_TCR = RAW_SCTLR + 3,
    RAW_TTBR0 = RAW_TCR + 3,
    RAW_TTBR1 = RAW_TTBR0 + 3,
    RAW_VBAR = RAW_TTBR1 + 2,
    RAW_GENERAL = RAW_VBAR + 3,
    RAW_COUNT = RAW_GENERAL + 31,
};
