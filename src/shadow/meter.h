// Charges one vCPU's calls, time and instructions to the frames of its shadow stack, and sends the
// sums. One thread at a time may use it.
#pragma once

#include "host/cycles.h"
#include "shadow/cpu.h"
#include "shadow/sums.h"

#define METER_PERIOD_NS (200 * NS_PER_MS)

typedef struct Meter Meter;

// What all vCPUs' meters share. The functions are called in a vCPU's own thread, but for `send`.
typedef struct {
    CallChannel *channel;
    CycleClock clock;
    uint32_t instruction_ns; // for the guest's clock; else 0
    uint32_t max_depth;
    bool traces;
    bool measures_idle;
    _Atomic uint32_t spans; // that have been kept
    BatchSink send;
    // For how long the host has kept that vCPU waiting for a core, in all.
    int64_t (*waited_ns)(ShadowCpu *cpu);
} MeterSetup;

// Both are borrowed. NULL if there is no memory.
Meter *meter_new(MeterSetup *setup, ShadowCpu *cpu, uint32_t index);
void meter_free(Meter *meter);

// For shadow.c. A frame is its thread's innermost when these are called.
void meter_enter(Meter *meter, ShadowFrame *frame);
void meter_leave(Meter *meter, ShadowFrame *frame);
void meter_switch_out(Meter *meter);
void meter_switch_in(Meter *meter, bool is_new);
void meter_set_halted(Meter *meter, bool halted);
bool meter_knows_inner_jump(const Meter *meter, const ShadowBlock *block);

// These are for the vCPU's own thread. The first keeps a loop without calls from going unreported.
void meter_tick(Meter *meter);
// The vCPU's thread begins or ends a wait. Unless the guest halted, that is nobody's time.
void meter_set_asleep(Meter *meter, bool asleep);
// Opens or closes a window just before the instruction that the vCPU is about to run.
void meter_cut_at_mark(Meter *meter, bool keeps);

// These are for any thread. Sums are sent within a window, and dropped outside.
void meter_cut(Meter *meter, bool keeps);
void meter_send_if_overdue(Meter *meter);
// The time since the last event is nobody's, as when the guest is paused.
void meter_skip(Meter *meter);
