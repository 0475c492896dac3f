#include "unwind/rules/callee.h"

#define MAX_INSTRUCTIONS 200
#define MAX_HELPER_INSTRUCTIONS 200
#define MAX_BRANCHES 32
#define MAX_NESTING 3
// A call to just ahead is a trick with the return address, such as a retpoline.
#define NEARBY_BYTES 16

typedef struct {
    Isa isa;
    Memory *code;
    unsigned budget;
} Search;

typedef struct {
    unsigned count;
    uint64_t targets[MAX_BRANCHES];
} Branches;

static bool add_branch(Branches *branches, uint64_t target)
{
    for (unsigned i = 0; i < branches->count; i++) {
        if (branches->targets[i] == target)
            return true;
    }
    if (branches->count == MAX_BRANCHES)
        return false;
    branches->targets[branches->count++] = target;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it
static CalleeFate find_fate(Search *search, const Instruction *call, unsigned nesting)
{
    if (!call->has_target || call->switches_isa || nesting == MAX_NESTING)
        return CALLEE_MAY_RETURN;
    const IsaInfo *info = isa_info(search->isa);
    CalleeFate fate = CALLEE_NEVER_RETURNS;
    Branches branches = {1, {call->target}};
    for (unsigned i = 0; i < branches.count; i++) {
        uint64_t address = branches.targets[i];
        for (bool goes_on = true; goes_on;) {
            Instruction next;
            if (search->budget == 0 || !isa_decode_at(search->isa, search->code, address, &next))
                return CALLEE_MAY_RETURN;
            search->budget--;
            CalleeFate nested = CALLEE_MAY_RETURN;
            switch (next.flow) {
            case FLOW_RETURN:
            case FLOW_JUMP_INDIRECT:
            case FLOW_STOP: // a handler may resume it, as after a kernel's warning
                return CALLEE_MAY_RETURN;
            case FLOW_JUMP:
                if (!add_branch(&branches, next.target))
                    return CALLEE_MAY_RETURN;
                nested = CALLEE_NEVER_RETURNS;
                break;
            case FLOW_TRAP_RETURN:
                nested = CALLEE_LEAVES_TRAP;
                break;
            case FLOW_CALL:
                if (info->calls_push && next.target - address - next.length <= NEARBY_BYTES)
                    return CALLEE_MAY_RETURN;
                nested = find_fate(search, &next, nesting + 1);
                break;
            default:
                break;
            }
            fate = nested == CALLEE_LEAVES_TRAP ? nested : fate;
            goes_on = nested == CALLEE_MAY_RETURN || next.conditional ||
                      (info->skip_conditional &&
                       info->skip_conditional(search->code, address) != address);
            address += next.length;
        }
    }
    return fate;
}

CalleeFate callee_fate(Isa isa, Memory *code, const Instruction *call, CalleeCache *cache)
{
    Search search = {isa, code, MAX_INSTRUCTIONS};
    if (!cache || !call->has_target)
        return find_fate(&search, call, 0);
    uint64_t hash = (call->target + cache->program) * UINT64_C(0x9e3779b97f4a7c15);
    typeof(&cache->entries[0]) entry = &cache->entries[(hash >> 40) % CALLEE_CACHE_ENTRIES];
    if (entry->program != cache->program || entry->target != call->target)
        *entry = (typeof(*entry)){cache->program, call->target, find_fate(&search, call, 0)};
    return entry->fate;
}

bool callee_run_straight(Isa isa, Memory *code, const Instruction *call,
                         void (*visit)(void *context, const Instruction *), void *context)
{
    if (!call->has_target || call->switches_isa)
        return false;
    uint64_t address = call->target;
    Instruction next;
    for (unsigned count = 0; count < MAX_HELPER_INSTRUCTIONS; count++) {
        if (!isa_decode_at(isa, code, address, &next) || next.conditional)
            break;
        visit(context, &next);
        if (next.flow != FLOW_NEXT && next.flow != FLOW_JUMP)
            return next.flow == FLOW_RETURN;
        address = next.flow == FLOW_JUMP ? next.target : address + next.length;
    }
    return false;
}

static void note_writes(void *written, const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (effect->kind != EFFECT_STORE && effect->value < GENERAL_REGISTERS)
            *(uint32_t *)written |= 1U << effect->value;
    }
}

uint32_t callee_keeps(Isa isa, Memory *code, const Instruction *call)
{
    const IsaInfo *info = isa_info(isa);
    if (info->calls_push)
        return info->kept_by_calls;
    // A call has an effect only if it links through another register than the usual one.
    uint32_t written = call->effect_count ? 0 : 1U << info->machine[REG_LR];
    note_writes(&written, call);
    bool straight = callee_run_straight(isa, code, call, note_writes, &written);
    return info->kept_by_calls | (straight ? ~written : 0);
}
