#include "unwind/step.h"

typedef struct {
    const WalkPoint *point;
    Memory *stack;
    uint64_t mask;
    uint64_t anchor;
    StepResult anchor_result;
    uint64_t last_read;
} Step;

static StepResult evaluate(Step *step, const Place *place, uint64_t *value)
{
    const WalkPoint *point = step->point;
    uint64_t base = 0;
    if (place->base == BASE_ANCHOR) {
        if (step->anchor_result != STEP_DONE)
            return step->anchor_result;
        base = step->anchor;
    } else if (place->base < REG_COUNT && (point->known >> place->base & 1)) {
        base = point->registers[place->base];
    } else if (place->base != BASE_ZERO) {
        return STEP_UNKNOWN_REGISTER;
    }
    *value = (base + (uint64_t)place->offset) & step->mask;
    if (place->bytes == 0)
        return STEP_DONE;
    step->last_read = point->stack_base + *value;
    if (place->bytes > sizeof *value ||
        !memory_read_word(step->stack, step->last_read, place->bytes, value))
        return STEP_UNREADABLE;
    *value = (*value + (uint64_t)place->then_add) & step->mask;
    return STEP_DONE;
}

static Step step_begin(const Rule *rule, const WalkPoint *point, Memory *stack)
{
    const IsaInfo *info = isa_info(point->isa);
    Step step = {point, stack, UINT64_MAX >> (64 - 8 * info->word_bytes), 0, STEP_UNKNOWN_REGISTER};
    step.anchor_result = evaluate(&step, &rule->anchor, &step.anchor);
    return step;
}

bool step_locate(const Rule *rule, const Place *place, const WalkPoint *point, Memory *stack,
                 uint64_t *value)
{
    Step step = step_begin(rule, point, stack);
    return evaluate(&step, place, value) == STEP_DONE;
}

static void restore_registers(Step *step, const Rule *rule, WalkPoint *caller, uint64_t *links)
{
    for (unsigned reg = 0; reg < REG_GENERAL; reg++) {
        const Place *place = &rule->registers[reg];
        if (place->base == BASE_NONE || evaluate(step, place, &caller->registers[reg]) != STEP_DONE)
            continue;
        caller->known |= 1U << reg;
        links[reg] = place->bytes ? step->last_read : 0;
    }
}

static void enter_interrupted(WalkPoint *caller, const Resumption *resumption, uint64_t *links)
{
    if (resumption->uses_trap_sp) {
        caller->registers[REG_SP] = caller->registers[REG_TRAP_SP];
        caller->known &= ~(1U << REG_SP);
        caller->known |= (caller->known >> REG_TRAP_SP & 1) << REG_SP;
        links[REG_SP] = links[REG_TRAP_SP];
    }
    // The trap overwrote those of any earlier one.
    caller->known &= ~(1U << REG_TRAP_PC | 1U << REG_TRAP_STATUS | 1U << REG_TRAP_SP);
}

StepResult step_apply(const Rule *rule, const WalkPoint *point, Memory *stack, WalkPoint *caller,
                      uint64_t *link)
{
    const IsaInfo *info = isa_info(point->isa);
    Register record = info->record_register;
    if (rule->pc.base == record && rule->pc.bytes && (point->known >> record & 1) &&
        point->registers[record] == 0)
        return STEP_OUTERMOST;

    Step step = step_begin(rule, point, stack);
    *link = step.anchor_result == STEP_DONE ? step.last_read : 0;
    Resumption next = {0, point->code_base, point->isa, point->flags & FRAME_USER, false};
    StepResult result = evaluate(&step, &rule->pc, &next.pc);
    if (result != STEP_DONE)
        return result;
    if (next.pc == 0)
        return STEP_OUTERMOST;

    bool trap = rule->kind == RULE_TRAP;
    if (trap && rule->status.base != BASE_NONE) {
        uint64_t status;
        if ((result = evaluate(&step, &rule->status, &status)) != STEP_DONE)
            return result;
        info->leave_trap(status, &next);
    } else if (!trap && info->clean_return) {
        next.callee = point->pc;
        info->clean_return(&next);
    }
    *caller = (WalkPoint){
        .pc = next.code_base + next.pc,
        .code_base = next.code_base,
        .stack_base = point->stack_base,
        .isa = next.isa,
        .flags = (next.user ? FRAME_USER : 0) | (trap ? 0 : FRAME_RETURN),
    };
    uint64_t links[REG_COUNT] = {0};
    restore_registers(&step, rule, caller, links);
    if (trap)
        enter_interrupted(caller, &next, links);
    caller->record_source = links[record] ? links[record] : point->record_source;
    // Code that changes stacks may leave the old one in its frame pointer.
    *link = links[REG_SP] ? links[REG_SP] : *link ? *link : point->record_source;
    return STEP_DONE;
}
