/* One timed run of the workload. */
#pragma once

#include <stdint.h>

/* Runs the workload in ring 3. If that finds its memory wrong, the machine ends. */
void run_workload(uint64_t number);

/* Entered once a run, at its beginning and at its end, so that they can serve as marks. */
void run_begin(uint64_t number);
void run_end(uint64_t number);
