#include "sampler/plugin/witness.h"

#include "channel/call_channel.h"

// The code that switches threads makes calls no deeper than this.
#define SWITCH_FRAMES 3

static const char in_switch[] = "agrees up to a switch of threads";

static bool is_call(const Frame *frame)
{
    return frame->flags & FRAME_RETURN;
}

// The shadow stack knows code by its offset in the page, and a trap only by the block that it
// struck.
static bool same_frame(const Frame *a, const Frame *b)
{
    return is_call(a) == is_call(b) && (a->flags & FRAME_USER) == (b->flags & FRAME_USER) &&
           (!is_call(a) || PAGE_OFFSET(a->address) == PAGE_OFFSET(b->address) ||
            PAGE_OFFSET(b->address) == 0);
}

typedef struct {
    const Frame *at, *end;
} Rest;

static bool have_same(Rest a, Rest b, unsigned skip_a, unsigned skip_b)
{
    return a.at + skip_a < a.end && b.at + skip_b < b.end &&
           same_frame(a.at + skip_a, b.at + skip_b);
}

static const char *name_difference(Rest sampled, Rest shadow)
{
    if (!is_call(shadow.at))
        return "a caller in place of a trap";
    if (have_same(sampled, shadow, 0, 1))
        return "a caller is missing";
    if (have_same(sampled, shadow, 1, 0))
        return "a caller too many";
    return is_call(sampled.at) ? "another caller" : "a trap in place of a caller";
}

// The shadow stack follows the branch of the block that a trap struck only once the trap is over.
static void follow_branch(Rest *sampled, Rest *shadow)
{
    const Frame *struck = shadow->at;
    const Frame *next = sampled->at + 1;
    if (!(struck->flags & FRAME_BEFORE_BRANCH))
        return;
    if (next < sampled->end && is_call(next) &&
        PAGE_OFFSET(next->address - struck->address - 1) < INSTRUCTION_MAX_BYTES)
        sampled->at++;
    else if (struck + 1 < shadow->end && is_call(struck + 1) && !have_same(*sampled, *shadow, 1, 1))
        shadow->at++;
}

// A trap's stub moves to another stack too, to run its handler there.
static bool is_in_switch(const Stack *stack, Rest shadow)
{
    return (shadow.at->flags & FRAME_CALLEE_STRAYED) &&
           shadow.at - stack->frames <= SWITCH_FRAMES &&
           (shadow.at + 1 == shadow.end || is_call(shadow.at + 1));
}

// Between the move to another stack and the return on it, either thread's callers will do.
static const char *compare(const Stack *sampled_stack, const Stack *shadow_stack, bool switches)
{
    Rest sampled = {sampled_stack->frames + 1, sampled_stack->frames + sampled_stack->depth};
    Rest shadow = {shadow_stack->frames + 1, shadow_stack->frames + shadow_stack->depth};
    for (; sampled.at < sampled.end && shadow.at < shadow.end; sampled.at++, shadow.at++) {
        if ((shadow.at->flags & FRAME_CALLS_LABEL) && !same_frame(sampled.at, shadow.at) &&
            have_same(sampled, shadow, 0, 1))
            shadow.at++;
        // Where a trap's frame lies off the stack, a walk shows the stub that jumped to the
        // handler.
        if (sampled_stack->trail.space && is_call(sampled.at) && !is_call(shadow.at) &&
            have_same(sampled, shadow, 1, 0))
            sampled.at++;
        switches |= is_in_switch(shadow_stack, shadow);
        if (!same_frame(sampled.at, shadow.at))
            return switches ? in_switch : name_difference(sampled, shadow);
        follow_branch(&sampled, &shadow);
    }
    // Whoever starts a thread may plant a return address, which no call has made.
    if (sampled.at + 1 == sampled.end)
        return "agrees as far as it goes";
    if (sampled.at < sampled.end)
        return shadow_stack->end == STACK_WHOLE ? "callers beyond the root"
                                                : "agrees as far as it goes";
    if (shadow.at == shadow.end || sampled_stack->end != STACK_WHOLE)
        return "agrees";
    if (switches || is_in_switch(shadow_stack, shadow))
        return in_switch;
    // In exec and exit a program's memory is gone, and a walk ends at the way into the kernel.
    bool lacks_program = sampled_stack->trail.from_user && !(sampled.end[-1].flags & FRAME_USER) &&
                         (shadow.at->flags & FRAME_USER);
    return lacks_program ? "agrees, but lacks the program" : "a root too early";
}

// A sample mostly stands for the block that ran before its moment, and else for the one after.
const char *witness_judge(const Stack *sampled, const Stack *before, const Stack *after)
{
    const char *verdict = compare(sampled, before, before->owner.stack != after->owner.stack);
    bool went_back = sampled->frames->address != sampled->state.pc;
    return went_back || (g_str_has_prefix(verdict, "agrees") &&
                         frames_equal(before->frames, after->frames))
               ? verdict
               : compare(sampled, after, false);
}
