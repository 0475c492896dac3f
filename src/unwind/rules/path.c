#include "unwind/rules/path.h"

#include <string.h>

#include "unwind/rules/callee.h"
#include "unwind/rules/probe_loop.h"

#define MAX_INSTRUCTIONS 4000

void paths_init(Paths *paths, const ScanRequest *request)
{
    const IsaInfo *info = isa_info(request->isa);
    *paths = (Paths){request,          info,
                     G_QUEUE_INIT,     g_hash_table_new(NULL, NULL),
                     MAX_INSTRUCTIONS, .world = {info, request->code}};
}

void paths_clear(Paths *paths)
{
    g_queue_clear_full(&paths->waiting, g_free);
    g_hash_table_unref(paths->visited);
}

Path *paths_add(Paths *paths, uint64_t address)
{
    Path *path = g_new0(Path, 1);
    path->address = address;
    machine_init(&path->machine, &paths->world);
    g_queue_push_tail(&paths->waiting, path);
    return path;
}

Path *paths_next(Paths *paths)
{
    return g_queue_pop_head(&paths->waiting);
}

static Path *fork_path(const Path *path, uint64_t address)
{
    Path *copy = g_new(Path, 1);
    memcpy(copy, path,
           offsetof(Path, machine.stores) + path->machine.store_count * sizeof(MachineStore));
    copy->address = address;
    return copy;
}

static bool may_visit(Paths *paths, const Path *path)
{
    const ScanRequest *request = paths->request;
    if (paths->within_function &&
        (path->address < request->function_start || path->address >= request->function_end))
        return false;
    if (paths->budget == 0)
        return false;
    paths->budget--;
    // A way that has lost the stack pointer must not bar one that has it.
    Value sp = path->machine.registers[path->machine.stack_register];
    bool lost = !machine_knows(sp) || sp.base == MACHINE_ZERO;
    return g_hash_table_add(paths->visited, GSIZE_TO_POINTER(path->address << 1 | lost));
}

// Instructions that share a condition run all or not at all. Returns where they end.
static uint64_t fork_at_condition(Paths *paths, const Path *path)
{
    if (!paths->info->skip_conditional)
        return path->address;
    uint64_t end = paths->info->skip_conditional(paths->request->code, path->address);
    if (end != path->address)
        g_queue_push_head(&paths->waiting, fork_path(path, end));
    return end;
}

// The way on from a branch that is not taken. A probe loop ends when it has reached its limit.
static void fork_past_branch(Paths *paths, const Path *path, const Instruction *branch)
{
    Path *past = fork_path(path, path->address);
    g_queue_push_head(&paths->waiting, past);
    if (branch->flow != FLOW_JUMP || branch->target >= path->address)
        return;
    unsigned limit =
        probe_loop_limit(paths->request->isa, paths->request->code, path->address - branch->length);
    if (limit != MACHINE_UNKNOWN)
        past->machine.registers[past->machine.stack_register] = past->machine.registers[limit];
}

static void execute(void *machine, const Instruction *instruction)
{
    machine_execute(machine, instruction);
}

// Some compilers move prologues and repeated code into straight helpers, called with a second
// link register. Runs such a call as part of its caller, or returns false.
static bool run_helper(const Paths *paths, Path *path, const Instruction *call)
{
    return call->effect_count && callee_run_straight(paths->request->isa, paths->request->code,
                                                     call, execute, &path->machine);
}

// Applies the call that ends at the path's address. False if the way does not go on.
static bool pass_call(const Paths *paths, Path *path, const uint64_t *goal)
{
    const ScanRequest *request = paths->request;
    path->in_call = path->loaded_link = false;
    Instruction call;
    if (!isa_decode_before(request->isa, request->code, path->address, FLOW_CALL, &call)) {
        machine_forget(&path->machine, paths->info->kept_by_calls);
        return true;
    }
    bool wanted = goal && path->address == *goal && request->is_return;
    CalleeFate fate = wanted ? CALLEE_MAY_RETURN
                             : callee_fate(request->isa, request->code, &call, request->callees);
    if (fate == CALLEE_MAY_RETURN) {
        machine_forget(&path->machine, callee_keeps(request->isa, request->code, &call));
        return true;
    }
    // The arguments of a call that was already under way are gone.
    if (fate == CALLEE_NEVER_RETURNS || goal || path->address == request->address)
        return false;
    Instruction entering = {0};
    unsigned stack = path->machine.stack_register;
    if (paths->info->calls_push)
        instruction_set(&entering, stack, stack, -(int64_t)paths->info->word_bytes);
    else
        instruction_clobber(&entering, paths->info->machine[REG_LR]);
    machine_execute(&path->machine, &entering);
    path->address = call.target;
    path->entered_callee = true;
    return true;
}

// False if the instruction shows that the way has run into the start of another function. A stub
// may run on from one label into the next, but only to restore what it has saved.
static bool note_effects(const Paths *paths, Path *path, const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (path->overran && effect->kind == EFFECT_STORE && paths->info->calls_push &&
            effect->base == path->machine.stack_register && effect->offset < 0)
            return false;
        if (path->overran && effect->kind == EFFECT_STORE &&
            effect->value == paths->info->machine[REG_LR] && !paths->info->calls_push)
            return false;
        path->took_trap_pc |= path->calls == 0 && effect->base == MACHINE_TRAP_PC;
        path->loaded_link |=
            effect->kind == EFFECT_LOAD && effect->value == paths->info->machine[REG_LR];
    }
    return true;
}

PathEnd paths_follow(Paths *paths, Path *path, const uint64_t *goal)
{
    const ScanRequest *request = paths->request;
    bool jumped = false;
    bool called = path->in_call;
    // A branch may lead to the same address as a call that never returns, with another frame.
    bool needs_call = goal && request->is_return &&
                      isa_preceded_by(request->isa, request->code, *goal, FLOW_CALL);
    if (path->in_call) {
        uint64_t after_call = path->address;
        if (!pass_call(paths, path, goal))
            return PATH_ENDED;
        jumped = path->address != after_call;
    }
    for (uint64_t decided_until = 0;;) {
        Instruction instruction;
        if (goal && path->address == *goal && (called || !needs_call))
            return PATH_ARRIVED;
        path->overran |= !jumped && path->calls > 0 && path->address == request->function_end;
        if (!may_visit(paths, path) ||
            !isa_decode_at(request->isa, request->code, path->address, &instruction) ||
            !note_effects(paths, path, &instruction))
            return PATH_ENDED;
        if (jumped || path->address >= decided_until)
            decided_until = fork_at_condition(paths, path);
        path->restored_floats |= instruction.loads_high_floats && path->address < decided_until;
        path->address += instruction.length;
        if (instruction.conditional && instruction.flow != FLOW_NEXT &&
            path->address > decided_until)
            fork_past_branch(paths, path, &instruction);
        machine_execute(&path->machine, &instruction);
        jumped = instruction.flow == FLOW_JUMP;
        called = instruction.flow == FLOW_CALL;
        switch (instruction.flow) {
        case FLOW_JUMP:
            path->address = instruction.target;
            break;
        case FLOW_CALL:
            if (run_helper(paths, path, &instruction))
                break;
            path->calls++;
            path->in_call = true;
            g_queue_push_tail(&paths->waiting, fork_path(path, path->address));
            return PATH_CALLS;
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
