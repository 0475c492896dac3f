#include "capturer.h"

#include <glib.h>
#include <string.h>

#include "arch/paged.h"
#include "base/clock.h"
#include "unwind/stack_copy.h"
#include "unwind/step.h"

#define KERNEL_TRUST_NS (10 * NS_PER_MS)
#define STACK_PIECE_BYTES (UINT64_C(24) * 1024)
#define SHORT_PIECE_BYTES 2048
#define MAPPING_ROUND_BYTES 1024
// qprof has answered by then, if it can.
#define QUESTION_NS (200 * NS_PER_MS)

// How much is copied for a walk that qprof must finish.
typedef enum {
    BUDGET_NONE,
    BUDGET_ONE_STACK, // a short piece of it
    BUDGET_SHORT_PIECES,
    BUDGET_FULL,
} Budget;

typedef struct {
    WalkSource source;
    Capturer *capturer;
    const CpuState *state; // of the context that the walk is in
    PagedMemory paged;     // likewise
    TrapRecord trap;
} Lookup;

static uint32_t find_page(WalkSource *source, const Frame *frame)
{
    const Lookup *lookup = (Lookup *)source;
    Capturer *capturer = lookup->capturer;
    return page_cache_find(&capturer->pages, lookup->state, source->stack, frame,
                           capturer->capture.time_ns);
}

static const Rule *find_rule(WalkSource *source, const Frame *frame, RuleRank rank)
{
    return code_cache_rule(((Lookup *)source)->capturer->pages.code_cache, frame, rank);
}

static uint32_t find_freed_page(WalkSource *source, const Frame *caller, const Frame *callee)
{
    Capturer *capturer = ((Lookup *)source)->capturer;
    uint32_t id = code_cache_freed_page(capturer->pages.code_cache, frame_code_address(caller));
    if (id || !(callee->flags & FRAME_RETURN))
        return id;
    int64_t now_ns = capturer->capture.time_ns;
    typeof(&capturer->questions[0]) question =
        &capturer->questions[callee->address / 2 % CAPTURER_QUESTIONS];
    if (question->callee != callee->address)
        *question = (typeof(*question)){callee->address, now_ns};
    return now_ns - question->since_ns < QUESTION_NS ? WALK_PAGE_PENDING : 0;
}

static const TrapRecord *find_trap(WalkSource *source, uint64_t stack)
{
    Lookup *lookup = (Lookup *)source;
    if (trap_log_find(stack, &lookup->trap))
        return &lookup->trap;
    if (trap_log_displaced(stack))
        code_cache_note_limit(lookup->capturer->pages.code_cache, LIMIT_TRAPS);
    return NULL;
}

static void enter_trap(WalkSource *source, const TrapRecord *trap)
{
    Lookup *lookup = (Lookup *)source;
    lookup->state = &trap->interrupted;
    paged_memory_init(&lookup->paged, lookup->paged.arch, &trap->interrupted.mmu,
                      lookup->paged.physical);
}

// Copies what qprof needs to finish the walk: this stack, and those that it may lead to.
static uint8_t *copy_stacks(const StackLinks *links, Lookup *lookup, const PendingWalk *pending,
                            uint8_t *to, Budget budget)
{
    const Walk *walk = &pending->walk;
    StackCopy copy = {lookup->source.stack, to, CAPTURE_STACK_BYTES,
                      budget == BUDGET_FULL ? STACK_PIECE_BYTES : SHORT_PIECE_BYTES};
    // Should the next frame prove false, the walk looks at the last one again.
    if (walk->depth > 0 && (walk->failed || (walk->rule_flags & RULE_MAYBE_STUB)))
        stack_copy_add(&copy, walk_point_stack(&walk->callee));
    stack_copy_add(&copy, walk_point_stack(&walk->point));
    if (budget == BUDGET_ONE_STACK)
        return copy.end;
    if (!(walk->point.flags & FRAME_USER))
        stack_copy_add_linked(&copy, links, isa_info(walk->point.isa)->word_bytes);
    stack_copy_add_pointed_to(&copy, &walk->point);
    if (pending->trap.stack && !walk->crossed_record) {
        enter_trap(&lookup->source, &pending->trap);
        stack_copy_change_space(&copy);
        stack_copy_add(&copy, pending->trap.interrupted.registers[REG_SP]);
    }
    return copy.end;
}

// Translates the addresses that may be those of a program's code.
typedef struct {
    PagedMemory paged;
    unsigned tries;
    unsigned count;
    uint64_t tried[256]; // page numbers
    PageMapping mappings[CAPTURE_MAX_MAPPINGS];
} Mapper;

