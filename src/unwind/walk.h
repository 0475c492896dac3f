// The walk from a vCPU's registers to its stack. Pure: it runs in qprof and in the plugin alike.
#pragma once

#include "unwind/rule.h"

#define WALK_MAX_DEPTH 4096
#define WALK_MAX_STACKS 8

// The machine as one frame saw it.
typedef struct {
    uint64_t pc;
    uint64_t registers[REG_COUNT];
    uint64_t code_base;
    uint64_t stack_base;
    uint64_t record_source; // where the frame pointer was read from, or 0
    uint64_t known;
    uint8_t isa;
    uint8_t flags; // as in Frame
} WalkPoint;

// Plain data, so that a walk which the plugin began can be finished by qprof.
typedef struct {
    WalkPoint point;     // the frame to add next
    WalkPoint callee;    // the frame added last
    uint32_t rule_flags; // of the rule that led from `callee` to `point`
    uint32_t depth;
    uint32_t max_depth;
    bool left_kernel;
    bool searched; // `point` came from a search for a trap's frame
    uint32_t stack_count;
    struct {
        uint64_t low, high;
        uint64_t link; // where the pointer to this stack was read, if it was
    } stacks[WALK_MAX_STACKS];
    uint64_t broken_link; // likewise, to a stack that could not be read
    StackEnd end;
} Walk;

typedef struct WalkSource WalkSource;
struct WalkSource {
    Memory *stack;
    // The id of the code page that holds the frame, or 0 if it cannot be read.
    uint32_t (*find_page)(WalkSource *source, const Frame *frame);
    // NULL suspends the walk.
    const Rule *(*find_rule)(WalkSource *source, const Frame *frame);
};

void walk_begin(Walk *walk, const CpuState *state, uint32_t max_depth);

// Adds to `frames`, which has room for max_depth. True when the walk has ended, as walk->end
// says; false if it stopped for want of a rule, and can be run again.
bool walk_run(Walk *walk, WalkSource *source, Frame *frames);

// The address above which the rest of the stack lies, or 0 if that is not known.
uint64_t walk_point_stack(const WalkPoint *point);
