// Finds each vCPU's state in QEMU's process, by matching memory against what QEMU reports while
// the guest is paused. It knows no offsets, and never writes to QEMU or to the guest.
#pragma once

#include "qemu/guest.h"
#include "sampler/direct/cpu_layout.h"

typedef struct CpuFinder CpuFinder;

// Fails with ERROR_UNAVAILABLE, and the reason as a clause, if the guest does not run under TCG,
// QEMU's memory cannot be read, the match cannot be proved, or QEMU does not keep the pc fresh.
// A guest that is paused, or held at power-on, stays so; cpu_finder_update() finishes its proof.
CpuFinder *cpu_finder_new(Guest *guest, GError **error);
void cpu_finder_free(CpuFinder *finder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuFinder, cpu_finder_free)

// The checks of cpu_finder_new() that need no pause.
bool cpu_finder_may_serve(const Guest *guest, GError **error);

// Call it before each round of samples, while the guest runs; it mostly just reads the clock.
// Now and then it looks for added vCPUs, and pauses the guest to prove the match again and settle
// what was ambiguous. Beyond the 0.1 s of the set-up, those pauses stay under the share
// `max_pause` (0 to 1) of the time. They are added to *paused_ns. It may change the count and the
// places. Fails with ERROR_UNAVAILABLE if the match turns out to be wrong, and with
// ERROR_GUEST_ENDED.
bool cpu_finder_update(CpuFinder *finder, double max_pause, int64_t *paused_ns, GError **error);

// `cpu` runs from 0 to the count. A place lasts until the next cpu_finder_update().
unsigned cpu_finder_count(const CpuFinder *finder);
const CpuPlace *cpu_finder_place(const CpuFinder *finder, unsigned cpu);

// How to decode what a place holds.
const CpuLayout *cpu_finder_layout(const CpuFinder *finder);

// It goes up whenever the places or the layout may have changed.
uint32_t cpu_finder_serial(const CpuFinder *finder);

// Says that a sample has met something that a stop may settle.
void cpu_finder_note_doubt(CpuFinder *finder);

// How long cpu_finder_new() kept the guest paused.
int64_t cpu_finder_setup_pause_ns(const CpuFinder *finder);
