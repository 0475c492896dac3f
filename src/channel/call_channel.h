// What the plugin and qprof say to each other when calls are recorded. The plugin then writes
// CallBatches, and no Ticks, to the channel's ring. They refer by number to the tables here, which
// it only adds to.
#pragma once

#include <stdatomic.h>

#include "expr/task_query.h"

#define CALL_MAX_BLOCKS (1U << 22)
#define CALL_MAX_PATHS (1U << 21)
#define CALL_MAX_OWNERS (1U << 18)
#define CALL_BATCH_BYTES (UINT64_C(64) * 1024)

// How a frame came to be. For a trap, its TrapCause is added.
typedef enum {
    ENTERED_AS_ROOT, // its thread was first seen there
    ENTERED_BY_CALL,
    ENTERED_BY_JUMP, // which may be a tail call
    ENTERED_BY_TRAP,
} Entered;

// A block's number, and above it how that block led to a frame.
#define LINK_SHIFT 28
#define LINK(block, entered) ((uint32_t)(entered) << LINK_SHIFT | (block))
#define LINK_BLOCK(link) ((link) % CALL_MAX_BLOCKS)
#define LINK_ENTERED(link) ((link) >> LINK_SHIFT)

typedef struct {
    Frame start;
    uint16_t size;
    uint16_t last;  // the distance from its start to its last instruction
    bool jumps;     // to a fixed address
    bool may_go_on; // instead
    int64_t reach;  // the distance from its start to that address
} CallBlock;

// Flags for the shadow stack as a witness, which never reach a recording.
enum {
    FRAME_BEFORE_BRANCH = 0x80,  // a trap struck it just as it called or returned
    FRAME_CALLEE_STRAYED = 0x40, // its callee has moved to another stack
    FRAME_CALLS_LABEL = 0x20,    // its callee starts a few bytes on, as in a retpoline
};

// The frame that a block stands for as a caller, or as the code that a trap struck. It stays in the
// block's first page, which is the only one that is known.
static inline Frame link_frame(Frame start, unsigned size, unsigned last, unsigned entered)
{
    unsigned room = PAGE_BYTES - PAGE_OFFSET(start.address);
    if (entered == ENTERED_BY_CALL) {
        start.address += size < room ? size : room;
        start.flags |= FRAME_RETURN;
    } else if (entered != ENTERED_BY_TRAP + CAUSE_FAULT && last < room) {
        start.address += last;
    }
    return start;
}

// A path is a stack of call sites. These are the empty ones.
enum {
    PATH_WHOLE,
    PATH_UNSEEN,
    PATH_INTERRUPT,
    PATH_TOO_DEEP,
    PATH_FIRST,
};

typedef struct {
    uint32_t outer; // a lower number
    uint32_t link;
} CallPath;

// A thread, as far as it is known. Number 0 is all zeros.
typedef struct {
    uint64_t space, stack;
    TaskAccount task;
} CallOwner;

// What qprof has learnt of a block from the guest's symbols.
enum {
    ADVICE_GIVEN = 1,
    ADVICE_INNER_JUMP = 2, // it stays within its function
    ADVICE_TRACED = 4,     // a function of --trace starts there
};

typedef struct {
    uint32_t owner;
    uint32_t outer; // the path of the frame from which `link` leads here
    uint32_t link;
    uint32_t entry; // the block at which this frame began
} CallKey;

// What the frames of one key have gathered since the last batch. DurationBuckets follow.
typedef struct {
    CallKey key;
    uint64_t calls, ns, instructions, idle_ns;
    uint64_t returns;
    uint64_t total_ns; // of the calls that returned
    TimedCall slowest;
    uint64_t bucket_count;
} CallSum;

// CallSums follow.
typedef struct {
    int64_t time_ns;
    uint64_t stolen_ns;
    uint64_t cpu;
} CallBatch;

typedef struct {
    // Set by qprof.
    uint32_t instruction_ns; // for the guest's clock; else 0
    uint32_t traces;
    uint8_t traced_offsets[PAGE_BYTES]; // whether a function of --trace may start there in its page
    _Atomic uint32_t paused;
    _Atomic uint8_t advice[CALL_MAX_BLOCKS];
    // Set by the plugin.
    _Atomic uint32_t block_count;
    CallBlock blocks[CALL_MAX_BLOCKS];
    CallPath paths[CALL_MAX_PATHS];
    CallOwner owners[CALL_MAX_OWNERS];
} CallChannel;
