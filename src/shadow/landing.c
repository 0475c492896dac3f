#include "shadow/landing.h"

// What a trap pushes, or a callee pops or leaves for its caller, is less than this.
#define SMALL_STEP 256
// And one function's frame is taken to be less than this.
#define FRAME_STEP (64 * 1024)
// A far return pops a selector too, and a trap may or may not push an error code.
#define WORDS_STEP 16

static bool is_within(uint64_t sp, uint64_t other, int32_t below, int32_t above)
{
    return movement_allows((Movement){-below, above}, other, sp);
}

static bool sp_is_expected(const Edge *edge, uint64_t sp)
{
    Movement movement = edge->from->to_end;
    if (edge->from->flow == FLOW_STOP)
        movement.high += WORDS_STEP;
    return !edge->from->sp_known || movement_allows(movement, edge->sp, sp);
}

bool landing_is_trap(const ShadowCpu *cpu, const Edge *edge, const ShadowBlock *to, uint64_t sp)
{
    const ShadowBlock *from = edge->from;
    if (from->pointer_place != NO_OFFSET) {
        uint16_t low;
        memcpy(&low, cpu->env + (from->pointer_place << cpu->env_shift), sizeof low);
        return !block_is_at(to, (low + from->pointer_offset) & ~1U);
    }
    if (from->flow == FLOW_STOP && !from->pushes)
        return true;
    return to->enters_trap || !sp_is_expected(edge, sp);
}

static bool goes_on_exactly(const ShadowThread *thread, const ShadowBlock *to, uint64_t sp)
{
    const ShadowFrame *base = thread_base(thread);
    if (base->struck.from)
        return edge_fit(&base->struck, to, sp) == FIT_EXACT;
    return frame_returns_with(base, sp) && frame_returns_to(base, to);
}

static bool may_go_on(const ShadowThread *thread, const ShadowBlock *to, uint64_t sp)
{
    const Edge *struck = &thread_base(thread)->struck;
    return struck->from && edge_fit(struck, to, sp) &&
           is_within(sp, struck->sp, PAGE_BYTES, PAGE_BYTES);
}

// The frame, of those since the innermost trap, whose caller has `sp` in its part of the stack, as
// after longjmp or an exception. 0 if there is none.
static uint32_t find_unwound(const ShadowThread *thread, uint64_t sp)
{
    for (uint32_t index = thread->depth - 1; !frame_is_trap(&thread->frames[index]) && index > 0;
         index--) {
        const ShadowFrame *frame = &thread->frames[index];
        const ShadowFrame *caller = frame_base(&thread->frames[index - 1]);
        if (frame->entered != ENTERED_BY_CALL || sp < frame->sp + (frame->site->pushes != 0))
            continue;
        bool bounded = caller->entered == ENTERED_BY_CALL && !caller->strayed;
        if (bounded ? sp < caller->sp + (frame->site->pushes != 0)
                    : sp - frame->sp <= 4 * WORDS_STEP)
            return index;
    }
    return 0;
}

// A thread that ended leaves frames that a new one on its stack would fit. But setjmp has returned
// to its caller once before.
static bool goes_on_further_out(const ShadowThread *thread, const ShadowBlock *to, uint64_t sp)
{
    return to->returned_to && !thread_base(thread)->struck.from && find_unwound(thread, sp);
}

static Landing in_own(LandingKind kind, uint32_t depth)
{
    return (Landing){kind, depth, NULL, depth};
}

static Landing in_parked(ShadowThread *thread, uint32_t own_depth)
{
    const ShadowFrame *base = thread_base(thread);
    if (base->struck.from)
        return (Landing){LANDED_STRUCK, own_depth, thread, thread->depth};
    return (Landing){LANDED_RETURN, own_depth, thread, base - thread->frames};
}

// The innermost frame that returns to this very place; 0 if there is none.
static uint32_t find_returning(const ShadowThread *thread, const ShadowBlock *to, uint64_t sp)
{
    uint32_t index = thread->depth - 1;
    while (index > 0 && !(frame_returns_with(&thread->frames[index], sp) &&
                          frame_returns_to(&thread->frames[index], to)))
        index--;
    return index;
}

// An interrupt that was pending is taken before the struck code runs again. Where a trap moves the
// stack pointer, it then has the value that the last trap began with.
static bool is_chained(const ShadowThread *thread, uint32_t trap, const ShadowBlock *to,
                       uint64_t sp)
{
    return !isa_info(to->start.isa)->trap_entries &&
           is_within(sp, thread->frames[trap].sp, sizeof(uint64_t), sizeof(uint64_t)) &&
           sp != frame_base(&thread->frames[trap - 1])->struck.sp;
}

