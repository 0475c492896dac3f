// Follows a trap handler's code from its vector, to learn which instructions belong to it and what
// it has done to the registers by each.
#pragma once

#include <glib.h>

#include "arch/isa.h"

typedef struct {
    uint64_t address;
    uint64_t changed;  // a bit per Register
    int64_t sp_offset; // from the entry's; meaningless if REG_SP has changed otherwise
    unsigned calls;    // on the shortest way here
    bool after_call;
} HandlerPoint;

// A table of HandlerPoint, by a pointer to the address. Calls are stepped over. `ends_at` says
// where the code after a call is another function's, as that call never returns.
GHashTable *handler_trace(Memory *code, Isa isa, uint64_t entry,
                          bool (*ends_at)(void *context, uint64_t address), void *context);
