// What the shadow stack keeps for each vCPU, and what all of them share.
#pragma once

#include "shadow/parked.h"
#include "shadow/paths.h"

typedef struct ShadowCpu ShadowCpu;

typedef struct {
    Parked *parked;
    CodeCache *code_cache; // for its limits
    // Every block since the guest's reset has been seen, so a thread that is new has just begun.
    _Atomic bool from_reset;
    CallPaths *paths; // NULL if stacks alone are wanted
    // What the registers and the guest's own variables say of the running thread. False if nothing.
    bool (*read_identity)(ShadowCpu *cpu, bool is_new, CallOwner *seen);
} ShadowMachine;

struct ShadowCpu {
    ShadowBlock *block; // that runs
    uint64_t sp;        // at its start
    uint64_t ceiling;   // a higher stack pointer has left the innermost frame
    uint64_t instructions;
    const uint8_t *env; // QEMU's
    uint8_t env_shift;  // 1 if it keeps registers twice as far apart as the blocks take them to be
    ShadowThread *thread; // NULL before the first block
    ShadowMachine *machine;
    struct Meter *meter;     // NULL unless calls are counted
    struct Journal *journal; // NULL unless switches are recorded
    bool trap_requested;     // CpuState.cause_requested, as read_cause() last saw it
    // What the CPU says of the trap that it has just entered. May be NULL.
    TrapCause (*read_cause)(ShadowCpu *cpu);
};

typedef enum {
    THREAD_NEW,
    THREAD_RESUMED,
    THREAD_RUNNING, // anywhere, so perhaps in the middle of a switch
} ThreadMoment;

// Brings the running thread's identity and owner up to date. Returns whether they changed.
bool shadow_cpu_identify(ShadowCpu *cpu, ThreadMoment moment);

// Whether the guest calls both the same thread.
bool shadow_same_task(const TaskAccount *a, const TaskAccount *b);
