#include "unwind/rewind.h"

#include <string.h>

typedef struct {
    RewindSource *source;
    const Block *block;
    Frame *frames;
    uint32_t depth;
} Rewind;

static bool was_interrupted(const Rewind *rewind, uint32_t index)
{
    return index < rewind->depth && !(rewind->frames[index].flags & FRAME_RETURN);
}

// Makes the block's frame, if its last instruction really lies there.
static bool block_frame(const Rewind *rewind, uint64_t start, const Frame *like, bool user,
                        Frame *frame)
{
    const Block *block = rewind->block;
    uint64_t last = start + block->size - block->last_size;
    // A kernel may leave by way of a trampoline, so that its block seems to lead to user code.
    if (user && (last ^ like->address) >> 63)
        return false;
    *frame = (Frame){.address = last, .flags = user ? FRAME_USER : 0, .isa = like->isa};
    const CodePage *page = rewind->source->find_page(rewind->source, frame);
    size_t size = PAGE_BYTES - PAGE_OFFSET(last);
    if (size > block->last_size)
        size = block->last_size;
    if (!page || memcmp(page->bytes + PAGE_OFFSET(last), block->last_code, size) != 0)
        return false;
    frame->address = start;
    return PAGE_START(start) == PAGE_START(last) ||
           rewind->source->find_page(rewind->source, frame);
}

// Puts the block in the place of the first `dropped` frames.
static bool replace(Rewind *rewind, uint32_t dropped, uint64_t start, const Frame *like, bool user)
{
    Frame frame;
    if (!block_frame(rewind, start, like, user, &frame))
        return false;
    memmove(rewind->frames + 1, rewind->frames + dropped, (rewind->depth - dropped) * sizeof frame);
    rewind->frames[0] = frame;
    rewind->depth += 1 - dropped;
    return true;
}

static bool undo_return(Rewind *rewind, uint32_t at, uint64_t start)
{
    Frame caller = rewind->frames[at];
    Frame callee;
    bool user = caller.flags & FRAME_USER;
    caller.flags |= FRAME_RETURN;
    if (!rewind->source->find_page(rewind->source, &caller) ||
        !block_frame(rewind, start, &caller, user, &callee) ||
        !rewind->source->may_call(rewind->source, &caller, &callee) ||
        !replace(rewind, at, start, &caller, user))
        return false;
    rewind->frames[1] = caller;
    return true;
}

typedef struct {
    Memory memory;
    const CodePage *page;
} PageMemory;

static bool read_page(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const CodePage *page = ((PageMemory *)memory)->page;
    if (!page || PAGE_START(address) != page->address)
        return false;
    memcpy(buffer, page->bytes + PAGE_OFFSET(address), size);
    return true;
}

// In Thumb code an earlier instruction can make any of them conditional.
static bool is_in_conditional_run(const Rewind *rewind, const Frame *like, uint64_t address)
{
    const IsaInfo *info = isa_info(like->isa);
    if (!info->skip_conditional)
        return false;
    Frame frame = {address, 0, like->flags, like->isa};
    PageMemory code = {{read_page}, rewind->source->find_page(rewind->source, &frame)};
    return info->skip_conditional(&code.memory, address) != address;
}

// Whether the frame under number `at` is the stub of a recorded trap, which the block is part of.
static bool is_under_handler(const Rewind *rewind, uint32_t at, uint64_t end)
{
    const Frame *frames = rewind->frames;
    return at + 1 < rewind->depth && !was_interrupted(rewind, at + 1) &&
           end - frames[at + 1].address < TRAP_STUB_BYTES &&
           !rewind->source->may_call(rewind->source, &frames[at + 1], &frames[at]);
}

// Tries the idea that the block, at `start`, led to frame number `at`.
static bool undo(Rewind *rewind, uint32_t at, uint64_t start)
{
    const Block *block = rewind->block;
    const Frame next = rewind->frames[at];
    bool user = next.flags & FRAME_USER;
    uint64_t end = start + block->size;
    Instruction last;
    if (!isa_decode(next.isa, block->last_code, block->last_size, end - block->last_size, &last))
        return false;
    // It was left half way, by a fault or to repeat a device access; or it loops; or it ran on.
    bool inside = next.address < end && (next.address > start || (at > 0 && next.address == start));
    bool ran_on =
        next.address == end &&
        (last.conditional || is_in_conditional_run(rewind, &next, end - block->last_size) ||
         last.flow == FLOW_NEXT || last.flow == FLOW_SYSTEM_CALL);
    if (inside || ran_on || (last.flow == FLOW_JUMP && next.address == last.target))
        return replace(rewind, at + 1, start, &next, user);

    // The stub of a recorded trap stands under the handler that it has jumped to.
    if (last.flow != FLOW_CALL && is_under_handler(rewind, at, end))
        return replace(rewind, at + 2, start, &next, user);

    // An interrupt may come between any two blocks. These cases cannot tell, so they assume one
    // wherever the stack shows it.
    bool before_trap = at == 0 && was_interrupted(rewind, 1);
    switch (last.flow) {
    case FLOW_CALL: {
        const Frame *caller = &rewind->frames[at + 1];
        return at + 1 < rewind->depth && (caller->flags & FRAME_RETURN) &&
               PAGE_OFFSET(caller->address) == PAGE_OFFSET(end) &&
               replace(rewind, at + 2, caller->address - block->size, caller, user);
    }
    case FLOW_RETURN:
        if (undo_return(rewind, at, start))
            return true;
        return rewind->source->plain_trap_returns && !before_trap &&
               replace(rewind, at, start, &next, false);
    case FLOW_JUMP_INDIRECT:
        return !before_trap && replace(rewind, at + 1, start, &next, user);
    case FLOW_TRAP_RETURN:
        // A kernel frame with nothing above it may be the entry of the next trap.
        return !before_trap && (user || at + 1 < rewind->depth) &&
               replace(rewind, at, start, &next, false);
    default:
        return false;
    }
}

uint32_t rewind_stack(RewindSource *source, const Block *block, uint64_t shift, Frame *frames,
                      uint32_t depth)
{
    Rewind rewind = {source, block, frames, depth};
    if (depth == 0 || block->last_size == 0 || block->last_size > sizeof block->last_code ||
        block->last_size > block->size)
        return depth;
    for (uint32_t at = 0; at < 2 && was_interrupted(&rewind, at); at++) {
        if (undo(&rewind, at, block->address + shift) ||
            (shift && undo(&rewind, at, block->address)))
            break;
    }
    return rewind.depth;
}
