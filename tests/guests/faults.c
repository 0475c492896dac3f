/* The page-fault handler, and a workload that enters it twice over. */
#include "machine.h"

/* If set, the handler touches this page before it is mapped, and so faults itself. */
static volatile char *volatile touch_again;

AS_WRITTEN void faults_touch(volatile char *page)
{
    *page = 1;
}

AS_WRITTEN void fault_handle(void)
{
    volatile char *page = touch_again;

    spin(300);
    touch_again = 0;
    if (page)
        faults_touch(page);
    else
        fault_resolve();
    keep();
}

AS_WRITTEN void nested_run(void)
{
    for (;;) {
        touch_again = fault_arm();
        faults_touch(touch_again);
    }
}
