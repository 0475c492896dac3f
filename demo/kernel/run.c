#include "kernel/run.h"

#include "kernel/clock.h"
#include "kernel/console.h"
#include "kernel/entry.h"
#include "kernel/page.h"
#include "kernel/power.h"
#include "kernel/usage.h"
#include "kernel/vm.h"
#include "user/syscall.h"
#include "user/workload.h"

#define USER_STACK_SIZE (4 * PAGE_SIZE)

static uint64_t began_at;

__attribute__((noinline)) void run_begin(uint64_t number)
{
    console_print("run %lu begins\n", number);
    began_at = clock_ticks();
}

__attribute__((noinline)) void run_end(uint64_t number)
{
    uint64_t ticks = clock_ticks() - began_at;
    struct usage usage = usage_take();
    console_print("run %lu ends after %lu ms (%lu ms in %lu system calls and page faults)\n",
                  number, clock_ticks_to_ms(ticks), clock_ticks_to_ms(usage.kernel_ticks),
                  usage.kernel_entries);
}

void run_workload(uint64_t number)
{
    run_begin(number);
    /* Until the page with the workload's return address exists, no walk can get to that root. */
    if (!vm_map(USER_MEMORY_END - USER_STACK_SIZE, USER_STACK_SIZE) ||
        !vm_handle_fault(USER_MEMORY_END - PAGE_SIZE))
        power_fail("demo: cannot map the workload's stack");
    uint64_t status = entry_run_user(workload_main, USER_MEMORY_END);
    if (status != 0)
        power_fail("demo: the workload failed its check at user/workload.c:%lu", status);
    vm_unmap_all();
    run_end(number);
}
