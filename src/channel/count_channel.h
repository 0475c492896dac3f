// What the plugin and qprof say to each other when instructions are counted. The plugin then
// writes Counts, and no Ticks, to the channel's ring. CountControl serves for calls too.
#pragma once

#include <stdatomic.h>

#include "base/sample.h"

#define COUNT_RUN_LENGTH 17
#define COUNT_PRIVILEGE_API 2 // the first plugin API that can read registers

// Consecutive instructions in one page. Only the last can fault or jump, so all run equally often.
typedef struct {
    uint64_t address;
    uint32_t page;
    uint8_t flags;
    uint8_t isa;
    uint8_t length;
    uint8_t sizes[COUNT_RUN_LENGTH];
} CountedRun;

typedef struct {
    CountedRun run;
    uint64_t times; // since its last Count on this vCPU
    int64_t time_ns;
    uint32_t cpu;
} Count;

typedef enum {
    COUNT_FINE,
    COUNT_TOO_LATE, // code has been translated without counters, and QEMU cannot drop it
    COUNT_NO_ROOM,
    COUNT_NO_ENV, // the shadow stack did not find the stack pointer in QEMU's memory
    COUNT_BEHIND, // qprof has left too much unread
} CountProblem;

typedef struct {
    // Set by qprof.
    _Atomic uint32_t switches; // counting is on while this is odd
    // Set by the plugin.
    _Atomic uint32_t switches_done; // the ring has had every Count from before these
    _Atomic uint32_t problem;
    _Atomic uint32_t sent_at_exit; // QEMU is exiting, and the ring has had every Count
} CountControl;
