/*
 * Kinds of work that an emulator treats very differently, and that a biased sampler therefore
 * weighs wrongly. Each round does the same work, so rounds a second is the guest's speed.
 */
#include "machine.h"

AS_WRITTEN static void phase_loops(void)
{
    spin(200000);
}

AS_WRITTEN static void phases_tiny(void)
{
    keep();
}

AS_WRITTEN static void phase_calls(void)
{
    for (unsigned i = 0; i < 20000; i++)
        phases_tiny();
    keep();
}

AS_WRITTEN static void phase_device(void)
{
    for (unsigned i = 0; i < 1200; i++)
        device_read();
    keep();
}

AS_WRITTEN static void phase_tlb(void)
{
    for (unsigned i = 0; i < 100; i++)
        tlb_flush();
    keep();
}

AS_WRITTEN static void phase_faults(void)
{
    for (unsigned i = 0; i < 150; i++)
        faults_touch(fault_arm());
    keep();
}

/* The cycles since *mark, which moves to now. */
INLINE uint64_t lap(uint64_t *mark)
{
    uint64_t before = *mark;

    *mark = cpu_cycles();
    return *mark - before;
}

AS_WRITTEN void phases_run(void)
{
    uint64_t loops = 0, calls = 0, device = 0, tlb = 0, faults = 0, other = 0;
    uint64_t mark = cpu_cycles(), reported = mark;

    for (uint64_t rounds = 1;; rounds++) {
        phase_loops();
        loops += lap(&mark);
        phase_calls();
        calls += lap(&mark);
        phase_device();
        device += lap(&mark);
        phase_tlb();
        tlb += lap(&mark);
        phase_faults();
        faults += lap(&mark);
        if (mark - reported < 100 * cpu_cycles_per_ms)
            continue;
        console_print("timing:");
        console_field("rounds", rounds);
        console_field("loops", loops);
        console_field("calls", calls);
        console_field("device", device);
        console_field("tlb", tlb);
        console_field("faults", faults);
        console_field("other", other);
        console_print(" end\n");
        other += lap(&mark);
        reported = mark;
    }
}
