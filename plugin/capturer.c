#include "capturer.h"

#include <string.h>

#include "base/clock.h"
#include "memory/paged.h"

#define KERNEL_TRUST_NS (10 * NS_PER_MS)
#define RED_ZONE_BYTES 128

typedef struct {
    WalkSource source;
    Capturer *capturer;
} Lookup;

static uint32_t find_page(WalkSource *source, const Frame *frame)
{
    Capturer *capturer = ((Lookup *)source)->capturer;
    return page_cache_find(&capturer->pages, &capturer->capture.state, source->stack, frame,
                           capturer->capture.time_ns);
}

static const Rule *find_rule(WalkSource *source, const Frame *frame)
{
    return atlas_rule(((Lookup *)source)->capturer->pages.atlas, frame);
}

typedef struct {
    Memory *memory;
    uint8_t *end;
    unsigned count;
    StackPiece pieces[CAPTURE_MAX_PIECES];
} StackCopy;

static void copy_piece(StackCopy *copy, uint64_t sp)
{
    for (unsigned i = 0; i < copy->count; i++) {
        if (sp - copy->pieces[i].address < copy->pieces[i].size)
            return;
    }
    if (copy->count == CAPTURE_MAX_PIECES)
        return;
    StackPiece piece = {.address = sp - RED_ZONE_BYTES};
    uint8_t *bytes = copy->end + sizeof piece;
    if (memory_read(copy->memory, piece.address, bytes, 1) == 0)
        piece.address = sp;
    piece.size = memory_read(copy->memory, piece.address, bytes, CAPTURE_PIECE_BYTES);
    if (piece.size == 0)
        return;
    memcpy(copy->end, &piece, sizeof piece);
    copy->end = bytes + piece.size;
    copy->pieces[copy->count++] = piece;
}

// Copies what qprof needs to finish the walk: this stack, and those that it may lead to.
static uint8_t *copy_stacks(const StackLinks *links, Memory *memory, const Walk *walk, uint8_t *to)
{
    StackCopy copy = {memory, to};
    unsigned word_bytes = isa_info(walk->point.isa)->word_bytes;
    // Should the next frame prove false, the walk looks at the last one again.
    if (walk->depth > 0 && (walk->rule_flags & RULE_MAYBE_STUB))
        copy_piece(&copy, walk_point_stack(&walk->callee));
    copy_piece(&copy, walk_point_stack(&walk->point));
    for (unsigned i = 0; i < copy.count && !(walk->point.flags & FRAME_USER); i++) {
        StackPiece piece = copy.pieces[i];
        // Nearest first: what lies further up is less likely to be part of this stack.
        for (uint64_t page = 0; page < piece.size; page += PAGE_BYTES) {
            for (unsigned link = 0; link < stack_links_count(links); link++) {
                uint64_t offset = page + PAGE_OFFSET(links->offsets[link] - piece.address);
                uint64_t next;
                if (offset < piece.size &&
                    memory_read_word(memory, piece.address + offset, word_bytes, &next) &&
                    next % word_bytes == 0 && next >= PAGE_BYTES)
                    copy_piece(&copy, next);
            }
        }
    }
    return copy.end;
}

// Returns the end of the record.
static uint8_t *walk_stack(Capturer *capturer, const Attachment *attachment, const Arch *arch,
                           unsigned cpu, bool may_copy)
{
    Capture *capture = &capturer->capture;
    Frame *frames = (Frame *)(capture + 1);
    PagedMemory paged;
    Memory *memory = paged_memory_init(&paged, arch, &capture->state.mmu,
                                       guest_ram_update(&capturer->ram, attachment->channel, cpu));
    capturer->pages.atlas = attachment->atlas;
    capturer->pages.kernel_trust_ns = KERNEL_TRUST_NS;

    // Even for the pc alone, going back to the previous block needs a few frames.
    uint32_t max_depth = attachment->channel->max_depth;
    max_depth =
        max_depth < WALK_MAX_DEPTH - REWIND_FRAMES ? max_depth + REWIND_FRAMES : WALK_MAX_DEPTH;
    Walk walk;
    walk_begin(&walk, &capture->state, max_depth);
    Lookup lookup = {{memory, find_page, find_rule}, capturer};
    bool earlier = capture->kind == CAPTURE_EARLIER_HALT;
    capture->finished = !earlier && walk_run(&walk, &lookup.source, frames);
    capture->depth = walk.depth;
    capture->end = walk.end;
    StackLinks *links = &attachment->atlas->links;
    stack_links_learn(links, &walk);

    uint8_t *end = (uint8_t *)(frames + walk.depth);
    if (capture->finished)
        return end;
    memcpy(end, &walk, sizeof walk);
    end += sizeof walk;
    return may_copy && !earlier ? copy_stacks(links, memory, &walk, end) : end;
}

bool capturer_send(Capturer *capturer, const Attachment *attachment, const Arch *arch, unsigned cpu)
{
    Ring *ring = &attachment->channel->captures[cpu];
    Capture *capture = &capturer->capture;
    capture->lost_until_ns = capturer->lost_until_ns;
    uint8_t *end = (uint8_t *)(capture + 1);
    // When qprof falls behind, a cut stack is better than a lost sample.
    if (capture->kind != CAPTURE_HALT_AGAIN)
        end = walk_stack(capturer, attachment, arch, cpu, ring_room(ring) > RING_BYTES / 4);
    if (ring_write(ring, capture, end - capturer->bytes))
        return true;
    capturer->lost_until_ns = capture->time_ns;
    return false;
}
