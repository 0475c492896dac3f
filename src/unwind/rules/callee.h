// What a call does for its caller, as far as the called code shows.
#pragma once

#include "arch/isa.h"

typedef enum {
    CALLEE_MAY_RETURN, // also where that cannot be told
    CALLEE_NEVER_RETURNS,
    CALLEE_LEAVES_TRAP, // its only way out is a return from a trap
} CalleeFate;

#define CALLEE_CACHE_ENTRIES 4096

// Remembers fates. All zeros is an empty one.
typedef struct {
    uint64_t program; // set by the user: the same address holds the same code while this stays
    struct {
        uint64_t program;
        uint64_t target;
        CalleeFate fate;
    } entries[CALLEE_CACHE_ENTRIES];
} CalleeCache;

// `cache` may be NULL.
CalleeFate callee_fate(Isa isa, Memory *code, const Instruction *call, CalleeCache *cache);

// A bit for each general register that outlasts the call. Compilers know which registers their own
// straight helpers leave alone, and may keep a return address in one.
uint32_t callee_keeps(Isa isa, Memory *code, const Instruction *call);

// Hands each instruction of a helper that runs straight to its return to `visit`. False, perhaps
// after some of them, if the callee is no such helper.
bool callee_run_straight(Isa isa, Memory *code, const Instruction *call,
                         void (*visit)(void *context, const Instruction *), void *context);
