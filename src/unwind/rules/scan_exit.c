// The way out: what the registers will be when the code returns, in terms of what they are now.
#include "unwind/rules/path.h"

static bool is_on_stack(const Machine *machine, Value value)
{
    const IsaInfo *info = machine->world->info;
    Register origin = isa_register(info, machine_origin(machine, value));
    return origin == REG_SP || origin == REG_FP || origin == REG_ALT;
}

static bool is_constant(Place place)
{
    return place.base == BASE_ZERO && !place.bytes;
}

static bool is_kept_by_calls(const IsaInfo *info, unsigned base)
{
    unsigned number = base < REG_COUNT ? isa_machine_register(info, base) : MACHINE_UNKNOWN;
    return number < GENERAL_REGISTERS && (info->kept_by_calls >> number & 1);
}

static void fill_registers(const Machine *machine, Rule *rule)
{
    const IsaInfo *info = machine->world->info;
    const Banking *banking = info->banking;
    for (Register reg = 0; reg < REG_COUNT; reg++) {
        unsigned number = isa_machine_register(info, reg);
        Value value = machine->registers[number];
        bool unchanged = machine_is_initial(value, number);
        bool is_left_bank = banking && number - banking->left_bank < 2;
        bool wanted =
            rule->kind == RULE_TRAP || reg == REG_SP || rule->registers[reg].base != BASE_NONE;
        // The link register that a return goes by is used up.
        bool spare = unchanged && !machine_is_initial(machine->registers[MACHINE_TARGET], number);
        // A helper that returns by another register may reload this one for its caller.
        spare |= reg == REG_LR && value.bytes && rule->pc.base == REG_ALT && !rule->pc.bytes;
        if (is_left_bank ? !unchanged : wanted || spare)
            rule->registers[reg] = machine_place(machine, value, rule);
    }
    if (rule->kind == RULE_TRAP)
        rule->registers[REG_TRAP_SP] =
            machine_place(machine, machine->registers[MACHINE_TRAP_SP], rule);
}

static void fill_summed_stack(const Machine *machine, Rule *rule)
{
    Value sp = machine->registers[machine->stack_register];
    if (!machine->sum.added || (sp.base != MACHINE_NEW_STACK && sp.base != MACHINE_SUM))
        return;
    int64_t before = sp.base == MACHINE_SUM ? 0 : machine->sum.offset;
    rule->registers[REG_SP] =
        place_value(REG_SP, (int64_t)((uint64_t)before + (uint64_t)sp.offset));
    rule->stack_addend = isa_register(machine->world->info, machine->sum.addend);
    rule->stack_addend_factor = machine->sum.factor;
}

// The rule that a way out amounts to. False if it goes somewhere other than back.
static bool exit_rule(Isa isa, const Path *path, bool trap, Rule *rule)
{
    const IsaInfo *info = isa_info(isa);
    const Machine *machine = &path->machine;
    *rule = rule_new(trap ? RULE_TRAP : RULE_CALL, isa);
    rule->pc = machine_place(machine, machine->registers[MACHINE_TARGET], rule);
    if (trap)
        rule->status = machine_place(machine, machine->registers[MACHINE_STATUS], rule);
    fill_registers(machine, rule);
    if (!trap && path->calls == 0 && rule->pc.base == REG_ALT)
        fill_summed_stack(machine, rule);
    rule->flags = machine->switched_space && trap ? RULE_SWITCHES : 0;
    if (rule->pc.base == BASE_NONE || is_constant(rule->pc))
        return false;
    if (trap)
        return rule->status.base != BASE_NONE &&
               (rule->pc.bytes || !info->calls_push || rule->pc.base == REG_TRAP_PC);
    if (path->restored_floats &&
        !machine_is_initial(machine->registers[MACHINE_TRAP_SP], MACHINE_TRAP_SP))
        rule->flags |= RULE_RESTORES_FLOATS;
    return rule->registers[REG_SP].base != BASE_NONE &&
           (rule->pc.bytes ||
            (rule->pc.offset == 0 && (!info->calls_push || is_kept_by_calls(info, rule->pc.base))));
}

static bool goes_off_stack(const Machine *machine, bool trap)
{
    Value target = machine->registers[MACHINE_TARGET];
    return (target.bytes && !is_on_stack(machine, target)) ||
           (!trap && !is_on_stack(machine, machine->registers[machine->stack_register]));
}

