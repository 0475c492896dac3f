#include "unwind/step.h"

#include <string.h>

#define DERIVED_BASES (BASE_ZERO - BASE_CFA)

typedef struct {
    const WalkPoint *point;
    const IsaInfo *info;
    Memory *stack;
    uint64_t mask;
    // The CFA, then the pointers.
    uint64_t bases[DERIVED_BASES];
    StepResult base_results[DERIVED_BASES];
    uint64_t last_read;
} Step;

const TrapHooks *step_trap_hooks(const WalkPoint *point)
{
    static const TrapHooks none;
    const TrapHooks *hooks = isa_info(point->isa)->trap_hooks;
    return hooks ? hooks : &none;
}

static StepResult find_base(Step *step, unsigned base, uint64_t *value)
{
    const WalkPoint *point = step->point;
    *value = 0;
    if (base >= BASE_ZERO)
        return base == BASE_ZERO ? STEP_DONE : STEP_UNKNOWN_REGISTER;
    if (base >= BASE_CFA) {
        *value = step->bases[base - BASE_CFA];
        return step->base_results[base - BASE_CFA];
    }
    if (!step_knows(point, base))
        return STEP_UNKNOWN_REGISTER;
    *value = point->registers[base];
    if (!(point->unread & REG_BIT(base)))
        return STEP_DONE;
    step->last_read = *value;
    return memory_read_word(step->stack, *value, step->info->word_bytes, value) ? STEP_DONE
                                                                                : STEP_UNREADABLE;
}

static StepResult add_offset(Step *step, const Place *place, uint64_t *value)
{
    StepResult result = find_base(step, place->base, value);
    *value = (*value + (uint64_t)place->offset) & step->mask;
    return result;
}

static StepResult evaluate(Step *step, const Place *place, uint64_t *value)
{
    StepResult result = add_offset(step, place, value);
    if (result != STEP_DONE || place->bytes == 0)
        return result;
    step->last_read = step->point->stack_base + *value;
    if (place->bytes > sizeof *value ||
        !memory_read_word(step->stack, step->last_read, place->bytes, value))
        return STEP_UNREADABLE;
    *value = (*value + (uint64_t)place->then_add) & step->mask;
    return STEP_DONE;
}

static void derive_base(Step *step, unsigned base, const Place *place)
{
    uint64_t value;
    step->base_results[base - BASE_CFA] = evaluate(step, place, &value);
    step->bases[base - BASE_CFA] = value;
}

static Step step_begin(const Rule *rule, const WalkPoint *point, Memory *stack)
{
    const IsaInfo *info = isa_info(point->isa);
    Step step = {point, info, stack, UINT64_MAX >> (64 - 8 * info->word_bytes)};
    for (unsigned i = 0; i < DERIVED_BASES; i++)
        step.base_results[i] = STEP_UNKNOWN_REGISTER;
    for (unsigned i = 0; i < RULE_MAX_POINTERS && rule->pointers[i].bytes; i++)
        derive_base(&step, BASE_POINTER + i, &rule->pointers[i]);
    derive_base(&step, BASE_CFA, &rule->cfa);
    return step;
}

bool step_locate(const Rule *rule, const Place *place, const WalkPoint *point, Memory *stack,
                 uint64_t *value)
{
    Step step = step_begin(rule, point, stack);
    return evaluate(&step, place, value) == STEP_DONE;
}

static void read_register(WalkPoint *point, Register reg, Memory *stack)
{
    if (!(point->unread & REG_BIT(reg)))
        return;
    point->unread &= ~REG_BIT(reg);
    if (!memory_read_word(stack, point->registers[reg], isa_info(point->isa)->word_bytes,
                          &point->registers[reg]))
        point->known &= ~REG_BIT(reg);
}

void step_read_saved(WalkPoint *point, Memory *stack)
{
    for (Register reg = REG_GENERAL; reg < REG_COUNT; reg++)
        read_register(point, reg, stack);
}

