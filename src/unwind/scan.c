#include "unwind/scan.h"

#include <glib.h>
#include <string.h>

#include "unwind/machine.h"

#define MAX_INSTRUCTIONS 4000
#define MAX_HELPER_INSTRUCTIONS 200
// More than a variadic function saves of its arguments.
#define MIN_STUB_SAVES 12

// One way through the code.
typedef struct {
    uint64_t address;
    unsigned calls;
    bool overran;      // it ran off the function's end after a call
    bool took_trap_pc; // before its first call, it read where the trap returns to
    Machine machine;
} Path;

// Ways with the fewest calls are followed first: what comes after a call that never returns is
// unrelated code.
typedef struct {
    const ScanRequest *request;
    const IsaInfo *info;
    GQueue waiting;
    GHashTable *visited;
    unsigned budget;
    bool within_function;
} Scan;

typedef enum {
    PATH_ENDED,
    PATH_ARRIVED,
    PATH_RETURNS,
    PATH_LEAVES_TRAP,
    PATH_JUMPS
} PathEnd;

static void scan_begin(Scan *scan, const ScanRequest *request, uint64_t address, bool after_call)
{
    *scan = (Scan){request, isa_info(request->isa), G_QUEUE_INIT, g_hash_table_new(NULL, NULL),
                   MAX_INSTRUCTIONS};
    Path *path = g_new(Path, 1);
    path->address = address;
    path->calls = after_call;
    path->overran = path->took_trap_pc = false;
    machine_init(&path->machine, scan->info);
    if (after_call)
        machine_after_call(&path->machine, scan->info);
    g_queue_push_head(&scan->waiting, path);
}

static void scan_clear(Scan *scan)
{
    g_queue_clear_full(&scan->waiting, g_free);
    g_hash_table_unref(scan->visited);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scan, scan_clear)

bool scan_decode(const ScanRequest *request, uint64_t address, Instruction *instruction)
{
    uint8_t bytes[INSTRUCTION_MAX_BYTES];
    size_t size = memory_read(request->code, address, bytes, sizeof bytes);
    return isa_decode(request->isa, bytes, size, address, instruction);
}

static Path *fork_path(const Path *path, uint64_t address)
{
    Path *copy = g_new(Path, 1);
    memcpy(copy, path,
           offsetof(Path, machine.stores) + path->machine.store_count * sizeof(MachineStore));
    copy->address = address;
    return copy;
}

static bool may_visit(Scan *scan, const Path *path)
{
    const ScanRequest *request = scan->request;
    if (scan->within_function &&
        (path->address < request->function_start || path->address >= request->function_end))
        return false;
    if (scan->budget == 0)
        return false;
    scan->budget--;
    // A way that has lost the stack pointer must not bar one that has it.
    bool lost = path->machine.registers[path->machine.stack_register].base == MACHINE_UNKNOWN;
    return g_hash_table_add(scan->visited, GSIZE_TO_POINTER(path->address << 1 | lost));
}

// Instructions that share a condition run all or not at all. Returns where they end.
static uint64_t fork_at_condition(Scan *scan, const Path *path)
{
    if (!scan->info->skip_conditional)
        return path->address;
    uint64_t end = scan->info->skip_conditional(scan->request->code, path->address);
    if (end != path->address)
        g_queue_push_head(&scan->waiting, fork_path(path, end));
    return end;
}

// RISC-V compilers move prologues and repeated code into straight helpers, called with a second
// link register. Runs such a call as part of its caller, or returns false.
static bool run_helper(const Scan *scan, Path *path, const Instruction *call)
{
    Value link = path->machine.registers[scan->info->machine[REG_ALT]];
    if (!call->has_target || !call->effect_count || link.base != MACHINE_ZERO ||
        (uint64_t)link.offset != path->address)
        return false;
    uint64_t address = call->target;
    Instruction instruction;
    for (unsigned count = 0; count < MAX_HELPER_INSTRUCTIONS; count++) {
        if (!scan_decode(scan->request, address, &instruction) || instruction.conditional)
            break;
        machine_execute(&path->machine, &instruction);
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_JUMP)
            return instruction.flow == FLOW_RETURN;
        address = instruction.flow == FLOW_JUMP ? instruction.target : address + instruction.length;
    }
    return false;
}