// After a call that never returns comes the next function. Its return would seem to be ours, with
// the return address right where the call left the stack pointer, which no real caller has.
static bool fell_into_next_function(const Paths *paths, const Path *path, const Rule *rule)
{
    return path->calls > 0 && paths->info->calls_push && rule->kind == RULE_CALL &&
           rule->pc.base == REG_SP && rule->pc.offset <= 0 && !paths->request->function_end;
}

// A return from a trap also serves to drop privilege, and the trap registers then hold whatever was
// put there last. What shows a stub is that it gives back the link register which its call took.
static bool only_drops_privilege(const Paths *paths, const Path *path)
{
    if (path->loaded_link || paths->info->calls_push || paths->info->banking)
        return false;
    return path->calls > 0 || scan_from_entry(paths->request).link_spent;
}

// For a stub whose stack cannot be followed. Neither the link register nor the frame record leads
// to the interrupted function, so the stack ends unless the trap's registers are still intact.
static Rule lost_stub_rule(Isa isa, const Path *path)
{
    Rule rule = rule_new(RULE_TRAP, isa);
    for (unsigned reg = 0; reg < REG_COUNT; reg++)
        rule.registers[reg] = PLACE_NONE;
    if (path->took_trap_pc) {
        rule.pc = place_value(REG_TRAP_PC, 0);
        rule.status = place_value(REG_TRAP_STATUS, 0);
    }
    return rule;
}

// Returns true if the way settles the rule. `if_stub` is set where one leads through a handler to a
// return from a trap.
static bool consider(const Paths *paths, const Path *path, bool trap, ScanExit *exit, Rule *if_stub)
{
    Isa isa = paths->request->isa;
    if (trap ? only_drops_privilege(paths, path) : path->overran || path->entered_callee)
        return false;
    Rule rule;
    bool followed = exit_rule(isa, path, trap, &rule);
    if (followed && fell_into_next_function(paths, path, &rule))
        return false;
    exit->returns |= !trap;
    if (trap && path->calls > 0 && !path->overran && !path->entered_callee &&
        if_stub->kind == RULE_NONE)
        *if_stub = lost_stub_rule(isa, path);
    if (!followed)
        return false;
    bool switches = !rule.stack_addend_factor && goes_off_stack(&path->machine, trap);
    // The calls on the way may yet change which context that is.
    if (trap && path->calls > 0 && (switches || path->entered_callee)) {
        if (exit->fallback.kind == RULE_NONE)
            exit->fallback = rule;
        return false;
    }
    // Any way that stays on the stack is the better one.
    if (switches && exit->switches)
        return false;
    exit->rule = rule;
    exit->certain = path->calls == 0;
    exit->switches = switches;
    return !switches;
}

static ScanExit find_exit(const ScanRequest *request, Rule *if_stub)
{
    ScanExit exit = {.rule = *if_stub, .fallback = *if_stub};
    g_auto(Paths) paths;
    paths_init(&paths, request);
    Path *first = paths_add(&paths, request->address);
    first->calls = first->in_call = request->is_return;
    for (bool settled = false; !settled;) {
        g_autofree Path *path = paths_next(&paths);
        if (!path)
            break;
        PathEnd end = paths_follow(&paths, path, NULL);
        settled = (end == PATH_RETURNS || end == PATH_LEAVES_TRAP) &&
                  consider(&paths, path, end == PATH_LEAVES_TRAP, &exit, if_stub);
    }
    return exit;
}

ScanExit scan_to_exit(const ScanRequest *request)
{
    Rule if_stub = rule_new(RULE_NONE, request->isa);
    ScanExit exit = find_exit(request, &if_stub);
    if (exit.rule.kind == RULE_TRAP || isa_info(request->isa)->calls_push)
        return exit;
    // A stub's jump to its handler may be spelled as a return by another register.
    bool doubtful = exit.switches || (!exit.rule.pc.bytes && exit.rule.pc.base != REG_LR);
    if (exit.rule.kind == RULE_NONE ? !exit.returns : doubtful) {
        Rule entered = scan_from_vector(request);
        if (entered.kind != RULE_NONE)
            return (ScanExit){entered, exit.fallback};
    }
    if (exit.rule.kind != RULE_NONE)
        return exit;
    exit.rule = scan_stub(request);
    if (exit.rule.kind == RULE_NONE && !exit.returns)
        exit.rule = if_stub;
    exit.returns &= exit.rule.kind == RULE_NONE;
    return exit;
}
