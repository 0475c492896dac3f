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

// A return address follows a call, so a block that ends at one needs no decoding.
static bool undo_call(Rewind *rewind, uint32_t at, uint64_t end)
{
    if (at + 1 >= rewind->depth || was_interrupted(rewind, at + 1))
        return false;
    const Frame *caller = &rewind->frames[at + 1];
    return PAGE_OFFSET(caller->address) == PAGE_OFFSET(end) &&
           replace(rewind, at + 2, caller->address - rewind->block->size, caller,
                   caller->flags & FRAME_USER);
}

static bool undo_return(Rewind *rewind, uint32_t at, uint64_t start, const Frame *like)
{
    Frame caller = rewind->frames[at];
    Frame callee;
    bool user = caller.flags & FRAME_USER;
    caller.flags |= FRAME_RETURN;
    if (!rewind->source->find_page(rewind->source, &caller) ||
        !block_frame(rewind, start, like, user, &callee) ||
        !rewind->source->may_call(rewind->source, &caller, &callee) ||
        !replace(rewind, at, start, like, user))
        return false;
    rewind->frames[1] = caller;
    return true;
}

typedef struct {
    Memory memory;
    const CodePage *page;
    uint64_t start;
} PageMemory;

static bool read_page(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const CodePage *page = ((PageMemory *)memory)->page;
    if (!page || PAGE_START(address) != ((PageMemory *)memory)->start)
        return false;
    memcpy(buffer, page->bytes + PAGE_OFFSET(address), size);
    return true;
}

// In some encodings an earlier instruction can make any of them conditional.
static bool is_in_conditional_run(const Rewind *rewind, const Frame *like, uint64_t address)
{
    const IsaInfo *info = isa_info(like->isa);
    if (!info->skip_conditional)
        return false;
    Frame frame = {address, 0, like->flags, like->isa};
    PageMemory code = {{read_page},
                       rewind->source->find_page(rewind->source, &frame),
                       PAGE_START(frame_code_address(&frame))};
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

// False if the block cannot be in that encoding.
static bool decode_last(const Block *block, Isa isa, uint64_t start, Instruction *last)
{
    uint64_t address = start + block->size - block->last_size;
    return (start | address) % isa_info(isa)->alignment == 0 &&
           isa_decode(isa, block->last_code, block->last_size, address, last) &&
           last->length == block->last_size;
}

static bool ran_on(const Rewind *rewind, const Frame *next, uint64_t start)
{
    uint64_t end = start + rewind->block->size;
    Instruction last;
    return next->address == end && decode_last(rewind->block, next->isa, start, &last) &&
           (last.conditional || is_in_conditional_run(rewind, next, end - last.length) ||
            last.flow == FLOW_NEXT || last.flow == FLOW_SYSTEM_CALL);
}

// For a block in the encoding `isa`, whose last instruction does not name its target.
static bool undo_indirect(Rewind *rewind, uint32_t at, uint64_t start, Isa isa)
{
    Frame like = rewind->frames[at];
    like.isa = isa;
    bool user = like.flags & FRAME_USER;
    Instruction last;
    if (!decode_last(rewind->block, isa, start, &last))
        return false;
    // An interrupt may come between any two blocks. These cases cannot tell, so they assume one
    // wherever the stack shows it.
    bool before_trap = at == 0 && was_interrupted(rewind, 1);
    switch (last.flow) {
    case FLOW_RETURN:
        if (undo_return(rewind, at, start, &like))
            return true;
        return rewind->source->plain_trap_returns && !before_trap &&
               replace(rewind, at, start, &like, false);
    case FLOW_JUMP_INDIRECT:
        return !before_trap && replace(rewind, at + 1, start, &like, user);
    case FLOW_TRAP_RETURN:
        // A kernel frame with nothing above it may be the entry of the next trap.
        return !before_trap && (user || at + 1 < rewind->depth) &&
               replace(rewind, at, start, &like, false);
    default:
        return false;
    }
}

static bool names_target(const Block *block, Isa isa, uint64_t start, Flow flow, const Frame *next)
{
    Instruction last;
    return decode_last(block, isa, start, &last) && last.flow == flow && last.has_target &&
           last.target == next->address;
}

// Tries the idea that the block, at `start`, led to frame number `at`. QEMU does not tell which of
// two interworking encodings a block is in, and a call in one may read as a return in the other. So
// the ways that an address proves come first.
static bool undo(Rewind *rewind, uint32_t at, uint64_t start)
{
    const Block *block = rewind->block;
    const Frame next = rewind->frames[at];
    bool user = next.flags & FRAME_USER;
    uint64_t end = start + block->size;
    Instruction last;
    bool is_call = decode_last(block, next.isa, start, &last) && last.flow == FLOW_CALL;
    // It was left half way, by a fault or to repeat a device access.
    bool inside = next.address < end && (next.address > start || (at > 0 && next.address == start));
    if (inside || ran_on(rewind, &next, start))
        return replace(rewind, at + 1, start, &next, user);
    if (undo_call(rewind, at, end))
        return true;
    if (names_target(block, next.isa, start, FLOW_JUMP, &next))
        return replace(rewind, at + 1, start, &next, user);
    // The stub of a recorded trap stands under the handler that it has jumped to.
    if (!is_call && is_under_handler(rewind, at, end))
        return replace(rewind, at + 2, start, &next, user);

    const IsaInfo *info = isa_info(next.isa);
    if (!info->interworks || rewind->source->plain_trap_returns)
        return undo_indirect(rewind, at, start, next.isa);
    return !names_target(block, next.isa, start, FLOW_CALL, &next) &&
           !names_target(block, info->other_isa, start, FLOW_CALL, &next) &&
           (undo_indirect(rewind, at, start, next.isa) ||
            undo_indirect(rewind, at, start, info->other_isa));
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
