// LoongArch, in 64 bits.
#pragma once

#include "arch/cpu_env.h"
#include "arch/fault.h"
#include "arch/isa.h"

#define LOONGARCH_MACHINE 258 // as ELF numbers it
#define LOONGARCH_ADDRESS_BITS 48

extern const FaultTable faults_loongarch;
extern const CpuEnvOps loongarch_env_ops;

enum {
    LOONGARCH_RA = 1,
    LOONGARCH_TP = 2,
    LOONGARCH_SP = 3,
    LOONGARCH_FP = 22,
};

// The order of the Arch's registers. QEMU shows a plugin and a debugger no CSR but BADV.
enum {
    LOONGARCH_PC,
    LOONGARCH_CRMD,
    LOONGARCH_PRMD,
    LOONGARCH_ECFG,
    LOONGARCH_ESTAT,
    LOONGARCH_ERA,
    LOONGARCH_BADV,
    LOONGARCH_EENTRY,
    LOONGARCH_PGDL,
    LOONGARCH_PGDH,
    LOONGARCH_PWCL,
    LOONGARCH_PWCH,
    LOONGARCH_SAVE0,
    LOONGARCH_TLBRENTRY,
    LOONGARCH_TLBRERA,
    LOONGARCH_TLBRPRMD,
    LOONGARCH_DMW0,
    LOONGARCH_GENERAL = LOONGARCH_DMW0 + 4,
    LOONGARCH_REGISTERS = LOONGARCH_GENERAL + GENERAL_REGISTERS,
};

// Of CRMD, and the first two of PRMD as well.
enum {
    LOONGARCH_PRIVILEGE = 0x03,
    LOONGARCH_INTERRUPTS = 0x04,
    LOONGARCH_DIRECT = 0x08,
    LOONGARCH_PAGED = 0x10,
};

// The bits of Mmu.format: whether the lowest and the highest sixteenth of the addresses bypass the
// page tables. All others can only be reached that way. Mmu.control is PWCL, with PWCH above it.
enum {
    LOONGARCH_LOW_WINDOW = 1,
    LOONGARCH_HIGH_WINDOW = 2,
};

// In ESTAT: 0 for an interrupt.
static inline unsigned loongarch_exception(uint64_t estat)
{
    return estat >> 16 & 0x3f;
}

// The distance between the entries of two exceptions; 0 if they share one.
static inline unsigned loongarch_vector_stride(uint64_t spacing)
{
    return spacing % 8 ? 4U << spacing % 8 : 0;
}

bool loongarch_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated);
bool loongarch_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                      Instruction *instruction);
void loongarch_read_old_env(const uint8_t *env, unsigned *memo, CpuState *state);
