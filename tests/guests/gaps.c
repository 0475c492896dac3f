/* Measures the time that it is kept from running, whatever the speed of the host. */
#include "machine.h"

#ifdef GUEST_GAPS
enum {
    /* Far longer than a turn of the loop, and shorter than any exit from the guest. */
    GAP_CYCLES = 10000,
    CYCLES_A_ROUND = 1 << 28,
};

AS_WRITTEN void gaps_run(void)
{
    for (unsigned rounds = 1;; rounds++) {
        uint64_t last = cpu_cycles();
        for (uint64_t ran = 0; ran < CYCLES_A_ROUND;) {
            uint64_t now = cpu_cycles();
            ran += now - last < GAP_CYCLES ? now - last : 0;
            last = now;
        }
        console_print("timing:");
        console_field("rounds", rounds);
        console_print(" end\n");
    }
}
#endif
