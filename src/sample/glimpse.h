// Reads a running vCPU out of QEMU's process, with as little time as can be between its registers
// and its stack.
#pragma once

#include "direct/cpu_finder.h"

typedef struct {
    CpuState state;
    Memory *after;  // virtual memory, with the stack as it was just after the registers were read
    Memory *before; // the same from just before; NULL if that is no different, or was not read
    bool moved;     // the vCPU was seen to run meanwhile
} Glimpse;

typedef struct Glimpser Glimpser;

// Fails as host_ram_open() does.
Glimpser *glimpser_new(const Guest *guest, GError **error);
void glimpser_free(Glimpser *glimpser);

typedef enum {
    GLIMPSE_TAKEN,
    GLIMPSE_TOO_EARLY,  // see cpu_finder_decode()
    GLIMPSE_UNREADABLE, // with errno set
} GlimpseResult;

// The glimpse's memory lasts until the next call.
GlimpseResult glimpser_take(Glimpser *glimpser, const CpuFinder *finder, unsigned cpu,
                            Glimpse *glimpse);
