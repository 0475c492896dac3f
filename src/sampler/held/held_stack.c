#include "sampler/held/held_stack.h"

#include "sampler/held/block_points.h"

// The copy, which remembers the first thing that it lacked for the walk's last frame. What is read
// after that is only a search for another way out.
typedef struct {
    Memory memory;
    CopiedStack copied;
    const Walk *walk;
    uint64_t lacked;       // 0 if nothing
    uint32_t lacked_depth; // the walk's at that time
} WatchedCopy;

struct HeldWalker {
    Collector *collector;
    bool exact;
    // For each point of the block:
    Walk walks[BLOCK_MAX_POINTS];
    uint64_t lacked[BLOCK_MAX_POINTS];
    Frame frames[BLOCK_MAX_POINTS][WALK_MAX_DEPTH + 1];
};

HeldWalker *held_walker_new(Collector *collector, bool exact)
{
    HeldWalker *walker = g_new0(HeldWalker, 1);
    walker->collector = collector;
    walker->exact = exact;
    return walker;
}

static bool read_watched(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    WatchedCopy *copy = (WatchedCopy *)memory;
    bool served = copy->copied.memory.read(&copy->copied.memory, address, buffer, size);
    if (!served && copy->walk && (!copy->lacked || copy->lacked_depth != copy->walk->depth)) {
        copy->lacked = address;
        copy->lacked_depth = copy->walk->depth;
    }
    return served;
}

static PointWalk walk_from(HeldWalker *walker, unsigned index, const BlockPoint *point, Stack stack,
                           WatchedCopy *copy)
{
    Walk *walk = &walker->walks[index];
    stack.frames = walker->frames[index];
    CpuState state = stack.state;
    state.pc = point->address;
    state.registers[REG_SP] += (uint64_t)point->stack_shift;
    walk_begin(walk, &state, collector_max_depth(walker->collector));
    copy->walk = walk;
    copy->lacked = 0;
    collector_finish_walk(walker->collector, &stack, walk, &copy->memory);
    walker->lacked[index] = copy->lacked_depth >= walk->depth ? copy->lacked : 0;
    return (PointWalk){stack.frames, stack.depth, stack.end, point->contradicted};
}

// A rule that was only assumed may have followed any number, which is no reason to copy more.
static bool copy_was_short(const Walk *walk, uint64_t lacked, Memory *live)
{
    uint8_t byte;
    return lacked && !(walk->rule_flags & RULE_ASSUMED) && live->read(live, lacked, &byte, 1);
}

Stack held_walker_walk(HeldWalker *walker, const CpuCopy *copy, Memory *live, CopyNeeds *needs)
{
    const CpuState *state = &copy->state;
    Stack stack = {*state, live, STACK_CUT_TORN, 1, walker->frames[0]};
    const CodePage *code = collector_begin_stack(walker->collector, &stack);
    Frame top = stack.frames[0];

    WatchedCopy watched = {{read_watched}, copied_stack_open(copy->stacks, copy->size)};
    BlockPoint points[BLOCK_MAX_POINTS] = {{state->pc}};
    bool between_blocks = walker->exact || !code || (state->halted_known && state->halted);
    unsigned count = between_blocks ? 1 : block_points_find(state, code, &watched.memory, points);
    if (count == 0)
        return stack;
    stack.tentative = count > 1;
    PointWalk walks[BLOCK_MAX_POINTS];
    for (unsigned i = 0; i < count; i++)
        walks[i] = walk_from(walker, i, &points[i], stack, &watched);

    unsigned chosen = block_points_choose(walks, count);
    stack.frames = walker->frames[chosen];
    stack.frames[0] = top;
    stack.depth = walks[chosen].depth;
    stack.end = walks[chosen].end;
    stack.trail = walker->walks[chosen].trail;
    if (copy_was_short(&walker->walks[chosen], walker->lacked[chosen], live)) {
        copy_needs_add(needs, &walker->walks[chosen], walker->lacked[chosen]);
        if (stack.end == STACK_CUT_UNREADABLE)
            stack.end = STACK_CUT_TORN;
    }
    return stack;
}
