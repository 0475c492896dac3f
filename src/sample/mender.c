#include "sample/mender.h"

#include <string.h>

#include "sample/precedents.h"

#define MOST_INSTRUCTIONS 96
#define MAX_POINTS 40
// The wrong point of a block spoils one of the first two calls.
#define CONVINCING_CALLS 2

// The stack as it would be, had the registers been read at one point of the block.
typedef struct {
    Stack stack;
    uint32_t proven;       // the innermost frames, as far as each call is known to lead to the next
    uint32_t proven_calls; // anywhere in the stack
    bool left_kernel;
    bool consistent;
} Reading;

struct Mender {
    Collector *collector;
    CallCheck *check;
    Precedents *precedents;
    Reading best;
    Reading trial;
    Frame frames[2][WALK_MAX_DEPTH + 1];
};

Mender *mender_new(Collector *collector)
{
    Mender *mender = g_new0(Mender, 1);
    mender->collector = collector;
    mender->check = collector_call_check(collector);
    mender->precedents = precedents_new(mender->check);
    mender->best.stack.frames = mender->frames[0];
    mender->trial.stack.frames = mender->frames[1];
    return mender;
}

void mender_free(Mender *mender)
{
    precedents_free(mender->precedents);
    g_free(mender);
}

static bool ends_soundly(const Mender *mender, const Reading *reading)
{
    const Stack *stack = &reading->stack;
    if (stack->end != STACK_WHOLE)
        return stack->end == STACK_CUT_DEPTH || stack->end == STACK_CUT_IN_USER;
    // A word from the wrong place may look like the stack's end, or the way in from user mode.
    return (reading->left_kernel && reading->proven_calls >= CONVINCING_CALLS) ||
           !precedents_show_caller(mender->precedents, &stack->frames[stack->depth - 1]);
}

static void check_calls(Mender *mender, Reading *reading)
{
    Stack *stack = &reading->stack;
    const Frame *frames = stack->frames;
    reading->proven = 1;
    reading->proven_calls = 0;
    for (uint32_t i = 1; i < stack->depth; i++) {
        bool enters_user = frames[i].flags & ~frames[0].flags & FRAME_USER;
        // A program's stack stands still while its kernel runs, but lies in the lower half.
        if (enters_user && (int64_t)frames[i].address >= 0)
            break;
        CallVerdict verdict =
            enters_user ? CALL_LEADS_ELSEWHERE
                        : call_check(mender->check, stack->code, &frames[i], &frames[i - 1]);
        if (verdict == CALL_LEADS_ELSEWHERE) {
            stack->depth = i;
            stack->end = STACK_CUT_TORN;
        }
        reading->proven += verdict == CALL_LEADS_THERE && reading->proven == i;
        reading->proven_calls += verdict == CALL_LEADS_THERE;
    }
    reading->consistent = ends_soundly(mender, reading);
}

static void read_at(Mender *mender, Reading *reading, const Glimpse *glimpse, uint64_t point,
                    Memory *stack_memory)
{
    Stack *stack = &reading->stack;
    *stack = (Stack){glimpse->state, glimpse->after, .frames = stack->frames};
    stack->doubt_caller = reading == &mender->trial;
    stack->doubt_interrupted = stack->may_be_torn = true;
    Walk walk;
    walk_begin(&walk, &glimpse->state, collector_max_depth(mender->collector));
    walk.point.pc = point;
    collector_finish_walk(mender->collector, stack, &walk, stack_memory);
    stack->frames[0].address = glimpse->state.pc;
    reading->left_kernel = walk.left_kernel;
    check_calls(mender, reading);
    // The outermost function is seldom the one that runs while the stack changes.
    if (glimpse->before && stack->depth == 1 && stack->end == STACK_WHOLE && !walk.left_kernel)
        reading->consistent = false;
}

static bool is_convincing(const Reading *reading)
{
    return reading->consistent && reading->proven > CONVINCING_CALLS;
}

static bool is_better(const Reading *reading, const Reading *than)
{
    if (reading->consistent != than->consistent)
        return reading->consistent;
    if (reading->proven != than->proven)
        return reading->proven > than->proven;
    if (reading->proven_calls != than->proven_calls)
        return reading->proven_calls > than->proven_calls;
    return than->stack.depth == 1 && reading->stack.depth > 1;
}

