/* Two functions that share the time three to one, and a count of their rounds. */
#include "guest.h"

enum {
    UNIT = 2000,
    ROUNDS_A_REPORT = 8000,
};

AS_WRITTEN static void split_three(void)
{
    spin(3 * UNIT);
}

AS_WRITTEN static void split_one(void)
{
    spin(UNIT);
}

AS_WRITTEN void split_run(void)
{
    for (unsigned rounds = 1;; rounds++) {
        split_three();
        split_one();
        if (rounds % ROUNDS_A_REPORT != 0)
            continue;
        console_print("timing:");
        console_field("rounds", rounds);
        console_print(" end\n");
    }
}
