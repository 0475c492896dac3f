// Function marks have a socket of their own, so that they work beside any sampler. The plugin
// sends a ChannelHello, and qprof answers with two descriptors, of which the first is a
// MarkChannel.
#pragma once

#include <stdatomic.h>

#include "placement/function_entry.h"

typedef enum {
    MARK_START,
    MARK_STOP,
    MARK_COUNT,
    MARK_NEITHER = MARK_COUNT,
    MARK_PASSING, // a vCPU is just now noting one
} MarkRole;

typedef struct {
    uint32_t entry_count;    // 0 if there is no such mark
    _Atomic uint64_t offset; // of the function's file, as far as qprof knows
    _Atomic int64_t time_ns; // set by the plugin when it comes
    Signature entries[FUNCTION_MAX_ENTRIES];
} MarkSlot;

typedef struct {
    // A MarkRole. qprof sets it to the mark that it awaits, and the vCPU that gets there moves it
    // on:
    //   START -> PASSING -> STOP -> PASSING -> NEITHER
    _Atomic uint32_t awaited;
    // Set by the plugin if it cannot have QEMU translate that again.
    uint32_t misses_old_code;
    _Atomic uint64_t translated_blocks; // by QEMU, while the stop mark was awaited
    MarkSlot slots[MARK_COUNT];
} MarkChannel;
