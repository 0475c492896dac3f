// Decodes all of a file's code in address order, for function_bounds.h.
#pragma once

#include "object/code_map.h"

// What a block does first with the stack pointer.
typedef enum {
    FRAME_UNTOUCHED,
    FRAME_OPENED,
    FRAME_RELEASED,
} FrameUse;

typedef enum {
    EXIT_OTHER,
    EXIT_CALL,
    EXIT_RETURN,
} BlockExit;

// Instructions that run one after another, up to a call or to one that never goes on. It leaves out
// the padding and the constants that follow.
typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t callee;    // for EXIT_CALL; 0 if the call is indirect
    uint8_t first_use;  // a FrameUse
    uint8_t exit;       // a BlockExit
    bool is_start;      // of a function: it is called, or was given as one
    bool may_be_called; // a call leads to it, which may have been meant as a jump
    bool is_fresh;      // it follows a function's known end, or begins a section
    bool follows_junk;  // bytes before it are no instruction, so it may be none either
    bool opens_frame;   // anywhere in it
    bool may_switch;    // it has a jump to a computed address, and keeps its frame for that
} SweptBlock;

typedef struct {
    uint64_t from;
    uint64_t to;
    bool conditional;
} SweptJump;

typedef struct {
    GArray *blocks; // of SweptBlock, ascending and disjoint
    GArray *jumps;  // of SweptJump
} CodeSweep;

// `starts` and `ends` are arrays of uint64_t, with what is known of functions beforehand. The code
// must have its bytes, and be for a CPU that qprof knows.
CodeSweep code_sweep(const CodeMap *code, const GArray *starts, const GArray *ends);
void code_sweep_clear(CodeSweep *sweep);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CodeSweep, code_sweep_clear)
