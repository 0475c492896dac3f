// The way in to a trap's stub: where it has put the interrupted registers. This serves for a stub
// that never returns, or that resumes whatever context its handler picks.
#include "unwind/rules/path.h"
#include "unwind/rules/saved.h"

// More than a variadic function saves of its arguments.
#define MIN_STUB_SAVES 12
#define MAX_STUB_INSTRUCTIONS 200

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
    for (unsigned reg = 0; reg < info->general_count; reg++) {
        Place place = saved_on_stack(machine, reg);
        if (info->kept_by_calls >> reg & 1)
            continue;
        saved += place.base != BASE_NONE;
        missed += place.base == BASE_NONE;
        all_below &= place.base == BASE_NONE || place.offset < 0;
    }
    if (saved < MIN_STUB_SAVES || saved_on_stack(machine, MACHINE_TRAP_PC).base == BASE_NONE)
        return STUB_NONE;
    // One may be set aside for the platform. A vector saves two at a time, or the link register.
    bool has_link = saved_on_stack(machine, info->machine[REG_LR]).base != BASE_NONE;
    return all_below && missed <= 1 && has_link ? STUB_WHOLE : STUB_JOINED;
}

// Judges the function by what it has done when it makes its first call.
static StubKind classify_stub(const ScanRequest *request)
{
    g_auto(Paths) paths;
    paths_init(&paths, request);
    paths.within_function = true;
    paths_add(&paths, request->function_start);
    g_autofree Path *path = paths_next(&paths);
    paths_follow(&paths, path, NULL);
    return stub_kind(paths.info, &path->machine);
}

static Rule stub_rule(Isa isa, const Machine *machine, StubKind kind)
{
    Rule rule = rule_new(RULE_TRAP, isa);
    rule.cfa = saved_stack_pointer(machine, MACHINE_UNKNOWN);
    rule.status = saved_anywhere(machine, MACHINE_TRAP_STATUS);
    // Without the status, user code would pass for the kernel's.
    if (rule.status.base != BASE_NONE)
        rule.pc = saved_anywhere(machine, MACHINE_TRAP_PC);
    for (Register reg = REG_FP; reg < REG_COUNT; reg++)
        rule.registers[reg] = saved_anywhere(machine, isa_machine_register(isa_info(isa), reg));
    if (kind == STUB_WHOLE)
        rule.registers[REG_SP] = place_value(BASE_CFA, 0);
    return rule;
}

// The first way that reaches the request's address with at most so many calls; NULL if none does.
static Path *find_way(Paths *paths, unsigned max_calls)
{
    for (;;) {
        g_autofree Path *path = paths_next(paths);
        if (!path || path->calls > max_calls)
            return NULL;
        if (paths_follow(paths, path, &paths->request->address) == PATH_ARRIVED)
            return g_steal_pointer(&path);
    }
}

Rule scan_stub(const ScanRequest *request)
{
    StubKind kind = request->function_end ? classify_stub(request) : STUB_NONE;
    if (kind == STUB_NONE)
        return rule_new(RULE_NONE, request->isa);
    g_auto(Paths) paths;
    paths_init(&paths, request);
    paths.within_function = true;
    paths_add(&paths, request->function_start);
    g_autofree Path *path = find_way(&paths, UINT_MAX);
    return path ? stub_rule(request->isa, &path->machine, kind) : rule_new(RULE_TRAP, request->isa);
}

// Initializes `paths`.
static Path *find_way_from_vector(Paths *paths, const ScanRequest *request)
{
    paths_init(paths, request);
    if (!paths->info->trap_entries || !request->vector)
        return NULL;
    TrapEntries entries = paths->info->trap_entries(request->vector);
    for (uint64_t i = 0; i < entries.count; i++)
        paths_add(paths, entries.first + i * entries.stride);
    return find_way(paths, request->is_return);
}

Rule scan_from_vector(const ScanRequest *request)
{
    g_auto(Paths) paths;
    g_autofree Path *path = find_way_from_vector(&paths, request);
    if (!path)
        return rule_new(RULE_NONE, request->isa);
    Rule rule = stub_rule(request->isa, &path->machine, STUB_WHOLE);
    // The interrupted code's stack is out of reach under another page table. And a handler with a
    // stack of its own may sleep, while other traps overwrite the registers.
    if (path->machine.switched_space ||
        (request->is_return && rule.pc.base == REG_TRAP_PC && path->machine.replaced_stack))
        rule.pc = PLACE_NONE;
    return rule;
}

static bool has_link_on_stack(const Machine *machine)
{
    Value sp = machine_address(machine, machine->registers[machine->stack_register]);
    for (unsigned i = 0; i < machine->store_count; i++) {
        const MachineStore *store = &machine->stores[i];
        if (store->address.base == sp.base &&
            (uint64_t)store->address.offset - (uint64_t)sp.offset < PAGE_BYTES &&
            machine_is_initial(store->value, machine->world->info->machine[REG_LR]))
            return true;
    }
    return false;
}

bool scan_handover(const ScanRequest *request, ScanHandover *handover)
{
    g_auto(Paths) paths;
    g_autofree Path *path = find_way_from_vector(&paths, request);
    if (!path)
        return false;
    handover->interrupted = stub_rule(request->isa, &path->machine, STUB_WHOLE);
    handover->switched_space = path->machine.switched_space;
    Machine from_here;
    machine_init(&from_here, &paths.world);
    Instruction next = {0};
    uint64_t address = request->address;
    for (unsigned count = 0; next.flow == FLOW_NEXT || next.conditional; count++) {
        if (count == MAX_STUB_INSTRUCTIONS ||
            !isa_decode_at(request->isa, request->code, address, &next))
            return false;
        machine_execute(&path->machine, &next);
        machine_execute(&from_here, &next);
        address += next.length;
    }
    handover->end = address;
    Rule *handler = &handover->handler;
    *handler = rule_new(RULE_CALL, request->isa);
    handler->registers[REG_SP] =
        machine_place(&from_here, from_here.registers[from_here.stack_register], handler);
    handler->pc =
        next.flow == FLOW_CALL
            ? place_value(BASE_ZERO, (int64_t)address)
            : machine_place(&from_here, from_here.registers[paths.info->machine[REG_LR]], handler);
    return next.flow != FLOW_TRAP_RETURN && !has_link_on_stack(&path->machine);
}
