#include "unwind/lost_link.h"

static bool stores(const Instruction *instruction, unsigned machine_register)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_STORE && effect->value == machine_register)
            return true;
    }
    return false;
}

bool lost_link(const Rule *rule, const ScanRequest *request, const ScanExit *exit)
{
    if (exit->returns || rule->kind != RULE_CALL || rule->pc.base != REG_LR || rule->pc.bytes)
        return false;
    unsigned link = isa_info(request->isa)->machine[REG_LR];
    Instruction instruction;
    for (uint64_t address = request->function_start;
         address < request->function_end && scan_decode(request, address, &instruction);
         address += instruction.length) {
        if (stores(&instruction, link))
            return false;
        if (instruction.flow == FLOW_CALL)
            return true;
    }
    return false;
}
