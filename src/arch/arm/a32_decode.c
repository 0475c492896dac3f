// The A32 encoding.
#include <string.h>

#include "arch/arm/arm_isa.h"

#define MAX_CONDITIONAL_RUN 16

enum {
    OP_SUB = 2,
    OP_ADD = 4,
    OP_FIRST_TEST = 8,
    OP_LAST_TEST = 11,
    OP_MOV = 13
};

static uint32_t rotated_immediate(uint32_t code)
{
    uint32_t value = arm_field(code, 0, 8);
    unsigned by = 2 * arm_field(code, 8, 4);
    return value >> by | value << (-by & 31);
}

static void data_processing(Instruction *out, uint32_t code)
{
    unsigned op = arm_field(code, 21, 4);
    unsigned value = arm_field(code, 12, 4);
    unsigned base = arm_field(code, 16, 4);
    bool immediate = arm_bit(code, 25);
    bool unshifted = !immediate && arm_field(code, 4, 8) == 0;
    int64_t amount = (int32_t)rotated_immediate(code);
    if (op >= OP_FIRST_TEST && op <= OP_LAST_TEST)
        return;
    if (immediate && (op == OP_ADD || op == OP_SUB))
        arm_set(out, value, base, op == OP_ADD ? amount : -amount);
    else if (immediate && op == OP_MOV)
        arm_set(out, value, MACHINE_ZERO, amount);
    else if (unshifted && op == OP_MOV)
        arm_set(out, value, arm_field(code, 0, 4), 0);
    else if (unshifted && (op == OP_ADD || op == OP_SUB))
        arm_combine(out, op == OP_ADD ? EFFECT_ADD : EFFECT_SUBTRACT, value, base,
                    arm_field(code, 0, 4));
    else
        arm_clobber(out, value);
    if (value == ARM_PC && arm_bit(code, 20))
        arm_return_from_trap(out);
}

static ArmTransfer transfer_of(uint32_t code)
{
    return (ArmTransfer){
        .loads = arm_bit(code, 20),
        .value = arm_field(code, 12, 4),
        .base = arm_field(code, 16, 4),
        .adds = arm_bit(code, 23),
        .before = arm_bit(code, 24),
        .writes_back = !arm_bit(code, 24) || arm_bit(code, 21),
    };
}

static void word_or_byte(Instruction *out, uint32_t code, uint64_t address)
{
    ArmTransfer transfer = transfer_of(code);
    transfer.bytes = arm_bit(code, 22) ? 1 : 4;
    transfer.offset = arm_field(code, 0, 12);
    transfer.offset_unknown = arm_bit(code, 25);
    if ((code & 0x0f7f0000) == 0x051f0000)
        arm_load_literal(out, transfer.value,
                         address + 8 + (transfer.adds ? transfer.offset : -transfer.offset));
    else
        arm_transfer(out, transfer);
}

static void half_or_pair(Instruction *out, uint32_t code)
{
    ArmTransfer transfer = transfer_of(code);
    transfer.pair = !transfer.loads && arm_bit(code, 6);
    transfer.bytes = transfer.pair ? 4 : 2;
    transfer.loads |= transfer.pair && !arm_bit(code, 5);
    transfer.second = transfer.value | 1;
    transfer.offset = arm_field(code, 8, 4) << 4 | arm_field(code, 0, 4);
    transfer.offset_unknown = !arm_bit(code, 22);
    arm_transfer(out, transfer);
}

static void multiply_or_exclusive(Instruction *out, uint32_t code)
{
    unsigned op = arm_field(code, 20, 5);
    unsigned low = arm_field(code, 12, 4);
    if (op < 0x10)
        instruction_clobber(out, arm_field(code, 16, 4));
    if (op >= 8 || op == 4)
        instruction_clobber(out, low);
    if (op == 0x1b) // ldrexd
        instruction_clobber(out, low | 1);
}

static void miscellaneous(Instruction *out, uint32_t code)
{
    unsigned op = arm_field(code, 21, 2);
    unsigned kind = arm_field(code, 4, 4);
    unsigned value = arm_field(code, 12, 4);
    bool banked = arm_bit(code, 9);
    if (kind >= 8) { // halfword multiplies
        instruction_clobber(out, arm_field(code, 16, 4));
        if (op == 2)
            instruction_clobber(out, value);
    } else if (kind == 0 && (op & 1)) {
        if (!banked)
            arm_write_status(out, op == 3, arm_field(code, 0, 4));
    } else if (kind == 0 && op == 2 && !banked) {
        instruction_set(out, value, MACHINE_TRAP_STATUS, 0);
    } else if (op == 1 && (kind == 1 || kind == 2)) {
        arm_set(out, ARM_PC, arm_field(code, 0, 4), 0);
    } else if (op == 1 && kind == 3) {
        out->flow = FLOW_CALL;
    } else if (kind == 6) { // eret
        arm_clobber(out, ARM_PC);
        arm_return_from_trap(out);
    } else if (kind == 7) { // hlt and bkpt, hvc and smc
        out->flow = op < 2 ? FLOW_STOP : FLOW_SYSTEM_CALL;
    } else {
        instruction_clobber(out, value);
    }
}

