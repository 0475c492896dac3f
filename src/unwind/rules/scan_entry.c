// The way in: where a function has put its caller's registers since it was called.
#include <string.h>

#include "unwind/rules/path.h"
#include "unwind/rules/probe_loop.h"
#include "unwind/rules/saved.h"

// Start-up code may keep a loader's arguments; a stub keeps far more.
#define MAX_ARGUMENTS_SAVED 4
#define CLEARING_REACH 64

static Place find_first(const Machine *machine, unsigned number, bool prefer_register)
{
    if (prefer_register && machine_is_initial(machine->registers[number], number))
        return place_value(isa_register(machine->world->info, number), 0);
    return saved_in_frame(machine, number);
}

// The CFA is the stack pointer at the function's start.
static Rule entry_rule(const ScanRequest *request, const Machine *machine, bool *intact)
{
    const IsaInfo *info = isa_info(request->isa);
    Rule rule = rule_new(RULE_CALL, request->isa);
    rule.cfa = saved_stack_pointer(
        machine, request->is_return
                     ? MACHINE_UNKNOWN
                     : probe_loop_limit(request->isa, request->code, request->address));
    *intact = true;
    // A helper that builds the frame, and is still running, may not have saved them yet.
    Instruction call;
    bool in_helper =
        request->is_return && !info->calls_push &&
        isa_decode_before(request->isa, request->code, request->address, FLOW_CALL, &call) &&
        call.effect_count;
    for (Register reg = REG_FP; reg < REG_COUNT; reg++) {
        unsigned number = isa_machine_register(info, reg);
        // Code uses the trap registers without saving them, as it does a scratch register.
        if (rule.registers[reg].base == BASE_NONE || (reg >= REG_TRAP_PC && reg < REG_TRAP_SP))
            continue;
        rule.registers[reg] = find_first(machine, number, in_helper);
        *intact &= rule.registers[reg].base != BASE_NONE;
    }
    rule.registers[REG_SP] = place_value(BASE_CFA, info->calls_push ? info->word_bytes : 0);
    rule.pc = info->calls_push ? saved_pushed_return(machine)
                               : find_first(machine, info->machine[REG_LR], in_helper);
    return rule;
}

typedef struct {
    Paths paths;
    Path *arrived;
    Path *
        at_switch; // a switch statement's cases cannot be followed, but share the frame of its jump
    Path *first;   // up to the first call or jump
} WaysIn;

static void ways_in_clear(WaysIn *ways)
{
    paths_clear(&ways->paths);
    g_free(ways->arrived);
    g_free(ways->at_switch);
    g_free(ways->first);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WaysIn, ways_in_clear)

static void find_ways_in(WaysIn *ways, const ScanRequest *request)
{
    paths_init(&ways->paths, request);
    ways->arrived = ways->at_switch = ways->first = NULL;
    ways->paths.within_function = true;
    if (request->function_end)
        paths_add(&ways->paths, request->function_start);
    while (!ways->arrived) {
        g_autofree Path *path = paths_next(&ways->paths);
        if (!path)
            break;
        PathEnd end = paths_follow(&ways->paths, path, &request->address);
        Value sp = path->machine.registers[path->machine.stack_register];
        if (!ways->first)
            ways->first = g_memdup2(path, sizeof *path);
        if (end == PATH_ARRIVED)
            ways->arrived = g_steal_pointer(&path);
        else if (end == PATH_JUMPS && !ways->at_switch &&
                 !machine_is_initial(sp, path->machine.stack_register))
            ways->at_switch = g_steal_pointer(&path);
    }
}

static void judge_stack(const Machine *machine, ScanEntry *entry)
{
    entry->other_stack = machine->replaced_stack;
    entry->lost_stack = saved_stack_pointer(machine, MACHINE_UNKNOWN).base == BASE_NONE;
    entry->own_stack = entry->lost_stack && machine->replaced_stack && !machine->stored_stack &&
                       !machine->read_trap_pc &&
                       saved_scratch_count(machine) <= MAX_ARGUMENTS_SAVED;
}

ScanEntry scan_from_entry(const ScanRequest *request)
{
    ScanEntry entry = {.rule = rule_new(RULE_NONE, request->isa)};
    g_auto(WaysIn) ways;
    find_ways_in(&ways, request);
    // Where no way leads to the address, as after a call by a jump, the first stretch decides.
    if (ways.first)
        judge_stack(&(ways.arrived ? ways.arrived : ways.first)->machine, &entry);
    const Path *path = ways.arrived ? ways.arrived : request->is_return ? ways.at_switch : NULL;
    if (!path)
        return entry;
    entry.link_spent = path->calls > 0 && !path->loaded_link;
    Rule rule = entry_rule(request, &path->machine, &entry.intact);
    // Code pushes arguments, so only a frame pointer holds throughout a switch.
    if (rule.cfa.base == BASE_NONE || rule.pc.base == BASE_NONE ||
        (!ways.arrived && rule.cfa.base == REG_SP && ways.paths.info->calls_push))
        return entry;
    entry.rule = rule;
    entry.built_frame = memcmp(&rule.cfa, &(Place){.base = REG_SP}, sizeof(Place)) != 0 ||
                        (rule.pc.base != BASE_CFA && rule.pc.base != REG_LR);
    return entry;
}

Rule scan_from_entry_without_link(const ScanRequest *request)
{
    g_auto(WaysIn) ways;
    find_ways_in(&ways, request);
    const Path *path = ways.arrived ? ways.arrived : ways.at_switch;
    bool intact;
    Rule rule =
        path ? entry_rule(request, &path->machine, &intact) : rule_new(RULE_NONE, request->isa);
    return rule.cfa.base != BASE_NONE ? rule : rule_new(RULE_NONE, request->isa);
}

// Code cannot be decoded backward, so each earlier address is tried as the start of the way.
bool scan_cleared_record(const ScanRequest *request)
{
    const IsaInfo *info = isa_info(request->isa);
    for (uint64_t back = info->alignment; back <= CLEARING_REACH; back += info->alignment) {
        Instruction first;
        if (!isa_decode_at(request->isa, request->code, request->address - back, &first) ||
            first.effect_count == 0 ||
            first.effects[0].value != info->machine[info->record_register])
            continue;
        ScanRequest stretch = *request;
        stretch.function_start = request->address - back;
        stretch.function_end = request->address;
        g_auto(WaysIn) ways;
        find_ways_in(&ways, &stretch);
        if (ways.arrived &&
            machine_is_initial(
                ways.arrived->machine.registers[info->machine[info->record_register]],
                MACHINE_ZERO))
            return true;
    }
    return false;
}