static Landing leave_trap(const ShadowCpu *cpu, const Edge *edge, const ShadowBlock *to,
                          uint64_t sp)
{
    const ShadowThread *thread = cpu->thread;
    const ShadowFrame *base = thread_base(thread);
    uint32_t trap = thread_find_trap(thread);
    uint32_t depth = trap ? trap : thread->depth;
    const Edge *struck = trap ? &frame_base(&thread->frames[trap - 1])->struck : NULL;
    if (to->enters_trap)
        return in_own(LANDED_TRAP, depth);
    Fit fit = trap ? edge_fit(struck, to, sp) : FIT_NONE;
    if (fit == FIT_EXACT)
        return in_own(LANDED_STRUCK, depth);
    ShadowThread *other = parked_take(cpu->machine->parked, goes_on_exactly, to, sp);
    if (other)
        return in_parked(other, depth);
    if (trap && is_chained(thread, trap, to, sp))
        return in_own(LANDED_TRAP, depth);
    if (fit == FIT_LOOSE)
        return in_own(LANDED_STRUCK, depth);
    // The handler has sent the struck code elsewhere, as to recover from a fault.
    if (trap && movement_allows(struck->from->within, struck->sp, sp))
        return in_own(LANDED_JUMP, depth);
    uint32_t returning = find_returning(thread, to, sp);
    if (returning)
        return in_own(LANDED_RETURN, returning);
    if ((other = parked_take(cpu->machine->parked, may_go_on, to, sp)))
        return in_parked(other, depth);
    // Code may use the instruction to change its mode, or to flush the pipeline, and go on below
    // it.
    if (!frame_is_trap(base) && !base->strayed && is_within(sp, edge->sp, SMALL_STEP, SMALL_STEP) &&
        PAGE_OFFSET(to->offset - block_end(edge->from)) < SMALL_STEP)
        return in_own(LANDED_JUMP, thread->depth);
    return in_own(LANDED_NEW, depth);
}

// Some CPUs leave a trap by an ordinary return, which then moves the stack pointer as no
// instruction does. A further trap would have moved it down a little.
static bool leaves_trap(const ShadowCpu *cpu, const Edge *edge, uint64_t sp)
{
    const ShadowBlock *from = edge->from;
    if (from->flow == FLOW_TRAP_RETURN)
        return true;
    if (!frame_is_trap(thread_base(cpu->thread)) || from->pointer_place != NO_OFFSET ||
        (from->flow == FLOW_STOP && !from->pushes))
        return false;
    uint64_t lowest = edge->sp + (uint64_t)(int64_t)from->to_end.low;
    if (from->sp_known && is_within(sp, lowest - 1, SMALL_STEP, 0))
        return false;
    return from->flow != FLOW_JUMP_INDIRECT || !sp_is_expected(edge, sp);
}

// A function may return to its caller with another stack pointer than it was called with. If it has
// moved to another stack, that is rather another thread, unless a trap's stub had it move.
static bool returns_askew(const ShadowCpu *cpu, const ShadowBlock *to, uint64_t sp)
{
    ShadowFrame *base = thread_base(cpu->thread);
    return frame_returns_to(base, to) && (!base->strayed || frame_is_trap(frame_base(base - 1)) ||
                                          is_within(sp, base->sp, SMALL_STEP / 2, SMALL_STEP / 2));
}

static Landing find_unmatched(const ShadowCpu *cpu, const Edge *edge, uint64_t sp)
{
    const ShadowThread *thread = cpu->thread;
    const ShadowFrame *base = thread_base(thread);
    Flow flow = edge->from->flow;
    if (flow == FLOW_STOP)
        return in_own(LANDED_NEW, thread->depth);
    if ((flow == FLOW_JUMP_INDIRECT || edge->from->may_jump) && base->entered != ENTERED_BY_CALL)
        return in_own(LANDED_JUMP, thread->depth);
    if (base->entered == ENTERED_AS_ROOT)
        return in_own(is_within(sp, edge->sp, 0, FRAME_STEP) ? LANDED_ABOVE : LANDED_NEW, 1);
    return in_own(base->strayed || sp > base->sp ? LANDED_NEW : LANDED_JUMP, thread->depth);
}

Landing landing_find(const ShadowCpu *cpu, const Edge *edge, const ShadowBlock *to, uint64_t sp)
{
    const ShadowThread *thread = cpu->thread;
    const ShadowFrame *base = thread_base(thread);
    uint32_t base_index = base - thread->frames;
    bool jumps = edge->from->flow == FLOW_JUMP_INDIRECT;
    if (leaves_trap(cpu, edge, sp))
        return leave_trap(cpu, edge, to, sp);
    if (landing_is_trap(cpu, edge, to, sp))
        return in_own(LANDED_TRAP, thread->depth);
    // The frame has ended but its return address was changed, as by a retpoline or longjmp.
    if (frame_returns_with(base, sp) && (!jumps || base->site->pushes || to->returned_to))
        return in_own(LANDED_JUMP, base_index);
    if (jumps && !base->strayed)
        return in_own(LANDED_JUMP, thread->depth);

    ShadowThread *other = parked_take(cpu->machine->parked, goes_on_exactly, to, sp);
    if (other)
        return in_parked(other, thread->depth);
    uint32_t index = find_returning(thread, to, sp);
    if (index || returns_askew(cpu, to, sp))
        return in_own(LANDED_RETURN, index ? index : base_index);
    if ((index = find_unwound(thread, sp)))
        return in_own(LANDED_JUMP, index);
    if ((other = parked_take(cpu->machine->parked, goes_on_further_out, to, sp)))
        return (Landing){LANDED_JUMP, thread->depth, other, find_unwound(other, sp)};
    return find_unmatched(cpu, edge, sp);
}
