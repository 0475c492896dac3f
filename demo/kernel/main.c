/* Brings the machine up, then runs the workload, saves its results and idles, in turn. */
#include "kernel/clock.h"
#include "kernel/console.h"
#include "kernel/cpu.h"
#include "kernel/entry.h"
#include "kernel/journal.h"
#include "kernel/options.h"
#include "kernel/physical.h"
#include "kernel/power.h"
#include "kernel/run.h"
#include "kernel/timer.h"
#include "kernel/vm.h"

void kernel_main(struct boot_info *boot)
{
    struct options options;
    const char *bad_word = options_parse(&options, boot->arguments);
    if (bad_word != NULL)
        power_fail("demo: bad boot argument '%s'; choose from: %s", bad_word, OPTIONS_USAGE);

    cpu_init();
    size_t zone_count = physical_init(boot->free_start, boot->free_end, options.zones_arithmetic);
    vm_init(options.regions_tree);
    bool hpet_whole = clock_init(options.hpet_whole);
    timer_init();
    journal_init(options.journal_wake);
    console_print("demo: kernel at 0x%lx, %lu zones, regions=%s zones=%s hpet=%s\n",
                  (uint64_t)KERNEL_BASE, zone_count, options.regions_tree ? "tree" : "list",
                  options.zones_arithmetic ? "arithmetic" : "scan",
                  hpet_whole ? "whole" : "halves");

    for (uint64_t run = 1;; run++) {
        run_workload(run);
        if (run == options.runs)
            power_off();
        journal_save_run(run);
        timer_idle(options.idle_ms);
    }
}
