#include "sample/capture.h"

#include <string.h>

typedef struct {
    Memory memory;
    const uint8_t *pieces;
    size_t size;
} CopiedStack;

static bool read_copy(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const CopiedStack *copy = (const CopiedStack *)memory;
    StackPiece piece;
    for (size_t at = 0; copy->size - at >= sizeof piece; at += piece.size) {
        memcpy(&piece, copy->pieces + at, sizeof piece);
        at += sizeof piece;
        if (piece.size > copy->size - at)
            return false;
        uint64_t offset = address - piece.address;
        if (offset < piece.size && size <= piece.size - offset) {
            memcpy(buffer, copy->pieces + at + offset, size);
            return true;
        }
    }
    return false;
}

static bool finish_walk(const Capture *capture, const uint8_t *rest, size_t size,
                        const PagedMemory *now, Collector *collector, Stack *stack)
{
    PendingWalk pending;
    if (size < sizeof pending)
        return false;
    memcpy(&pending, rest, sizeof pending);
    Walk *walk = &pending.walk;
    if (walk->depth != capture->depth || walk->stack_count - 1 >= WALK_MAX_STACKS ||
        (walk->depth == 0 && (walk->failed || (walk->point.flags & FRAME_RETURN))))
        return false;
    walk->max_depth = MIN(walk->max_depth, WALK_MAX_DEPTH);
    CopiedStack copy = {{read_copy}, rest + sizeof pending, size - sizeof pending};
    PagedMemory interrupted;
    stack->trap = pending.trap.stack ? &pending.trap : NULL;
    if (stack->trap && now)
        stack->trap_code = paged_memory_init(&interrupted, now->arch, &pending.trap.interrupted.mmu,
                                             now->physical);
    // A vCPU that halted long ago has left its stack alone.
    bool live = capture->kind == CAPTURE_EARLIER_HALT && stack->code;
    collector_finish_walk(collector, stack, walk, live ? stack->code : &copy.memory);
    stack->trap = NULL;
    stack->trap_code = NULL;
    Atlas *atlas = collector_atlas(collector)->data;
    stack_links_learn(&atlas->links, walk);
    return true;
}

// By the guest's clock, a sample falls on one instruction of the block that ran before.
static void find_instruction(const Capture *capture, const Collector *collector, Frame *top)
{
    const Block *block = &capture->previous;
    const CodePage *page = atlas_page(collector_atlas(collector)->data, top->page);
    size_t offset = PAGE_OFFSET(top->address);
    if (!page || offset != PAGE_OFFSET(block->address))
        return;
    uint16_t offsets[MAX_BLOCK_INSTRUCTIONS];
    uint32_t count = 0;
    size_t last = offset + block->size - block->last_size;
    for (Instruction next; offset < last; offset += next.length) {
        if (offset >= PAGE_BYTES || count == MAX_BLOCK_INSTRUCTIONS - 1 ||
            !isa_decode(top->isa, page->bytes + offset,
                        MIN(PAGE_BYTES - offset, INSTRUCTION_MAX_BYTES), page->address + offset,
                        &next))
            return;
        offsets[count++] = offset;
    }
    offsets[count] = offset;
    if (offset == last && last < PAGE_BYTES && capture->guest_ticks.instructions_ago <= count)
        top->address =
            PAGE_START(top->address) + offsets[count - capture->guest_ticks.instructions_ago];
}

bool capture_to_stack(const Capture *capture, size_t size, PagedMemory *now, Collector *collector,
                      Stack *stack)
{
    size_t frame_bytes = capture->depth * sizeof(Frame);
    if (capture->depth > WALK_MAX_DEPTH || size - sizeof *capture < frame_bytes ||
        capture->end >= STACK_END_COUNT)
        return false;
    const uint8_t *frames = (const uint8_t *)(capture + 1);
    stack->state = capture->state;
    stack->code = now ? &now->memory : NULL;
    stack->depth = capture->depth;
    stack->end = capture->end;
    memcpy(stack->frames, frames, frame_bytes);
    bool ended = collector_check_calls(collector, stack) || capture->finished;
    if (!ended && !finish_walk(capture, frames + frame_bytes, size - sizeof *capture - frame_bytes,
                               now, collector, stack))
        return false;
    collector_rewind(collector, stack, &capture->previous, capture->shift);
    if (stack->depth > 0 && capture->guest_ticks.count)
        find_instruction(capture, collector, &stack->frames[0]);
    return stack->depth > 0;
}