static void try_point(Mender *mender, const Glimpse *glimpse, uint64_t point, Memory *stack_memory)
{
    if (is_convincing(&mender->best))
        return;
    read_at(mender, &mender->trial, glimpse, point, stack_memory);
    if (is_better(&mender->trial, &mender->best)) {
        Reading loser = mender->best;
        mender->best = mender->trial;
        mender->trial = loser;
    }
}

static bool moves_frame(const IsaInfo *info, const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (effect->kind != EFFECT_STORE && effect->value != MACHINE_UNKNOWN &&
            memchr(info->machine, effect->value, REG_ALT + 1))
            return true;
    }
    return false;
}

// The block's start, and each point in it at which the way to the caller has changed.
static unsigned find_points(const Mender *mender, const Frame *top, uint64_t *points)
{
    const CodePage *page = atlas_page(collector_atlas(mender->collector)->data, top->page);
    unsigned count = 0;
    points[count++] = top->address;
    uint64_t start = PAGE_START(top->address);
    size_t offset = PAGE_OFFSET(top->address);
    for (unsigned i = 0; page && i < MOST_INSTRUCTIONS && count < MAX_POINTS; i++) {
        Instruction next;
        if (!isa_decode(top->isa, page->bytes + offset,
                        MIN(PAGE_BYTES - offset, INSTRUCTION_MAX_BYTES), start + offset, &next) ||
            next.flow != FLOW_NEXT || (offset += next.length) >= PAGE_BYTES)
            break;
        if (moves_frame(isa_info(top->isa), &next))
            points[count++] = start + offset;
    }
    return count;
}

static void try_other_points(Mender *mender, const Glimpse *glimpse)
{
    uint64_t points[MAX_POINTS];
    unsigned count = find_points(mender, &mender->best.stack.frames[0], points);
    for (unsigned i = 1; i < count; i++)
        try_point(mender, glimpse, points[i], glimpse->after);
    for (unsigned i = 0; glimpse->before && i < count; i++)
        try_point(mender, glimpse, points[i], glimpse->before);
}

// A stack that nothing contradicts may be cut as it would be under any sampler.
static bool is_torn(const Reading *reading, const Glimpse *glimpse)
{
    StackEnd end = reading->stack.end;
    return end == STACK_CUT_TORN || end == STACK_WHOLE ||
           (glimpse->moved && end != STACK_CUT_NO_RULE &&
            (glimpse->before || reading->stack.depth < 3));
}

static void settle(Mender *mender, const Glimpse *glimpse)
{
    Reading *best = &mender->best;
    Stack *stack = &best->stack;
    if (best->consistent) {
        if (best->proven_calls > 0)
            precedents_add(mender->precedents, stack);
        return;
    }
    StackEnd end = stack->end;
    uint32_t depth = stack->depth;
    bool torn = is_torn(best, glimpse);
    stack->depth = best->proven;
    stack->end = STACK_CUT_TORN;
    precedents_mend(mender->precedents, stack);
    if (!torn && stack->end == STACK_CUT_TORN && stack->depth == best->proven) {
        stack->depth = depth;
        stack->end = end;
    }
}

void mender_add(Mender *mender, int64_t time_ns, uint32_t cpu, const Glimpse *glimpse)
{
    Collector *collector = mender->collector;
    const CpuState *state = &glimpse->state;
    if (!glimpse->after || !collector_max_depth(collector) || !(state->known >> REG_SP & 1) ||
        (state->halted_known && state->halted && !glimpse->moved)) {
        collector_add(collector, time_ns, cpu, state, glimpse->after);
        return;
    }
    read_at(mender, &mender->best, glimpse, state->pc, glimpse->after);
    if (!is_convincing(&mender->best))
        try_other_points(mender, glimpse);
    settle(mender, glimpse);
    const Stack *stack = &mender->best.stack;
    collector_deliver(collector, time_ns, cpu, collector_classify(collector, cpu, stack), stack);
}
