// The registers of 32-bit Arm that QEMU keeps, but shows in none of its interfaces, or only in
// some: the banks of the A and R profiles, and the M profile's PSP, CONTROL and exception number.
//
// They lie in two blocks of QEMU's CPUARMState, its "env", which begins with r0 to r15. This file
// knows the order within each block. Where a block lies is proved against what QEMU does report.
// Everything here is pure, so that the plugin can link it.
#pragma once

#include "arch/arch.h"

// Both blocks lie within so many bytes of r0.
#define ARM_ENV_BYTES 8192
#define ARM_ENV_GENERAL_BYTES 64

typedef struct {
    const Arch *arch;
    // Indexes in its table, or -1.
    int general[16];
    int cpsr, xpsr, control, psp, unprivileged;
    // Offsets from r0; 0 while unproved.
    unsigned banks;
    unsigned m_system;
} ArmEnv;

// Any architecture will do: arm_env_applies() is then false for all but Arm.
void arm_env_init(ArmEnv *env, const Arch *arch);

// Whether these are the registers of a CPU in AArch32 for which something is hidden.
bool arm_env_applies(const ArmEnv *env, const RawRegisters *reported);

// Whether `bytes`, of ARM_ENV_GENERAL_BYTES, are the reported r0 to r15.
bool arm_env_starts_at(const ArmEnv *env, const RawRegisters *reported, const void *bytes);

// How many bytes from r0 on the functions below need: ARM_ENV_BYTES while nothing is proved.
size_t arm_env_size(const ArmEnv *env);

// Holds `bytes`, from r0 on, against what QEMU reported at the same moment. That proves where this
// CPU's block lies, confirms it, or forgets it. Returns whether it is known.
bool arm_env_prove(ArmEnv *env, const RawRegisters *reported, const uint8_t *bytes, size_t size);

// For the M profile, before Arch.interpret(): adds what `raw` lacks. False if that is unproved.
bool arm_env_complete(const ArmEnv *env, const uint8_t *bytes, RawRegisters *raw);

// For the other profiles, after it: adds the banks to a state in AArch32, if they are proved.
void arm_env_add_banks(const ArmEnv *env, const uint8_t *bytes, CpuState *state);

// All three steps, for a vCPU that stands still. If `bytes` are not its env, `state` stays as it
// is.
void arm_env_improve(ArmEnv *env, const RawRegisters *reported, const uint8_t *bytes, size_t size,
                     CpuState *state);
