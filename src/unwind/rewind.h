// The plugin sees a vCPU as a block is about to run, but the time went to the block before.
// This takes a stack back to that block, across a call, a return or a trap.
#pragma once

#include "unwind/walk.h"

// The most frames that a rewind looks at: a trap's entry, a callee and its caller.
#define REWIND_FRAMES 3

// QEMU puts no more into one.
#define MAX_BLOCK_INSTRUCTIONS 512

// A block as it was translated. QEMU may run it at another address with the same page offset.
typedef struct {
    uint64_t address;
    uint16_t size;
    uint8_t last_size;
    uint8_t last_code[INSTRUCTION_MAX_BYTES - 1]; // its last instruction
} Block;

typedef struct RewindSource RewindSource;
struct RewindSource {
    // Fills in frame->page, and returns that page or NULL.
    const CodePage *(*find_page)(RewindSource *source, Frame *frame);
    // Whether the caller's address follows a call that can lead to the callee.
    bool (*may_call)(RewindSource *source, const Frame *caller, const Frame *callee);
    bool plain_trap_returns; // a handler ends with an ordinary return
};

// `frames` has room for one more. `shift` is how far the block about to run lies from where it was
// translated. Returns the new depth; a stack that does not fit the block stays as it is.
uint32_t rewind_stack(RewindSource *source, const Block *block, uint64_t shift, Frame *frames,
                      uint32_t depth);
