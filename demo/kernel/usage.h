/* Accounts for the time that the kernel spends serving the workload, as getrusage() reports it. */
#pragma once

#include <stdint.h>

struct usage {
    uint64_t kernel_entries; /* System calls and page faults. */
    uint64_t kernel_ticks;
};

void usage_enter_kernel(void);
void usage_leave_kernel(void);

/* Returns the usage since the last call. */
struct usage usage_take(void);