static void map_page(Mapper *mapper, uint64_t address)
{
    // The upper half is the kernel's, whose mappings outlast any process.
    if (!mapper->paged.mmu.enabled || address < PAGE_BYTES || address >> 63 ||
        mapper->tries == CAPTURE_MAX_MAPPINGS)
        return;
    uint64_t *tried = &mapper->tried[address / PAGE_BYTES % G_N_ELEMENTS(mapper->tried)];
    if (*tried == address / PAGE_BYTES)
        return;
    *tried = address / PAGE_BYTES;
    mapper->tries++;
    PageMapping *mapping = &mapper->mappings[mapper->count];
    mapping->address = PAGE_START(address);
    mapper->count += paged_memory_translate(&mapper->paged, mapping->address, &mapping->physical);
}

// Any word of the copied stacks may prove to be a return address. Those nearest to the stack
// pointers come first.
static void map_stacks(Mapper *mapper, const WalkPoint *point, const uint8_t *pieces,
                       const uint8_t *end)
{
    unsigned word_bytes = isa_info(point->isa)->word_bytes;
    map_page(mapper, point->pc);
    if (step_knows(point, REG_LR))
        map_page(mapper, point->registers[REG_LR]);
    for (size_t from = 0; from < STACK_PIECE_BYTES; from += MAPPING_ROUND_BYTES) {
        StackPiece piece;
        for (const uint8_t *at = pieces; at < end; at += piece.size) {
            memcpy(&piece, at, sizeof piece);
            at += sizeof piece;
            size_t to = MIN(from + MAPPING_ROUND_BYTES, piece.size);
            for (size_t offset = from; offset + word_bytes <= to; offset += word_bytes) {
                uint64_t word = 0;
                memcpy(&word, at + offset, word_bytes);
                map_page(mapper, word);
            }
        }
    }
}

// `pending` is NULL if the walk is finished; else its stacks lie between `pieces` and `end`.
static uint8_t *add_mappings(Capture *capture, const PagedMemory *paged, const PendingWalk *pending,
                             const uint8_t *pieces, uint8_t *end)
{
    capture->maps_trap = pending && pending->trap.stack && !capture->state.user;
    Mapper mapper = {0};
    paged_memory_init(&mapper.paged, paged->arch,
                      capture->maps_trap ? &pending->trap.interrupted.mmu : &capture->state.mmu,
                      paged->physical);
    if (capture->state.user && capture->previous.size) {
        map_page(&mapper, capture->previous.address + capture->shift);
        map_page(&mapper, capture->previous.address + capture->shift + capture->previous.size - 1);
    }
    if (pending && capture->maps_trap)
        map_page(&mapper, pending->trap.interrupted.pc);
    if (pending)
        map_stacks(&mapper, &pending->walk.point, pieces, end);
    capture->mapping_count = mapper.count;
    return mempcpy(end, mapper.mappings, mapper.count * sizeof(PageMapping));
}

static Memory *open_ram(Capturer *capturer, const Attachment *attachment, unsigned cpu)
{
    capturer->pages.code_cache = attachment->code_cache;
    capturer->pages.kernel_trust_ns = KERNEL_TRUST_NS;
    return guest_ram_update(&capturer->ram, attachment->channel, cpu);
}

void capturer_note_trap(Capturer *capturer, const Attachment *attachment, const Arch *arch,
                        unsigned cpu, const CpuState *state, uint64_t translated)
{
    trap_log_note(&capturer->traps, arch, state, translated, open_ram(capturer, attachment, cpu),
                  &capturer->pages);
}