// Follows one way until it ends, reaches `goal` if there is one, or passes a call.
static PathEnd follow(Scan *scan, Path *path, const uint64_t *goal)
{
    uint64_t decided_until = 0;
    for (bool jumped = false;;) {
        Instruction instruction;
        if (goal && path->address == *goal)
            return PATH_ARRIVED;
        path->overran |= !jumped && path->calls > 0 && path->address == scan->request->function_end;
        if (!may_visit(scan, path) || !scan_decode(scan->request, path->address, &instruction))
            return PATH_ENDED;
        if (jumped || path->address >= decided_until)
            decided_until = fork_at_condition(scan, path);
        path->address += instruction.length;
        if (instruction.conditional && instruction.flow != FLOW_NEXT &&
            path->address > decided_until)
            g_queue_push_head(&scan->waiting, fork_path(path, path->address));
        machine_execute(&path->machine, &instruction);
        path->took_trap_pc |= path->calls == 0 && instruction.effect_count > 0 &&
                              instruction.effects[0].base == MACHINE_TRAP_PC;
        jumped = instruction.flow == FLOW_JUMP;
        switch (instruction.flow) {
        case FLOW_JUMP:
            path->address = instruction.target;
            break;
        case FLOW_CALL:
            if (run_helper(scan, path, &instruction))
                break;
            machine_after_call(&path->machine, scan->info);
            path->calls++;
            g_queue_push_tail(&scan->waiting, fork_path(path, path->address));
            return PATH_ENDED;
        case FLOW_RETURN:
            return PATH_RETURNS;
        case FLOW_TRAP_RETURN:
            return PATH_LEAVES_TRAP;
        case FLOW_JUMP_INDIRECT:
            return PATH_JUMPS;
        case FLOW_STOP:
            return PATH_ENDED;
        default:
            break;
        }
    }
}

// The Register that is this machine register, or BASE_NONE.
static unsigned tracked_register(const IsaInfo *info, unsigned machine)
{
    for (unsigned reg = 0; reg < REG_GENERAL && machine != MACHINE_UNKNOWN; reg++) {
        if (info->machine[reg] == machine)
            return reg;
    }
    return BASE_NONE;
}

static Place place_of(const IsaInfo *info, Value value)
{
    value.base = value.base == MACHINE_ANCHOR ? BASE_ANCHOR
                 : value.base == MACHINE_ZERO ? BASE_ZERO
                                              : tracked_register(info, value.base);
    return value.base == BASE_NONE ? PLACE_NONE : value;
}

static bool is_on_stack(const Rule *rule, Place place)
{
    unsigned base = place.base == BASE_ANCHOR ? rule->anchor.base : place.base;
    return base == REG_SP || base == REG_FP || base == REG_ALT;
}

static bool saves_record(const IsaInfo *info, const Rule *rule)
{
    Place link = rule->registers[info->record_register];
    return link.bytes && rule->pc.bytes && link.base == rule->pc.base &&
           link.offset - info->record_link == rule->pc.offset - info->record_return;
}