static void copy_register(WalkPoint *to, Register reg, const WalkPoint *from, Register source)
{
    uint64_t known = from->known >> source & 1;
    uint64_t unread = from->unread >> source & 1;
    to->registers[reg] = from->registers[source];
    to->known = (to->known & ~REG_BIT(reg)) | known << reg;
    to->unread = (to->unread & ~REG_BIT(reg)) | unread << reg;
}

static void restore_registers(Step *step, const Rule *rule, WalkPoint *caller, uint64_t *links)
{
    for (Register reg = 0; reg < REG_GENERAL; reg++) {
        const Place *place = &rule->registers[reg];
        uint64_t value;
        step->last_read = 0;
        if (evaluate(step, place, &value) != STEP_DONE)
            continue;
        step_set(caller, reg, value);
        links[reg] = step->last_read;
    }
    for (Register reg = REG_GENERAL; reg < REG_COUNT; reg++) {
        const Place *place = &rule->registers[reg];
        uint64_t value;
        if (place->base == BASE_NONE)
            continue;
        if (place->base < REG_COUNT && !place->bytes && !place->offset) {
            copy_register(caller, reg, step->point, place->base);
        } else if (place->bytes == step->info->word_bytes && !place->then_add) {
            if (add_offset(step, place, &value) == STEP_DONE) {
                step_set(caller, reg, step->point->stack_base + value);
                caller->unread |= REG_BIT(reg);
            }
        } else if (evaluate(step, place, &value) == STEP_DONE) {
            step_set(caller, reg, value);
        }
    }
}

// The Register that starts the bank of the point's mode, or REG_COUNT.
static Register current_bank(const WalkPoint *point, const IsaInfo *info)
{
    Register mode = REG_GENERAL + info->banking->mode;
    return step_knows(point, mode)
               ? isa_register(info, info->banking->bank_of(point->registers[mode]))
               : REG_COUNT;
}

// Code that changes modes first leaves its stack pointer and link register in its mode's bank.
static void leave_first_mode(const Rule *rule, WalkPoint *point, Memory *stack)
{
    const IsaInfo *info = isa_info(point->isa);
    Register bank = current_bank(point, info);
    WalkPoint before = *point;
    for (unsigned i = 0; i < 2 && bank != REG_COUNT; i++) {
        const Place *place = &rule->registers[REG_GENERAL + info->banking->left_bank + i];
        uint64_t value;
        point->known &= ~REG_BIT(bank + i);
        if (step_locate(rule, place, &before, stack, &value))
            step_set(point, bank + i, value);
    }
}

static void enter_interrupted_mode(WalkPoint *point, const IsaInfo *info, uint64_t status,
                                   Memory *stack)
{
    Register from = current_bank(point, info);
    step_set(point, REG_GENERAL + info->banking->mode, status & info->banking->mode_bits);
    Register to = current_bank(point, info);
    static const Register banked[] = {REG_SP, REG_LR};
    for (unsigned i = 0; i < 2 && from != to; i++) {
        if (from != REG_COUNT)
            copy_register(point, from + i, point, banked[i]);
        point->known &= ~REG_BIT(banked[i]);
        if (to != REG_COUNT)
            copy_register(point, banked[i], point, to + i);
        read_register(point, banked[i], stack);
    }
    // A trap into another mode has left this one's saved status alone.
    Register statuses = REG_GENERAL + info->banking->statuses;
    if (from != to && to != REG_COUNT && step_knows(point, statuses))
        step_set(point, REG_TRAP_STATUS,
                 info->banking->status_of(point->registers[statuses], to - REG_GENERAL));
}

// 32-bit code has the first of its 64-bit kernel's registers, in other roles.
static void renumber(WalkPoint *point, Isa from, Memory *stack)
{
    step_read_saved(point, stack);
    WalkPoint wide = *point;
    const IsaInfo *info = isa_info(point->isa);
    point->known = 0;
    for (unsigned number = 0; number < info->general_count; number++)
        copy_register(point, isa_register(info, number), &wide,
                      isa_register(isa_info(from), number));
}

