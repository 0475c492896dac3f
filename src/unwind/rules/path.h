// The ways through a piece of code, each run on a Machine. For the scanners' own use.
#pragma once

#include <glib.h>

#include "unwind/rules/machine.h"
#include "unwind/rules/scan.h"

typedef struct {
    uint64_t address;
    unsigned calls;
    bool in_call;         // `address` follows a call, whose effects are still to be applied
    bool overran;         // it ran off the function's end after a call
    bool took_trap_pc;    // before its first call, it read where the trap returns to
    bool loaded_link;     // since its last call, it has loaded the link register
    bool entered_callee;  // it went into a callee that leaves by a return from a trap
    bool restored_floats; // it ran a conditional load of s16 to s31
    Machine machine;
} Path;

// Ways with the fewest calls are followed first, since any call might never return.
typedef struct {
    const ScanRequest *request;
    const IsaInfo *info;
    GQueue waiting;
    GHashTable *visited;
    unsigned budget;
    bool within_function;
    MachineWorld world;
} Paths;

typedef enum {
    PATH_ENDED,
    PATH_CALLS, // the rest of it waits its turn
    PATH_ARRIVED,
    PATH_RETURNS,
    PATH_LEAVES_TRAP,
    PATH_JUMPS
} PathEnd;

// Begins with no way; paths_add() starts one with every register as it is.
void paths_init(Paths *paths, const ScanRequest *request);
void paths_clear(Paths *paths);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Paths, paths_clear)

Path *paths_add(Paths *paths, uint64_t address);

// The next way to follow, which the caller frees; NULL if none is left.
Path *paths_next(Paths *paths);

// Follows one way until it ends, reaches `goal` if there is one, or comes to a call.
PathEnd paths_follow(Paths *paths, Path *path, const uint64_t *goal);
