#include "shadow/thread.h"

#define FIRST_ROOM 16
// How far a block may be taken to move the stack pointer, where its code does not tell.
#define UNKNOWN_STEP (64 * 1024)

ShadowThread *shadow_thread_new(ShadowBlock *entry, uint64_t sp, bool whole)
{
    ShadowThread *thread = g_new(ShadowThread, 1);
    // At a reset the stack pointer may be 0, which as a label would stand for no stack.
    *thread =
        (ShadowThread){g_new(ShadowFrame, FIRST_ROOM), 1, FIRST_ROOM, whole, {.stack = sp | 1}};
    thread->by_stack.data = thread->by_age.data = thread;
    thread->frames[0] = (ShadowFrame){entry, .sp = UINT64_MAX};
    return thread;
}

void shadow_thread_free(ShadowThread *thread)
{
    if (thread)
        g_free(thread->frames);
    g_free(thread);
}

bool shadow_thread_grow(ShadowThread *thread)
{
    if (thread->room < SHADOW_MAX_DEPTH) {
        thread->room *= 2;
        thread->frames = g_renew(ShadowFrame, thread->frames, thread->room);
        return true;
    }
    ShadowFrame *root = frame_base(&thread->frames[thread->depth / 2]);
    thread->depth -= root - thread->frames;
    memmove(thread->frames, root, thread->depth * sizeof *root);
    root = thread->frames;
    *root = (ShadowFrame){root->entry, .sp = UINT64_MAX, .struck = root->struck,
                          .notes = {.outer = PATH_UNSEEN, .path = PATH_UNSEEN}};
    thread->whole = false;
    thread->traced = 0;
    for (uint32_t i = 0; i < thread->depth; i++)
        thread->traced += thread->frames[i].notes.traced;
    return false;
}

Fit edge_fit(const Edge *edge, const ShadowBlock *to, uint64_t sp)
{
    const ShadowBlock *from = edge->from;
    bool anywhere = edge->progress == PROGRESS_ENDED && block_is_indirect(from);
    if (!anywhere && !block_is_at(to, block_end(from)) && !block_count_from(from, to) &&
        !(from->has_target && block_is_at(to, from->target)))
        return FIT_NONE;
    if (from->sp_known && movement_allows(from->within, edge->sp, sp))
        return FIT_EXACT;
    if (from->loads_sp || from->flow == FLOW_TRAP_RETURN)
        return FIT_LOOSE;
    return !from->sp_known && movement_allows((Movement){-UNKNOWN_STEP, UNKNOWN_STEP}, edge->sp, sp)
               ? FIT_LOOSE
               : FIT_NONE;
}

static Frame frame_of_site(const ShadowFrame *callee)
{
    const ShadowBlock *site = callee->site;
    const ShadowFrame *caller = callee - 1 - callee[-1].tails;
    bool trap = frame_is_trap(callee);
    bool between_blocks = trap && caller->struck.progress == PROGRESS_ENDED;
    Frame frame = link_frame(site->start, site->size, block_last(site) - site->start.address,
                             between_blocks ? ENTERED_BY_TRAP : callee->entered);
    if (between_blocks && (site->flow == FLOW_CALL || block_is_indirect(site)))
        frame.flags |= FRAME_BEFORE_BRANCH;
    if (!trap && callee->strayed)
        frame.flags |= FRAME_CALLEE_STRAYED;
    if (!trap && site->has_target && site->target - block_end(site) < INSTRUCTION_MAX_BYTES)
        frame.flags |= FRAME_CALLS_LABEL;
    return frame;
}

uint32_t shadow_thread_frames(const ShadowThread *thread, const ShadowBlock *block, Frame *frames,
                              uint32_t max_depth, StackEnd *end)
{
    uint32_t depth = 0;
    frames[depth++] = block->start;
    *end = thread->whole ? STACK_WHOLE : STACK_CUT_UNSEEN;
    for (const ShadowFrame *frame = thread_top(thread); frame > thread->frames; frame--) {
        if (frame->entered == ENTERED_BY_JUMP)
            continue;
        if (depth >= max_depth) {
            *end = STACK_CUT_DEPTH;
            break;
        }
        frames[depth++] = frame_of_site(frame);
    }
    return depth;
}

TrapCause shadow_thread_cause(const ShadowThread *thread)
{
    uint32_t trap = thread_find_trap(thread);
    return trap ? thread->frames[trap].entered - ENTERED_BY_TRAP : CAUSE_UNKNOWN;
}
