#include "arch/isa.h"

#include <string.h>

// The longest call or halt without idle prefixes: REX, opcode, ModRM, SIB and a displacement.
#define LOOK_BEHIND 8

#define DECLARE(isa, info, tools) extern const IsaInfo info;
#define LIST(isa, info, tools) &(info),

FOR_EACH_ISA(DECLARE)
static const IsaInfo *const tables[ISA_COUNT] = {FOR_EACH_ISA(LIST)};

const IsaInfo *isa_info(Isa isa)
{
    return tables[isa < ISA_COUNT ? isa : ISA_FALLBACK];
}

Register isa_register(const IsaInfo *info, unsigned machine)
{
    for (Register reg = 0; reg < REG_GENERAL && machine != MACHINE_UNKNOWN; reg++) {
        if (info->machine[reg] == machine)
            return reg;
    }
    return machine < GENERAL_REGISTERS ? REG_GENERAL + machine : REG_COUNT;
}

unsigned isa_machine_register(const IsaInfo *info, Register reg)
{
    if (reg < REG_GENERAL)
        return info->machine[reg];
    return isa_register(info, reg - REG_GENERAL) == reg ? reg - REG_GENERAL : MACHINE_UNKNOWN;
}

void cpu_state_take_general(CpuState *state, const RawRegisters *raw, unsigned first,
                            unsigned count)
{
    const IsaInfo *info = isa_info(state->isa);
    for (unsigned number = 0; number < count; number++)
        cpu_state_take(state, isa_register(info, number), raw, first + number);
}

bool isa_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                Instruction *instruction)
{
    memset(instruction, 0, offsetof(Instruction, effects));
    return isa_info(isa)->decode(isa, code, size, address, instruction);
}

bool isa_decode_at(Isa isa, Memory *code, uint64_t address, Instruction *instruction)
{
    uint8_t bytes[INSTRUCTION_MAX_BYTES];
    size_t size = memory_read(code, address, bytes, sizeof bytes);
    return isa_decode(isa, bytes, size, address, instruction);
}

bool isa_decode_before(Isa isa, Memory *code, uint64_t address, Flow flow, Instruction *instruction)
{
    unsigned step = isa_info(isa)->alignment;
    for (unsigned length = LOOK_BEHIND; length >= step && address % step == 0; length -= step) {
        uint8_t bytes[LOOK_BEHIND];
        if (memory_read(code, address - length, bytes, length) == length &&
            isa_decode(isa, bytes, length, address - length, instruction) &&
            instruction->length == length && instruction->flow == flow)
            return true;
    }
    return false;
}

bool isa_preceded_by(Isa isa, Memory *code, uint64_t address, Flow flow)
{
    Instruction instruction;
    return isa_decode_before(isa, code, address, flow, &instruction);
}