// The rule that a way out amounts to. False if it goes somewhere other than back.
static bool exit_rule(const Scan *scan, const Machine *machine, bool trap, Rule *rule)
{
    const IsaInfo *info = scan->info;
    *rule = rule_new(trap ? RULE_TRAP : RULE_CALL, scan->request->isa);
    rule->anchor = place_of(info, machine->anchor);
    rule->pc = place_of(info, machine->registers[MACHINE_TARGET]);
    for (unsigned reg = 0; reg < REG_GENERAL; reg++) {
        if (trap || reg == REG_SP || rule->registers[reg].base != BASE_NONE)
            rule->registers[reg] = place_of(info, machine->registers[info->machine[reg]]);
    }
    if (trap) {
        rule->status = place_of(info, machine->registers[MACHINE_STATUS]);
        rule->registers[REG_TRAP_SP] = place_of(info, machine->registers[MACHINE_TRAP_SP]);
    } else if (!is_on_stack(rule, rule->registers[REG_SP])) {
        return false;
    } else if (saves_record(info, rule)) {
        rule->flags |= RULE_HAS_RECORD;
    }
    if (rule->pc.bytes)
        return is_on_stack(rule, rule->pc);
    // A stub moves the trap's pc to and from its frame through a general register.
    return trap ? rule->pc.base == REG_TRAP_PC || (!info->calls_push && rule->pc.base == REG_ALT)
                : !info->calls_push && rule->pc.offset == 0 &&
                      (rule->pc.base == REG_LR || rule->pc.base == REG_ALT);
}

// After a call that never returns comes the next function. Its return would seem to be ours, with
// the return address right where the call left the stack pointer, which no real caller has.
static bool fell_into_next_function(const Scan *scan, const Path *path, const Rule *rule)
{
    return path->calls > 0 && scan->info->calls_push && rule->kind == RULE_CALL &&
           rule->pc.base == REG_SP && rule->pc.offset <= 0 && !scan->request->function_end;
}

// For a stub whose stack cannot be followed. Neither the link register nor the frame record leads
// to the interrupted function, so the stack ends unless the trap's registers are still intact.
static Rule lost_stub_rule(Isa isa, const Path *path)
{
    Rule rule = rule_new(RULE_TRAP, isa);
    for (unsigned reg = 0; reg < REG_GENERAL; reg++)
        rule.registers[reg] = PLACE_NONE;
    if (path->took_trap_pc) {
        rule.pc = place_value(REG_TRAP_PC, 0);
        rule.status = place_value(REG_TRAP_STATUS, 0);
    }
    return rule;
}

// `if_stub` is set where a way leads through a handler to a return from a trap.
static ScanExit find_exit(const ScanRequest *request, Rule *if_stub)
{
    ScanExit exit = {.rule = rule_new(RULE_NONE, request->isa)};
    g_auto(Scan) scan;
    scan_begin(&scan, request, request->address, request->is_return);
    while (!g_queue_is_empty(&scan.waiting)) {
        g_autofree Path *path = g_queue_pop_head(&scan.waiting);
        PathEnd end = follow(&scan, path, NULL);
        Rule rule;
        if (end == PATH_ENDED || end == PATH_JUMPS)
            continue;
        bool trap = end == PATH_LEAVES_TRAP;
        // Entry stubs run on from one label into the next; ordinary functions do not.
        if (!trap && path->overran)
            continue;
        bool followed = exit_rule(&scan, &path->machine, trap, &rule);
        if (followed && fell_into_next_function(&scan, path, &rule))
            continue;
        exit.returns |= !trap;
        if (trap && path->calls > 0 && !path->overran && if_stub->kind == RULE_NONE)
            *if_stub = lost_stub_rule(request->isa, path);
        if (followed) {
            exit.rule = rule;
            exit.certain = path->calls == 0;
            break;
        }
    }
    return exit;
}

// Where on the stack the value that `machine_register` had at the start has been put.
static Place find_saved(const IsaInfo *info, const Machine *machine, unsigned machine_register)
{
    for (unsigned i = 0; i < machine->store_count; i++) {
        const MachineStore *store = &machine->stores[i];
        if (store->address.base == machine->stack_register &&
            machine_is_initial(store->value, machine_register))
            return place_saved(BASE_ANCHOR, store->address.offset, info->word_bytes);
    }
    return PLACE_NONE;
}

