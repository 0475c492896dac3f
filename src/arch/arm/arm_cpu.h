// The Arm CPUs, in both execution states, and their page tables.
#pragma once

#include "arch/fault.h"

extern const Arch arch_aarch64;
extern const Arch arch_arm;
extern const struct CpuEnvOps arm_env_ops;
extern const struct FieldTable fields_aarch64, fields_arm;
extern const struct KvmOps aarch64_kvm_ops;
extern const FaultTable faults_aarch64, faults_aarch32;

// `wfi` in ARM code, and in both sizes of Thumb. None is an instruction of A64.
#define ARM_HALT_CODES 0xe320f003, 0xbf30, 0x8003f3af

// For Mmu.format. Mmu.root holds the two TTBRs, and Mmu.control the TCR or TTBCR.
enum {
    ARM_PAGING_64_TWO_RANGES, // EL1 and EL0, or EL2 as a host
    ARM_PAGING_64_ONE_RANGE,  // EL2 or EL3
    ARM_PAGING_64_STAGE_2,    // a hypervisor's tables alone, its guest's MMU being off
    ARM_PAGING_32_LONG,       // LPAE
    ARM_PAGING_32_SHORT,
    ARM_PAGING_32_V5, // has fine tables and no supersections
};

// CpuEnv.indexes holds r0 to r15, and then these.
enum {
    ARM_ENV_CPSR = 16,
    ARM_ENV_XPSR,
    ARM_ENV_CONTROL,
    ARM_ENV_PSP,
    ARM_ENV_UNPRIVILEGED,
};

bool arm_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated);

// Fills in what the status register of an A- or R-profile CPU in AArch32 tells.
void arm_apply_status(uint64_t status, CpuState *state);

// What such a CPU keeps for each mode, of which QEMU's interfaces show nothing.
typedef struct {
    uint32_t spsr; // the current mode's
    // User and system, supervisor, abort, undefined, IRQ, FIQ, Hyp, monitor. The current mode's are
    // out of date, and are not used.
    uint32_t sp[8];
    uint32_t lr[8];
    uint32_t banked_spsr[8];
} ArmBanks;

void arm_apply_banks(const ArmBanks *banks, CpuState *state);

// Where the `ldr pc, =TARGET` that most AArch32 vectors hold leads; 0 for other instructions.
uint64_t fault_arm_vector_target(Memory *code, uint64_t address);

// The words for a fault status of AArch64, or of AArch32 with LPAE.
const char *fault_arm_long_status(unsigned status);

void arm_read_old_env(const uint8_t *env, unsigned *memo, CpuState *state);