static void enter_interrupted(const Step *step, WalkPoint *caller, const Resumption *resumption,
                              uint64_t *links)
{
    if (resumption->uses_trap_sp) {
        copy_register(caller, REG_SP, caller, REG_TRAP_SP);
        links[REG_SP] = links[REG_TRAP_SP];
    }
    // The trap overwrote those of any earlier one, unless they are general registers too.
    for (Register reg = REG_TRAP_PC; reg <= REG_TRAP_SP; reg++) {
        if (step->info->machine[reg] >= GENERAL_REGISTERS)
            caller->known &= ~REG_BIT(reg);
    }
    if (isa_info(caller->isa)->word_bytes != step->info->word_bytes)
        renumber(caller, step->point->isa, step->stack);
}

static StepResult apply(const Rule *rule, const WalkPoint *point, Memory *stack, WalkPoint *caller,
                        uint64_t *link)
{
    Step step = step_begin(rule, point, stack);
    const IsaInfo *info = step.info;
    *link = step.last_read;
    Resumption next = {0, point->code_base, point->isa, point->flags & FRAME_USER, false};
    StepResult result = evaluate(&step, &rule->pc, &next.pc);
    if (result != STEP_DONE)
        return result;
    uint64_t returns_to = next.pc;

    bool trap = rule->kind == RULE_TRAP;
    bool has_status = trap && rule->status.base != BASE_NONE;
    uint64_t status = 0;
    if (has_status) {
        if ((result = evaluate(&step, &rule->status, &status)) != STEP_DONE)
            return result;
        if (!info->leave_trap(status, &next))
            return STEP_FALSE_TRAP;
    } else if (!trap && info->clean_return) {
        next.callee = point->pc;
        info->clean_return(&next);
    }
    *caller = (WalkPoint){
        .pc = returns_to ? next.code_base + next.pc : 0,
        .code_base = next.code_base,
        .stack_base = point->stack_base,
        .isa = returns_to ? next.isa : point->isa,
        .flags = (next.user ? FRAME_USER : 0) | (trap ? 0 : FRAME_RETURN),
    };
    uint64_t links[REG_GENERAL] = {0};
    restore_registers(&step, rule, caller, links);
    if (rule->stack_addend_factor) {
        uint64_t addend;
        if ((result = find_base(&step, rule->stack_addend, &addend)) != STEP_DONE)
            return result;
        addend *= (uint64_t)(int64_t)rule->stack_addend_factor;
        caller->registers[REG_SP] = (caller->registers[REG_SP] + addend) & step.mask;
    }
    if (trap)
        enter_interrupted(&step, caller, &next, links);
    if (has_status && info->banking)
        enter_interrupted_mode(caller, info, status, stack);
    Register record = info->record_register;
    caller->record_source = links[record] ? links[record] : point->record_source;
    // Code that changes stacks may leave the old one in its frame pointer.
    *link = links[REG_SP] ? links[REG_SP] : *link ? *link : point->record_source;
    const TrapHooks *hooks = step_trap_hooks(caller);
    return hooks->is_return_code && hooks->is_return_code(caller, returns_to)
               ? hooks->unstack(caller, returns_to, rule->flags, stack)
               : STEP_DONE;
}

StepResult step_apply(const Rule *rule, const WalkPoint *point, Memory *stack, WalkPoint *caller,
                      uint64_t *link)
{
    const Banking *banking = isa_info(point->isa)->banking;
    if (!banking || rule->registers[REG_GENERAL + banking->left_bank].base == BASE_NONE)
        return apply(rule, point, stack, caller, link);
    WalkPoint banked = *point;
    leave_first_mode(rule, &banked, stack);
    return apply(rule, &banked, stack, caller, link);
}
