#include "unwind/walk.h"

#include <string.h>

#include "unwind/step.h"
#include "unwind/x86_trap.h"

// A caller further up than this is on another stack.
#define MAX_FRAME_BYTES (UINT64_C(64) * 1024)

static bool knows(const WalkPoint *point, Register reg)
{
    return point->known >> reg & 1;
}

uint64_t walk_point_stack(const WalkPoint *point)
{
    const IsaInfo *info = isa_info(point->isa);
    if (knows(point, REG_SP))
        return point->stack_base + point->registers[REG_SP];
    uint64_t record =
        knows(point, info->record_register) ? point->registers[info->record_register] : 0;
    return record ? point->stack_base + record + (uint64_t)(int64_t)info->record_link : 0;
}

void walk_begin(Walk *walk, const CpuState *state, uint32_t max_depth)
{
    *walk = (Walk){
        .point = {.pc = state->pc,
                  .code_base = state->code_base,
                  .stack_base = state->stack_base,
                  .known = state->known,
                  .isa = state->isa,
                  .flags = state->user ? FRAME_USER : 0},
        .max_depth = max_depth,
        .stack_count = 1,
    };
    memcpy(walk->point.registers, state->registers, sizeof state->registers);
    walk->stacks[0].low = walk->stacks[0].high = walk_point_stack(&walk->point);
}

// The kernel's part is complete once it reaches the way in from user mode.
static bool finish(Walk *walk, StackEnd end)
{
    walk->end = end;
    if (walk->left_kernel && end != STACK_WHOLE && end != STACK_CUT_DEPTH)
        walk->end = walk->callee.flags & FRAME_USER ? STACK_CUT_IN_USER : STACK_WHOLE;
    return true;
}

// False if the walk has been at the new frame's height before.
static bool note_progress(Walk *walk, uint64_t link)
{
    uint64_t height = walk_point_stack(&walk->point);
    if (height == 0)
        return true;
    uint64_t *high = &walk->stacks[walk->stack_count - 1].high;
    // Only a function that is not in a call can do without any stack of its own.
    bool may_stay = !(walk->callee.flags & FRAME_RETURN) || !knows(&walk->point, REG_SP) ||
                    !knows(&walk->callee, REG_SP) || !(walk->point.flags & FRAME_RETURN);
    if (height - *high < MAX_FRAME_BYTES && (height > *high || may_stay)) {
        *high = height;
        return true;
    }
    for (uint32_t i = 0; i < walk->stack_count; i++) {
        if (height >= walk->stacks[i].low && height <= walk->stacks[i].high)
            return false;
    }
    if (walk->stack_count == WALK_MAX_STACKS)
        return false;
    walk->stacks[walk->stack_count].low = walk->stacks[walk->stack_count].high = height;
    walk->stacks[walk->stack_count++].link = link;
    return true;
}

// The rule of `callee` led nowhere. Returns false if the walk goes on by another way.
static bool recover(Walk *walk, WalkSource *source, const Rule *failed, StackEnd reason)
{
    const WalkPoint *callee = &walk->callee;
    Rule rule;
    uint64_t link;
    if (!walk->searched && failed && x86_trap_search(callee, source->stack, failed, &rule) &&
        step_apply(&rule, callee, source->stack, &walk->point, &link) == STEP_DONE) {
        walk->searched = true;
        return note_progress(walk, link) ? false : finish(walk, STACK_CUT_LOOP);
    }
    Register record = isa_info(callee->isa)->record_register;
    bool zero_record = knows(callee, record) && callee->registers[record] == 0;
    // Start-up code clears the frame pointer, makes its call, and has no way out.
    bool outermost =
        zero_record && (callee->flags & FRAME_RETURN) && (walk->rule_flags & RULE_MAYBE_STUB);
    // Or it sets up a stack, and leaves in the frame pointer whatever was there.
    outermost |= (walk->rule_flags & RULE_OWN_STACK) != 0;
    return finish(walk, outermost ? STACK_WHOLE : reason);
}

// Moves to the caller of the frame that was just added. Returns true if the walk has ended.
static bool advance(Walk *walk, WalkSource *source, const Rule *rule)
{
    walk->callee = walk->point;
    walk->rule_flags = rule->flags;
    walk->searched = false;
    if (rule->kind == RULE_END)
        return finish(walk, STACK_WHOLE);
    if (rule->kind == RULE_NONE)
        return recover(walk, source, rule, STACK_CUT_NO_RULE);

    Rule trap;
    if (x86_trap_overrules(&walk->callee, source->stack, rule, &trap)) {
        rule = &trap;
        walk->searched = true;
    }
    uint64_t link = 0;
    StepResult result = step_apply(rule, &walk->callee, source->stack, &walk->point, &link);
    if (result == STEP_UNKNOWN_REGISTER && (rule->flags & RULE_HAS_RECORD)) {
        Rule record = rule_frame_record(walk->callee.isa);
        result = step_apply(&record, &walk->callee, source->stack, &walk->point, &link);
    }
    switch (result) {
    case STEP_DONE:
        return note_progress(walk, link) ? false : recover(walk, source, rule, STACK_CUT_LOOP);
    case STEP_OUTERMOST:
        // A stub's saved registers hold zeros too.
        return recover(walk, source, rule, STACK_WHOLE);
    case STEP_UNREADABLE:
        walk->broken_link = link;
        return recover(walk, source, rule, STACK_CUT_UNREADABLE);
    default:
        return recover(walk, source, rule, STACK_CUT_NO_RULE);
    }
}

bool walk_run(Walk *walk, WalkSource *source, Frame *frames)
{
    for (;;) {
        WalkPoint *point = &walk->point;
        Frame frame = {.address = point->pc, .flags = point->flags, .isa = point->isa};
        if (walk->depth > 0 && (frame.flags & ~walk->callee.flags & FRAME_USER))
            walk->left_kernel = true;
        frame.page = source->find_page(source, &frame);
        if (frame.page == 0 && walk->depth == 0) {
            frames[walk->depth++] = frame;
            return finish(walk, STACK_CUT_UNREADABLE);
        }
        const Rule *rule = frame.page ? source->find_rule(source, &frame) : NULL;
        if (frame.page && !rule)
            return false;
        if (!rule || ((frame.flags & FRAME_RETURN) && !(rule->flags & RULE_AFTER_CALL))) {
            if (rule && (rule->flags & RULE_FUNCTION_START) &&
                (walk->rule_flags & RULE_FROM_TABLE) && !(walk->rule_flags & RULE_MAYBE_STUB))
                return finish(walk, STACK_WHOLE);
            const Rule *failed =
                walk->depth ? source->find_rule(source, &frames[walk->depth - 1]) : NULL;
            if (recover(walk, source, failed, STACK_CUT_BAD_CALLER))
                return true;
            continue;
        }
        if (walk->depth >= walk->max_depth)
            return finish(walk, STACK_CUT_DEPTH);
        frames[walk->depth++] = frame;
        if (advance(walk, source, rule))
            return true;
    }
}
