// Function marks: notices when a vCPU enters the start or the stop function.
#pragma once

#include <stdatomic.h>

#include "api/qemu_api.h"

extern _Atomic bool marks_gate;

// The gate is open unless a start mark is still to come, or a stop mark has come. The vCPU that
// enters the function moves it, just before the function's first instruction.
static inline bool marks_gate_is_open(void)
{
    return atomic_load_explicit(&marks_gate, memory_order_relaxed);
}

// Both are called in that vCPU's thread.
typedef struct {
    bool (*may_open)(void); // if not, this entry into the start function is passed over
    void (*moved)(unsigned cpu, bool open);
} GateWatcher;

void marks_watch_gate(const GateWatcher *watcher);

// Whether the gate may move at this instruction, which may lie in the middle of its block.
// Only while that block is being translated.
bool marks_lie_at(const QemuInstruction *instruction);

// Call it first, so that an instruction's other callbacks run after its mark's. False if there is
// no memory for it.
bool marks_install(void);

// The rest is for the plugin's own thread. It takes a MarkChannel's descriptor.
bool marks_attach(int fd);
void marks_detach(void);
