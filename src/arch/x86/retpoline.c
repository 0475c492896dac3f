#include "arch/x86/retpoline.h"

#define WORD 8
#define CALL 0xe8
#define CALL_BYTES 5
#define STORE_BYTES 4
// The loop that catches speculation lies between the call and its target.
#define MAX_LOOP_BYTES 16

// mov %reg, (%rsp)
static bool stores_target(Memory *code, uint64_t address)
{
    uint64_t bytes;
    return memory_read_word(code, address, STORE_BYTES, &bytes) &&
           (bytes & 0xffc7fffb) == 0x24048948;
}

// The address of the store that a call at `address` leads to, or 0.
static uint64_t called_store(Memory *code, uint64_t address)
{
    uint64_t bytes;
    if (!memory_read_word(code, address, CALL_BYTES, &bytes) || (uint8_t)bytes != CALL)
        return 0;
    uint64_t distance = bytes >> 8;
    uint64_t target = address + CALL_BYTES + distance;
    return distance > 0 && distance <= MAX_LOOP_BYTES && stores_target(code, target) ? target : 0;
}

static Rule thunk_rule(int64_t pushed)
{
    Rule rule = rule_new(RULE_CALL, ISA_X86_64);
    rule.pc = place_saved(REG_SP, pushed, WORD);
    rule.registers[REG_SP] = place_value(REG_SP, pushed + WORD);
    return rule;
}

Rule retpoline_rule(const ScanRequest *request)
{
    // One that is inlined, and so does not start its function, has that function's frame below it.
    if (request->isa != ISA_X86_64 || !request->function_end || request->is_return ||
        !called_store(request->code, request->function_start))
        return rule_new(RULE_NONE, request->isa);
    // One symbol may cover a row of thunks.
    for (uint64_t into = 0; into <= CALL_BYTES + MAX_LOOP_BYTES + STORE_BYTES; into++) {
        uint64_t store = called_store(request->code, request->address - into);
        if (store && request->address <= store + STORE_BYTES)
            return thunk_rule(into ? WORD : 0);
    }
    return rule_new(RULE_NONE, request->isa);
}

bool retpoline_may_jump(const ScanRequest *request)
{
    Instruction next;
    return request->isa == ISA_X86_64 && !request->is_return &&
           isa_decode_at(request->isa, request->code, request->address, &next) &&
           next.flow == FLOW_RETURN;
}

Rule retpoline_jump_rule(void)
{
    return thunk_rule(WORD);
}