// Returns the end of the record.
static uint8_t *walk_stack(Capturer *capturer, const Attachment *attachment, const Arch *arch,
                           unsigned cpu, Budget budget)
{
    Capture *capture = &capturer->capture;
    Frame *frames = (Frame *)(capture + 1);
    Lookup lookup = {{NULL, find_page, find_rule, find_freed_page, NULL, find_trap, enter_trap},
                     capturer,
                     &capture->state};
    Memory *physical = open_ram(capturer, attachment, cpu);
    task_query_run(&attachment->channel->task_query, arch, cpu, physical, &capture->state,
                   &capturer->task_memo, &capture->task);
    lookup.source.stack = paged_memory_init(&lookup.paged, arch, &capture->state.mmu, physical);

    // Even for the pc alone, going back to the previous block needs a few frames.
    uint32_t max_depth = attachment->channel->max_depth;
    max_depth =
        max_depth < WALK_MAX_DEPTH - REWIND_FRAMES ? max_depth + REWIND_FRAMES : WALK_MAX_DEPTH;
    Walk walk;
    walk_begin(&walk, &capture->state, max_depth);
    bool earlier = capture->kind == CAPTURE_EARLIER_HALT;
    capture->finished = !earlier && walk_run(&walk, &lookup.source, frames);
    capture->depth = walk.depth;
    capture->end = walk.end;
    capture->trail = walk.trail;
    StackLinks *links = &attachment->code_cache->links;
    stack_links_learn(links, &walk);

    uint8_t *end = (uint8_t *)(frames + walk.depth);
    if (capture->finished)
        return capture->state.user ? add_mappings(capture, &lookup.paged, NULL, end, end) : end;
    PendingWalk pending = {walk};
    if (walk.crossed_record ||
        trap_log_find_above(walk_point_stack(&walk.point), STACK_PIECE_BYTES, &lookup.trap))
        pending.trap = lookup.trap;
    memcpy(end, &pending, sizeof pending);
    end += sizeof pending;
    if (earlier)
        return end;
    // The further qprof is behind, the likelier that the process has ended by the time it reads
    // this. So the mappings stay even when there is no room for stacks.
    return add_mappings(capture, &lookup.paged, &pending, end,
                        budget != BUDGET_NONE ? copy_stacks(links, &lookup, &pending, end, budget)
                                              : end);
}

// When qprof falls behind, less is copied of each stack. Most are short, and a cut one is better
// than a lost sample.
static Budget find_budget(Ring *ring)
{
    size_t room = ring_room(ring);
    if (room > RING_BYTES / 8 * 5)
        return room > RING_BYTES / 4 * 3 ? BUDGET_FULL : BUDGET_SHORT_PIECES;
    return room > RING_BYTES / 8 ? BUDGET_ONE_STACK : BUDGET_NONE;
}

static bool send_capture(Capturer *capturer, Channel *channel, unsigned cpu, const uint8_t *end)
{
    Capture *capture = &capturer->capture;
    capture->lost_until_ns = capturer->lost_until_ns;
    capture->loss = capturer->loss;
    if (ring_write(&channel->captures[cpu], capture, end - capturer->bytes))
        return true;
    capturer->lost_until_ns = MAX(capturer->lost_until_ns, capture->time_ns);
    capturer->loss = LOSS_BEHIND;
    atomic_fetch_add(&channel->lost_ticks[LOSS_BEHIND], capture->guest_ticks.count);
    return false;
}

bool capturer_send(Capturer *capturer, const Attachment *attachment, const Arch *arch, unsigned cpu)
{
    Channel *channel = attachment->channel;
    uint8_t *end = (uint8_t *)(&capturer->capture + 1);
    if (capturer->capture.kind != CAPTURE_HALT_AGAIN)
        end = walk_stack(capturer, attachment, arch, cpu, find_budget(&channel->captures[cpu]));
    return send_capture(capturer, channel, cpu, end);
}

// For frames that were not found from the registers.
static bool send_frames(Capturer *capturer, const Attachment *attachment, unsigned cpu,
                        TrapCause cause)
{
    Capture *capture = &capturer->capture;
    const Frame *frames = (const Frame *)(capture + 1);
    capture->shadowed = true;
    capture->state = (CpuState){
        .pc = frames->address,
        .isa = frames->isa,
        .user = frames->flags & FRAME_USER,
        .mmu.enabled = true,
        .cause = cause,
        .halted = capture->kind == CAPTURE_HALT,
        .halted_known = true,
    };
    return send_capture(capturer, attachment->channel, cpu,
                        (const uint8_t *)(frames + capture->depth));
}

bool capturer_send_shadow(Capturer *capturer, const Attachment *attachment, unsigned cpu,
                          const ShadowCpu *shadow)
{
    Capture *capture = &capturer->capture;
    const ShadowThread *thread = shadow->thread;
    uint32_t max_depth = MIN(attachment->channel->max_depth, WALK_MAX_DEPTH);
    StackEnd end;
    capture->depth =
        shadow_thread_frames(thread, shadow->block, (Frame *)(capture + 1), max_depth, &end);
    capture->end = max_depth ? end : STACK_NOT_WALKED;
    capture->owner_space = thread->identity.space;
    capture->owner_stack = thread->identity.stack;
    return send_frames(capturer, attachment, cpu, shadow_thread_cause(thread));
}

bool capturer_send_pc(Capturer *capturer, const Attachment *attachment, unsigned cpu, Frame pc)
{
    Capture *capture = &capturer->capture;
    *(Frame *)(capture + 1) = pc;
    capture->depth = 1;
    capture->end = STACK_NOT_WALKED;
    return send_frames(capturer, attachment, cpu, CAUSE_UNKNOWN);
}
