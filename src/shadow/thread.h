// One thread's shadow stack: a frame for each call, trap and tail call that has not returned.
#pragma once

#include <glib.h>

#include "channel/span_channel.h"
#include "shadow/block.h"

// How far a block came.
typedef enum {
    PROGRESS_CUT_OFF = 0,
    PROGRESS_ENDED = 1,     // its last instruction began
    PROGRESS_RESTARTED = 2, // QEMU left it, to run a device access on its own
} Progress;

// The way out of a block, of which only the next block tells where it led.
typedef struct {
    ShadowBlock *from;
    uint64_t sp; // at its start
    Progress progress;
    bool requested; // the first trap that struck it was an interrupt which the code had asked for
} Edge;

// What meter.c keeps with a frame.
typedef struct {
    void *sum; // valid while `epoch` is that of the table in use
    uint64_t epoch;
    uint32_t outer, path;
    uint32_t depth;  // of the path
    uint32_t window; // the one in which its call was counted
    bool traced;
    int64_t start_ns; // by its thread's clock
    int64_t wall_ns;
} FrameNotes;

// A tail call puts a frame on top of the one that was called, which is its base. They return
// together, and the base speaks for all.
typedef struct {
    ShadowBlock *entry;
    const ShadowBlock *site; // that called, jumped or was struck; NULL for a root
    uint64_t sp;             // on entry; UINT64_MAX for a root
    uint8_t entered;         // an Entered, with a trap's cause
    uint8_t tails;           // how far above its base it is
    bool strayed;            // it has moved to another stack
    int64_t trap_since_ns;   // for journal.c
    uint64_t home;           // its stack pointer before that
    Edge struck;             // by the trap that interrupted it; without a `from` if none has
    FrameNotes notes;
} ShadowFrame;

typedef struct ShadowThread {
    ShadowFrame *frames; // the root first
    uint32_t depth;
    uint32_t room;
    bool whole; // its root is where it began
    CallOwner identity;
    uint32_t owner;    // the number of that
    bool serves_tasks; // it runs between the guest's tasks, as a scheduler's own loop does
    // For journal.c.
    JournalEntry left;
    // For meter.c.
    uint32_t traced; // frames
    int64_t clock_ns;
    // For parked.c.
    GList by_stack, by_age;
} ShadowThread;

#define SHADOW_MAX_DEPTH (1U << 16)

// It has a root, at `entry`.
ShadowThread *shadow_thread_new(ShadowBlock *entry, uint64_t sp, bool whole);
void shadow_thread_free(ShadowThread *thread);

// Makes room for another frame. False if that took forgetting the outer half.
bool shadow_thread_grow(ShadowThread *thread);

static inline ShadowFrame *thread_top(const ShadowThread *thread)
{
    return &thread->frames[thread->depth - 1];
}

static inline ShadowFrame *frame_base(ShadowFrame *frame)
{
    return frame - frame->tails;
}

static inline ShadowFrame *thread_base(const ShadowThread *thread)
{
    return frame_base(thread_top(thread));
}

static inline bool frame_is_trap(const ShadowFrame *frame)
{
    return frame->entered >= ENTERED_BY_TRAP;
}

// Whether a return from the frame would leave this stack pointer. On x86 the size of a return
// address is not always known.
static inline bool frame_returns_with(const ShadowFrame *frame, uint64_t sp)
{
    if (frame->entered != ENTERED_BY_CALL)
        return false;
    return frame->site->pushes ? sp - frame->sp - 1 < sizeof(uint64_t) : sp == frame->sp;
}

static inline bool frame_returns_to(const ShadowFrame *frame, const ShadowBlock *block)
{
    return frame->entered == ENTERED_BY_CALL && block_is_at(block, block_end(frame->site));
}

// How well a block and a stack pointer suit the code that a trap struck.
typedef enum {
    FIT_NONE,
    FIT_LOOSE,
    FIT_EXACT,
} Fit;

Fit edge_fit(const Edge *edge, const ShadowBlock *to, uint64_t sp);

// The stack in the terms of a sample, with `block` innermost. Returns its depth.
uint32_t shadow_thread_frames(const ShadowThread *thread, const ShadowBlock *block, Frame *frames,
                              uint32_t max_depth, StackEnd *end);

// Of the innermost trap; CAUSE_UNKNOWN if it is in none.
TrapCause shadow_thread_cause(const ShadowThread *thread);

// The index of that trap's frame, or 0.
static inline uint32_t thread_find_trap(const ShadowThread *thread)
{
    uint32_t index = thread->depth - 1;
    while (index > 0 && !frame_is_trap(&thread->frames[index]))
        index--;
    return index;
}
