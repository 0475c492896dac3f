#include "sampler/plugin/capture.h"

#include <string.h>

#include "sampler/plugin/call_path.h"
#include "unwind/stack_copy.h"

// Virtual memory with the plugin's mappings, and elsewhere the page tables as they are by now.
typedef struct {
    Memory memory;
    PagedMemory *now;
    const uint8_t *mappings;
    uint32_t count;
} MappedMemory;

static bool read_mapped(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const MappedMemory *mapped = (const MappedMemory *)memory;
    Memory *physical = mapped->now->physical;
    for (uint32_t i = 0; i < mapped->count; i++) {
        PageMapping mapping;
        memcpy(&mapping, mapped->mappings + i * sizeof mapping, sizeof mapping);
        if (mapping.address == PAGE_START(address))
            return physical->read(physical, PAGE_START(mapping.physical) + PAGE_OFFSET(address),
                                  buffer, size);
    }
    return mapped->now->memory.read(&mapped->now->memory, address, buffer, size);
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
    CopiedStack copy = copied_stack_open(rest + sizeof pending, size - sizeof pending);
    PagedMemory interrupted;
    stack->trap = pending.trap.stack ? &pending.trap : NULL;
    MappedMemory mapped = {
        {read_mapped}, &interrupted, rest + size, capture->maps_trap ? capture->mapping_count : 0};
    if (stack->trap && now) {
        paged_memory_init(&interrupted, now->arch, &pending.trap.interrupted.mmu, now->physical);
        stack->trap_code = &mapped.memory;
    }
    // A vCPU that halted long ago has left its stack alone.
    bool live = capture->kind == CAPTURE_EARLIER_HALT && stack->code;
    CopiedStack beyond_trap = copied_stack_next_space(&copy);
    stack->trap_stack = live ? NULL : &beyond_trap.memory;
    collector_finish_walk(collector, stack, walk, live ? stack->code : &copy.memory);
    stack->trap_stack = NULL;
    stack->trap = NULL;
    stack->trap_code = NULL;
    CodeCache *code_cache = collector_code_cache(collector)->data;
    stack_links_learn(&code_cache->links, walk);
    return true;
}

// By the guest's clock, a sample falls on one instruction of the block that ran before.
static void find_instruction(const Capture *capture, const Collector *collector, Frame *top)
{
    const Block *block = &capture->previous;
    const CodePage *page = code_cache_page(collector_code_cache(collector)->data, top->page);
    size_t offset = PAGE_OFFSET(top->address);
    if (!page || offset != PAGE_OFFSET(block->address))
        return;
    uint16_t offsets[MAX_BLOCK_INSTRUCTIONS];
    uint32_t count = 0;
    size_t last = offset + block->size - block->last_size;
    for (Instruction next; offset < last; offset += next.length) {
        // The decoder would take a far call's two instructions for one, so it never sees the last.
        if (offset >= PAGE_BYTES || count == MAX_BLOCK_INSTRUCTIONS - 1 ||
            !isa_decode(top->isa, page->bytes + offset,
                        MIN(MIN(PAGE_BYTES, last) - offset, INSTRUCTION_MAX_BYTES),
                        PAGE_START(top->address) + offset, &next))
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
    size_t mapping_bytes = capture->mapping_count * sizeof(PageMapping);
    if (capture->depth > WALK_MAX_DEPTH || capture->mapping_count > CAPTURE_MAX_MAPPINGS ||
        size - sizeof *capture < frame_bytes + mapping_bytes || capture->end >= STACK_END_COUNT)
        return false;
    const uint8_t *frames = (const uint8_t *)(capture + 1);
    const uint8_t *rest = frames + frame_bytes;
    size_t rest_bytes = size - sizeof *capture - frame_bytes - mapping_bytes;
    MappedMemory mapped = {
        {read_mapped}, now, rest + rest_bytes, capture->maps_trap ? 0 : capture->mapping_count};
    stack->state = capture->state;
    stack->task = capture->task;
    stack->captured_ns = capture->time_ns;
    stack->code = now ? &mapped.memory : NULL;
    stack->depth = capture->depth;
    stack->end = capture->end;
    stack->trail = capture->trail;
    memcpy(stack->frames, frames, frame_bytes);
    stack->owner = (StackOwner){capture->owner_space, capture->owner_stack};
    if (capture->shadowed) {
        stack->code = NULL;
        stack->shadowed = true;
        for (uint32_t i = 0; i < stack->depth && capture->kind != CAPTURE_WITNESS; i++)
            stack->frames[i].flags &= FRAME_USER | FRAME_RETURN;
        call_path_drop_loader(collector, stack);
        return stack->depth > 0;
    }
    bool sound = collector_check_calls(collector, stack) || capture->finished ||
                 finish_walk(capture, rest, rest_bytes, now, collector, stack);
    if (sound)
        collector_rewind(collector, stack, &capture->previous, capture->shift);
    if (sound && stack->depth > 0 && capture->guest_ticks.count)
        find_instruction(capture, collector, &stack->frames[0]);
    stack->code = now ? &now->memory : NULL;
    return sound && stack->depth > 0;
}