// Where the value that `machine_register` had at the start is now. A saved copy that has not been
// popped comes first: another way to the same place, such as a loop, may change the register.
static Place find_initial(const IsaInfo *info, const Machine *machine, unsigned machine_register)
{
    Place saved = find_saved(info, machine, machine_register);
    Value sp = machine->registers[machine->stack_register];
    bool popped = sp.base == machine->stack_register && !sp.bytes && saved.offset < sp.offset;
    if (saved.base != BASE_NONE && !popped)
        return saved;
    for (unsigned reg = 0; reg < REG_GENERAL; reg++) {
        if (info->machine[reg] == machine_register &&
            machine_is_initial(machine->registers[machine_register], machine_register))
            return place_value(reg, 0);
    }
    return saved;
}

// Without frame pointers that register may point at a local, and move in a loop.
static bool points_below_record(const IsaInfo *info, const Machine *machine)
{
    unsigned record = info->machine[info->record_register];
    Place saved = find_saved(info, machine, record);
    return saved.base != BASE_NONE && machine->registers[record].offset < saved.offset;
}

// The anchor is the stack pointer at the function's start.
static bool entry_rule(const Scan *scan, const Machine *machine, Rule *rule)
{
    const IsaInfo *info = scan->info;
    *rule = rule_new(RULE_CALL, scan->request->isa);
    const Register bases[] = {points_below_record(info, machine) ? REG_SP : info->record_register,
                              REG_SP, info->record_register, REG_FP};
    for (unsigned i = 0; i < G_N_ELEMENTS(bases) && rule->anchor.base == BASE_NONE; i++) {
        Value value = machine->registers[info->machine[bases[i]]];
        if (value.base == machine->stack_register && !value.bytes)
            rule->anchor = place_value(bases[i], (int64_t) - (uint64_t)value.offset);
    }
    for (unsigned reg = REG_FP; reg <= REG_ALT; reg++) {
        if (rule->registers[reg].base != BASE_NONE)
            rule->registers[reg] = find_initial(info, machine, info->machine[reg]);
    }
    rule->registers[REG_SP] = place_value(BASE_ANCHOR, info->calls_push ? info->word_bytes : 0);
    rule->pc = info->calls_push ? place_saved(BASE_ANCHOR, 0, info->word_bytes)
                                : find_initial(info, machine, info->machine[REG_LR]);
    return rule->anchor.base != BASE_NONE && rule->pc.base != BASE_NONE;
}

bool scan_from_entry(const ScanRequest *request, Rule *rule, bool *built_frame)
{
    if (!request->function_end)
        return false;
    g_auto(Scan) scan;
    scan_begin(&scan, request, request->function_start, false);
    scan.within_function = true;
    // A switch statement's cases cannot be followed, but share the frame of its jump.
    g_autofree Path *at_switch = NULL;
    g_autofree Path *arrived = NULL;
    while (!arrived && !g_queue_is_empty(&scan.waiting)) {
        g_autofree Path *path = g_queue_pop_head(&scan.waiting);
        PathEnd end = follow(&scan, path, &request->address);
        Value sp = path->machine.registers[path->machine.stack_register];
        if (end == PATH_ARRIVED)
            arrived = g_steal_pointer(&path);
        else if (end == PATH_JUMPS && !at_switch &&
                 !machine_is_initial(sp, path->machine.stack_register))
            at_switch = g_steal_pointer(&path);
    }
    const Path *path = arrived ? arrived : request->is_return ? at_switch : NULL;
    if (!path || !entry_rule(&scan, &path->machine, rule))
        return false;
    *built_frame = rule->anchor.base != REG_SP || rule->anchor.offset != 0;
    // Code pushes arguments, so only a frame pointer holds throughout a switch.
    return arrived || rule->anchor.base != REG_SP || !scan.info->calls_push;
}