static void wide_move_or_hint(Instruction *out, uint32_t code)
{
    unsigned value = arm_field(code, 12, 4);
    unsigned high = arm_field(code, 16, 4);
    bool second = arm_bit(code, 22);
    unsigned half = high << 12 | arm_field(code, 0, 12);
    if (!arm_bit(code, 21) && second)
        arm_move_top(out, value, half);
    else if (!arm_bit(code, 21))
        arm_set(out, value, MACHINE_ZERO, half);
    else if (!second && (high & 1)) // msr to the control bits
        arm_change_state(out, true, arm_field(rotated_immediate(code), 0, 5));
    else if (!second && high == 0)
        arm_hint(out, arm_field(code, 0, 8));
    else
        arm_write_status(out, second, MACHINE_UNKNOWN);
}

static void media(Instruction *out, uint32_t code)
{
    unsigned op = arm_field(code, 20, 5);
    bool multiplies = op >= 0x10 && op <= 0x18;
    if (op == 0x1f && arm_field(code, 5, 3) == 7) // udf
        out->flow = FLOW_STOP;
    if (multiplies)
        instruction_clobber(out, arm_field(code, 16, 4));
    if (!multiplies || op == 0x14)
        instruction_clobber(out, arm_field(code, 12, 4));
}

static uint64_t branch_target(uint32_t code, uint64_t address)
{
    return address + 8 + (uint64_t)instruction_sign_extend((uint64_t)code << 2, 26);
}

static void unconditional(Instruction *out, uint32_t code, uint64_t address)
{
    bool adds = arm_bit(code, 23);
    int step = adds ? 8 : -8;
    int offset = (adds ? 0 : -8) + (arm_bit(code, 24) == adds ? 4 : 0);
    out->switches_isa = arm_field(code, 25, 3) == 5;
    if (out->switches_isa)
        arm_branch(out, FLOW_CALL, branch_target(code, address) + (arm_bit(code, 24) ? 2 : 0));
    else if ((code & 0x0ff10020) == 0x01000000)
        arm_change_state(out, arm_field(code, 18, 2) == 2, arm_field(code, 0, 5));
    else if ((code & 0x0e500000) == 0x08100000)
        arm_return_from_stack(out, arm_field(code, 16, 4), offset, arm_bit(code, 21) ? step : 0);
    else if ((code & 0x0e500000) == 0x08400000)
        arm_save_to_stack(out, arm_field(code, 0, 5), offset, arm_bit(code, 21) ? step : 0);
    else if ((code & 0x0f100000) == 0x04000000)
        arm_vector_transfer(out, code);
}

static void conditional(Instruction *out, uint32_t code, uint64_t address)
{
    unsigned group = arm_field(code, 25, 3);
    bool test_without_flags = (code & 0x01900000) == 0x01000000;
    if (group == 0 && (code & 0xf0) == 0x90)
        multiply_or_exclusive(out, code);
    else if (group == 0 && (code & 0x90) == 0x90)
        half_or_pair(out, code);
    else if (group == 0 && test_without_flags)
        miscellaneous(out, code);
    else if (group == 1 && test_without_flags)
        wide_move_or_hint(out, code);
    else if (group <= 1)
        data_processing(out, code);
    else if (group == 3 && arm_bit(code, 4))
        media(out, code);
    else if (group <= 3)
        word_or_byte(out, code, address);
    else if (group == 4)
        arm_transfer_multiple(out, code);
    else if (group == 5)
        arm_branch(out, arm_bit(code, 24) ? FLOW_CALL : FLOW_JUMP, branch_target(code, address));
    else if (arm_field(code, 24, 4) == 15)
        out->flow = FLOW_SYSTEM_CALL;
    else
        arm_coprocessor(out, code);
}

// `mov lr, pc` and a jump: a call on ARMv4, and clang's call of a function that never returns.
static bool decode_split_call(const uint8_t *code, size_t size, uint64_t address, Instruction *out)
{
    uint32_t words[2];
    if (size < sizeof words)
        return false;
    memcpy(words, code, sizeof words);
    if ((words[0] & 0x0fffffff) != 0x01a0e00f || words[0] >> 28 != words[1] >> 28)
        return false;
    Instruction jump;
    isa_decode(ISA_ARM, code + 4, 4, address + 4, &jump);
    if (jump.flow != FLOW_JUMP && jump.flow != FLOW_JUMP_INDIRECT && jump.flow != FLOW_RETURN)
        return false;
    out->length = sizeof words;
    out->flow = FLOW_CALL;
    out->has_target = jump.has_target;
    out->target = jump.target;
    return true;
}

bool arm_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address, Instruction *out)
{
    uint32_t word;
    if (size < sizeof word)
        return false;
    memcpy(&word, code, sizeof word);
    out->length = sizeof word;
    out->conditional = word >> 28 < ARM_ALWAYS;
    if (word >> 28 > ARM_ALWAYS)
        unconditional(out, word, address);
    else if (!decode_split_call(code, size, address, out))
        conditional(out, word, address);
    return true;
}

uint64_t arm_skip_conditional(Memory *code, uint64_t address)
{
    uint64_t first = 0;
    for (unsigned count = 0; count < MAX_CONDITIONAL_RUN; count++, address += 4) {
        uint64_t word;
        Instruction instruction;
        if (!memory_read_word(code, address, 4, &word) || word >> 28 >= ARM_ALWAYS ||
            (count > 0 && word >> 28 != first >> 28))
            break;
        first = word;
        isa_decode(ISA_ARM, (const uint8_t *)&word, 4, address, &instruction);
        if (instruction.flow != FLOW_NEXT)
            return address + 4;
    }
    return address;
}
