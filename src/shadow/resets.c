#include "shadow/resets.h"

#include "shadow/journal.h"
#include "shadow/shadow.h"

static bool comes_to_vector(const ResetWatch *watch, const ShadowBlock *from, const ShadowBlock *to)
{
    return watch->knows_vector && to->start.address == watch->vector &&
           !(from->has_target && from->target == watch->vector);
}

void reset_watch_step(ResetWatch *watch, ShadowCpu *cpu, bool is_boot_cpu, const ShadowBlock *block,
                      uint32_t reported)
{
    if (!cpu->thread) {
        *watch = (ResetWatch){reported, block->start.address, cpu->machine->from_reset};
        return;
    }
    bool heard = reported != watch->reported;
    bool seen = comes_to_vector(watch, cpu->block, block);
    if (seen && watch->ahead && !heard && is_boot_cpu) {
        // QEMU knows of no reset, so the guest began elsewhere, as from a snapshot.
        seen = watch->knows_vector = watch->ahead = false;
        cpu->machine->from_reset = false;
    }
    bool missed = heard && !seen && !watch->ahead;
    watch->ahead = heard ? seen && watch->ahead : seen || watch->ahead;
    watch->reported = reported;
    if (!seen && !missed)
        return;
    shadow_restart(cpu);
    if (missed)
        cpu->machine->from_reset = false;
    if (is_boot_cpu)
        parked_clear(cpu->machine->parked);
    if (is_boot_cpu && cpu->journal)
        journal_note_reset(cpu->journal);
}