bool scan_began_stack(const ScanRequest *request)
{
    if (!request->function_end)
        return false;
    g_auto(Scan) scan;
    scan_begin(&scan, request, request->function_start, false);
    scan.within_function = true;
    // Where no way leads to the address, as after a call by a jump, the first stretch decides.
    bool began = false;
    for (bool first = true; !g_queue_is_empty(&scan.waiting); first = false) {
        g_autofree Path *path = g_queue_pop_head(&scan.waiting);
        bool arrived = follow(&scan, path, &request->address) == PATH_ARRIVED;
        if (!first && !arrived)
            continue;
        Rule rule;
        entry_rule(&scan, &path->machine, &rule);
        began = rule.anchor.base == BASE_NONE;
        if (arrived)
            break;
    }
    return began;
}

typedef enum {
    STUB_NONE,
    STUB_JOINED, // it finds some of its work done, by a vector that has moved the stack pointer
    STUB_WHOLE,
} StubKind;

// Only a trap's stub saves both the trap's pc and registers that any call may change.
static StubKind stub_kind(const IsaInfo *info, const Machine *machine)
{
    unsigned saved = 0;
    unsigned missed = 0;
    bool all_below = true;
    for (unsigned reg = 0; reg < MACHINE_ZERO; reg++) {
        Place place = find_saved(info, machine, reg);
        if (info->kept_by_calls >> reg & 1)
            continue;
        saved += place.base != BASE_NONE;
        missed += place.base == BASE_NONE;
        all_below &= place.base == BASE_NONE || place.offset < 0;
    }
    if (saved < MIN_STUB_SAVES || find_saved(info, machine, MACHINE_TRAP_PC).base == BASE_NONE)
        return STUB_NONE;
    // One may be set aside for the platform. A vector saves two at a time, or the link register.
    bool has_link = find_saved(info, machine, info->machine[REG_LR]).base != BASE_NONE;
    return all_below && missed <= 1 && has_link ? STUB_WHOLE : STUB_JOINED;
}

// Judges the function by what it has done when it makes its first call.
static StubKind classify_stub(const ScanRequest *request)
{
    g_auto(Scan) scan;
    scan_begin(&scan, request, request->function_start, false);
    scan.within_function = true;
    g_autofree Path *path = g_queue_pop_head(&scan.waiting);
    follow(&scan, path, NULL);
    return stub_kind(scan.info, &path->machine);
}

// For a stub that never returns, or resumes whatever frame its handler picks.
static Rule stub_rule(const ScanRequest *request, StubKind kind)
{
    Rule rule = rule_new(RULE_TRAP, request->isa);
    g_auto(Scan) scan;
    scan_begin(&scan, request, request->function_start, false);
    scan.within_function = true;
    while (!g_queue_is_empty(&scan.waiting)) {
        g_autofree Path *path = g_queue_pop_head(&scan.waiting);
        if (follow(&scan, path, &request->address) != PATH_ARRIVED)
            continue;
        const Machine *machine = &path->machine;
        Rule as_called;
        entry_rule(&scan, machine, &as_called);
        rule.anchor = as_called.anchor;
        rule.pc = find_initial(scan.info, machine, MACHINE_TRAP_PC);
        rule.status = find_initial(scan.info, machine, MACHINE_TRAP_STATUS);
        for (unsigned reg = REG_FP; reg < REG_GENERAL; reg++)
            rule.registers[reg] = find_initial(scan.info, machine, scan.info->machine[reg]);
        if (kind == STUB_WHOLE)
            rule.registers[REG_SP] = place_value(BASE_ANCHOR, 0);
        break;
    }
    // Without the status, user code would pass for the kernel's.
    if (rule.status.base == BASE_NONE)
        rule.pc = PLACE_NONE;
    return rule;
}

ScanExit scan_to_exit(const ScanRequest *request)
{
    Rule if_stub = rule_new(RULE_NONE, request->isa);
    ScanExit exit = find_exit(request, &if_stub);
    if (exit.rule.kind != RULE_NONE || !request->function_end || isa_info(request->isa)->calls_push)
        return exit;
    StubKind kind = classify_stub(request);
    if (kind != STUB_NONE)
        return (ScanExit){.rule = stub_rule(request, kind)};
    return exit.returns ? exit : (ScanExit){.rule = if_stub};
}
