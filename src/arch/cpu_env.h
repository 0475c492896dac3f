// Registers that QEMU keeps, but shows in none of its interfaces, or only in some.
//
// They lie in blocks within QEMU's CPUArchState, its "env", which begins with the general
// registers. A port knows the order within each block. Where a block lies is proved against what
// QEMU does report. Everything here is pure, so that the plugin can link it.
#pragma once

#include "arch/arch.h"

// The blocks lie within so many bytes of the env's start.
#define CPU_ENV_BYTES 8192
// So many of its first bytes identify it.
#define CPU_ENV_GENERAL_BYTES 64
#define CPU_ENV_MAX_REGISTERS 24

typedef struct CpuEnvOps CpuEnvOps;

// Plain data, which may be copied.
typedef struct {
    const Arch *arch;
    const CpuEnvOps *ops;               // NULL if nothing is hidden
    int indexes[CPU_ENV_MAX_REGISTERS]; // in the Arch's table, or -1; the port chooses the order
    bool may_have_system;               // some CPUs of this Arch have a system block
    // Offsets from the start; 0 while unproved.
    unsigned banks;  // the registers of the modes that are not running
    unsigned system; // registers that Arch.interpret() needs, in user mode too
} CpuEnv;

// `bytes` are those of the env, from its start.
struct CpuEnvOps {
    void (*init)(CpuEnv *env);
    // Whether something is hidden of the vCPU that reported these registers.
    bool (*applies)(const CpuEnv *env, const RawRegisters *reported);
    // Whether `bytes`, of CPU_ENV_GENERAL_BYTES, are the reported general registers.
    bool (*starts_at)(const CpuEnv *env, const RawRegisters *reported, const void *bytes);
    // How many bytes the functions below need: CPU_ENV_BYTES while nothing is proved.
    size_t (*size)(const CpuEnv *env);
    // Holds `bytes` against what QEMU reported at the same moment. That proves where this CPU's
    // block lies, confirms it, or forgets it. Returns whether it is known.
    bool (*prove)(CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes, size_t size);
    // Before Arch.interpret(): adds to `raw` from the system block. False if that is unproved.
    bool (*complete)(const CpuEnv *env, const uint8_t *bytes, RawRegisters *raw);
    // After it: adds the banks, if they are proved and the state's mode has any.
    void (*add_banks)(const CpuEnv *env, const uint8_t *bytes, CpuState *state);
    // All three steps, for a vCPU that stands still. If `bytes` are not its env, `state` stays as
    // it is.
    void (*improve)(CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes, size_t size,
                    CpuState *state);
};

// Any Arch will do.
static inline void cpu_env_init(CpuEnv *env, const Arch *arch)
{
    *env = (CpuEnv){arch, arch->env};
    if (env->ops)
        env->ops->init(env);
}

static inline bool cpu_env_applies(const CpuEnv *env, const RawRegisters *reported)
{
    return env->ops && env->ops->applies(env, reported);
}
