// Where in a translated block a vCPU may be, when its thread is stopped from outside. QEMU stores
// the pc as a block begins, and the other registers and the stack as the block goes along. Pure.
#pragma once

#include "unwind/walk.h"

#define BLOCK_MAX_POINTS 48

// One guess at how far the block has got.
typedef struct {
    uint64_t address;    // of the next instruction
    int64_t stack_shift; // for the stack pointer, if a call or a return is half done
    bool contradicted;   // the registers or the stack are not as the block would have left them
} BlockPoint;

// Lists the block's start, and each point in it at which the way to the caller has changed.
// `code` is the page that holds the pc. Returns their number, or 0 if there are too many.
unsigned block_points_find(const CpuState *state, const CodePage *code, Memory *stack,
                           BlockPoint points[BLOCK_MAX_POINTS]);

// The stack that a walk found from one of those points.
typedef struct {
    const Frame *frames;
    uint32_t depth;
    StackEnd end;
    bool contradicted;
} PointWalk;

// Returns the index of the walk to believe. If several could be the true one, it cuts that walk to
// the frames on which they agree, and makes it STACK_CUT_TORN.
unsigned block_points_choose(PointWalk *walks, unsigned count);
