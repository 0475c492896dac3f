// What the plugin and qprof say to each other about switches of threads. The plugin writes arrays
// of JournalEntry to the channel's ring of spans. They refer to the tables of the CallChannel.
#pragma once

#include "channel/call_channel.h"

#define JOURNAL_BATCH_ENTRIES 1024

typedef struct {
    Span span;
    uint32_t cpu;
    uint32_t owner;
    uint32_t path;  // of the callers
    uint32_t block; // the innermost; a trap's entry
} JournalEntry;

typedef struct {
    // Set by qprof.
    uint32_t wanted;
    _Atomic uint32_t switches; // spans are sent while this is odd
    _Atomic uint32_t without_traps;
    // Set by the plugin.
    _Atomic uint32_t switches_done; // the ring has had every span from before these
} SpanControl;
