#include "unwind/rules/probe_loop.h"

#define MAX_LOOP_INSTRUCTIONS 6

// Runs on from `address` to the next instruction that does more than go on, and returns the
// register that the stack pointer was compared with after it had been moved.
static unsigned run_to_branch(Isa isa, Memory *code, uint64_t address, Instruction *branch)
{
    unsigned stack = isa_info(isa)->machine[REG_SP];
    unsigned limit = MACHINE_UNKNOWN;
    bool moved = false;
    for (unsigned count = 0; count < MAX_LOOP_INSTRUCTIONS; count++) {
        if (!isa_decode_at(isa, code, address, branch))
            break;
        moved |= branch->effect_count && branch->effects[0].value == stack &&
                 branch->effects[0].kind != EFFECT_STORE;
        for (unsigned side = 0; branch->compares && side < 2; side++) {
            if (branch->compared[side] == stack)
                limit = branch->compared[!side];
        }
        if (branch->flow != FLOW_NEXT)
            return moved ? limit : MACHINE_UNKNOWN;
        address += branch->length;
    }
    branch->flow = FLOW_NEXT;
    return MACHINE_UNKNOWN;
}

unsigned probe_loop_limit(Isa isa, Memory *code, uint64_t address)
{
    Instruction branch;
    run_to_branch(isa, code, address, &branch);
    if (branch.flow != FLOW_JUMP || !branch.conditional || branch.target > address)
        return MACHINE_UNKNOWN;
    uint64_t start = branch.target;
    unsigned limit = run_to_branch(isa, code, start, &branch);
    return branch.flow == FLOW_JUMP && branch.target == start ? limit : MACHINE_UNKNOWN;
}
