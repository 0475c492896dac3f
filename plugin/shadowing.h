// Runs the shadow stack inside QEMU: the code added to each block, and each vCPU's part.
//
//   block A:  on_block(A);  ...A's code...  progress += 1;  A's last instruction
//   block B:  on_block(B):  had A ended, where did it lead, and what is the stack pointer?
//
// At the start of a block QEMU has all general registers in its env, so they are read from there.
// That costs one load, and works where the plugin interface shows no registers.
#pragma once

#include "capture/capturer.h"
#include "shadow/journal.h"
#include "shadow/meter.h"

// What the shadow stack is for. The functions are called in the vCPU's thread, and may be NULL.
typedef struct {
    MeterSetup *meter; // NULL for stacks alone; `waited_ns` is filled in
    // A nudge has been noticed. It is called twice: with the stack of the block during which the
    // nudge came, and with that of the block that begins.
    void (*nudged)(unsigned cpu, const ShadowCpu *shadow, bool stepped);
    void (*halts)(unsigned cpu, const ShadowCpu *shadow);
    void (*runs)(unsigned cpu); // at its first block, and after each halt
} ShadowUse;

void shadowing_install(const Arch *arch, unsigned max_cpus);

// For the plugin's own thread. Both arguments are in use until shadowing_detach() returns.
void shadowing_attach(const Attachment *attachment, const ShadowUse *use);
void shadowing_detach(void);

// Likewise, while it is not attached: gives the next attachment journals, or with NULL none.
void shadowing_set_journal(JournalSetup *setup);

// The rest is for any thread.

// False while QEMU has yet to drop the code that it translated before the attachment.
bool shadowing_is_ready(void);

// Has the vCPU look up at the start of its next block.
void shadowing_nudge(unsigned index);
void shadowing_nudge_all(void);

// Calls `visit` on the meter of each vCPU that has one, while that vCPU stands aside. New meters
// keep their sums if `keeps`. Not from a function of the ShadowUse.
void shadowing_visit_meters(void (*visit)(Meter *meter, unsigned cpu, void *data), void *data,
                            bool keeps);

// journal_tend() on each vCPU, as above; and journal_send_waiting().
void shadowing_tend_journals(void);
void shadowing_send_waiting(int64_t since_ns);

// The thread that the vCPU runs; NULL if it has no shadow stack. For its own thread.
const ShadowThread *shadowing_thread(unsigned index);
