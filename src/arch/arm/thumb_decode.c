// The T32 encoding. A wide instruction is handled with its first halfword on top.
#include <string.h>

#include "arch/arm/arm_isa.h"

// In halfwords: four wide instructions, and enough before them to find where one starts.
#define IT_REACH 7
#define LOOK_BEHIND 24

enum {
    OP_ORR = 2,
    OP_ADD = 8,
    OP_SUB = 13
};

// The M profile's two stack pointers, as mrs and msr name them.
enum {
    SPECIAL_MSP = 8,
    SPECIAL_PSP
};

static bool starts_wide(uint16_t half)
{
    return half >= 0xe800;
}

static bool is_it(uint16_t half)
{
    return half >> 8 == 0xbf && (half & 15);
}

static uint64_t literal_base(uint64_t address)
{
    return (address + 4) & ~UINT64_C(3);
}

static void narrow_arithmetic(Instruction *out, uint32_t code)
{
    unsigned low = arm_field(code, 0, 3);
    unsigned base = arm_field(code, 3, 3);
    unsigned third = arm_field(code, 6, 3);
    unsigned high = arm_field(code, 8, 3);
    int64_t byte = arm_field(code, 0, 8);
    bool subtracts = arm_bit(code, 9);
    unsigned op = code >> 11;
    if (code >> 6 == 0)
        arm_set(out, low, base, 0);
    else if (op == 0)
        instruction_add(out, (Effect){EFFECT_SHIFT, low, base, 0, arm_field(code, 6, 5)});
    else if (op < 3)
        arm_clobber(out, low);
    else if (op == 3 && arm_bit(code, 10))
        arm_set(out, low, base, subtracts ? -(int64_t)third : third);
    else if (op == 3)
        arm_combine(out, subtracts ? EFFECT_SUBTRACT : EFFECT_ADD, low, base, third);
    else if (op == 4)
        arm_set(out, high, MACHINE_ZERO, byte);
    else if (op != 5)
        arm_set(out, high, high, op == 6 ? byte : -byte);
}

static void narrow_registers(Instruction *out, uint32_t code)
{
    unsigned value = arm_field(code, 7, 1) << 3 | arm_field(code, 0, 3);
    unsigned other = arm_field(code, 3, 4);
    unsigned op = arm_field(code, 6, 4);
    if (!arm_bit(code, 10)) {
        if (op != 8 && op != 10 && op != 11) // tst, cmp, cmn
            arm_clobber(out, value & 7);
    } else if (op < 4) {
        arm_combine(out, EFFECT_ADD, value, value, other);
    } else if (op >= 14) {
        out->flow = FLOW_CALL;
    } else if (op >= 8) {
        arm_set(out, op >= 12 ? ARM_PC : value, other, 0);
    }
}

static void narrow_transfer(Instruction *out, uint32_t code)
{
    unsigned group = code >> 12;
    ArmTransfer transfer = {
        .loads = arm_bit(code, 11) || (group == 5 && arm_field(code, 9, 3) == 3),
        .bytes = group == 6 || group == 9 ? 4 : 1,
        .value = arm_field(code, group == 9 ? 8 : 0, 3),
        .base = group == 9 ? ARM_SP : arm_field(code, 3, 3),
        .offset = 4 * (group == 9 ? arm_field(code, 0, 8) : arm_field(code, 6, 5)),
        .adds = true,
        .before = true,
    };
    arm_transfer(out, transfer);
}

// As the wide form would spell it, with write-back.
static void narrow_multiple(Instruction *out, bool loads, bool down, unsigned base, unsigned list)
{
    arm_transfer_multiple(out, (down ? 1U << 24 : 1U << 23) | 1U << 21 | (unsigned)loads << 20 |
                                   base << 16 | list);
}

static void narrow_miscellaneous(Instruction *out, uint32_t code, uint64_t address)
{
    unsigned op = arm_field(code, 8, 4);
    unsigned list = arm_field(code, 0, 8);
    if (op == 0) {
        arm_set(out, ARM_SP, ARM_SP, (arm_bit(code, 7) ? -4 : 4) * (int64_t)(list & 0x7f));
    } else if ((op & 5) == 1) { // cbz, cbnz
        out->conditional = true;
        arm_branch(out, FLOW_JUMP,
                   address + 4 + (arm_field(code, 9, 1) << 6 | arm_field(code, 3, 5) << 1));
    } else if (op == 4 || op == 5) {
        narrow_multiple(out, false, true, ARM_SP, list | (op & 1) << ARM_LR);
    } else if (op == 12 || op == 13) {
        narrow_multiple(out, true, false, ARM_SP, list | (op & 1) << ARM_PC);
    } else if (op == 6) {
        arm_change_state(out, list >> 4 == 6, 0);
    } else if (op == 14) { // bkpt
        out->flow = FLOW_STOP;
    } else if (is_it(code)) {
        out->conditional = true;
    } else if (op == 15) {
        arm_hint(out, list >> 4);
    } else {
        arm_clobber(out, list & 7);
    }
}

static void narrow_branch(Instruction *out, uint32_t code, uint64_t address)
{
    if (code >> 8 == 0xde) { // udf
        out->flow = FLOW_STOP;
    } else if (code >> 8 == 0xdf) {
        out->flow = FLOW_SYSTEM_CALL;
    } else {
        out->conditional = code >> 12 == 13;
        int64_t distance = instruction_sign_extend(code << 1, out->conditional ? 9 : 12);
        arm_branch(out, FLOW_JUMP, address + 4 + (uint64_t)distance);
    }
}

static void narrow(Instruction *out, uint32_t code, uint64_t address)
{
    unsigned high = arm_field(code, 8, 3);
    unsigned byte = arm_field(code, 0, 8);
    if (code < 0x4000)
        narrow_arithmetic(out, code);
    else if (code < 0x4800)
        narrow_registers(out, code);
    else if (code < 0x5000)
        arm_load_literal(out, high, literal_base(address) + UINT64_C(4) * byte);
    else if (code < 0xa000)
        narrow_transfer(out, code);
    else if (code < 0xb000)
        arm_set(out, high, arm_bit(code, 11) ? ARM_SP : ARM_PC, INT64_C(4) * byte);
    else if (code < 0xc000)
        narrow_miscellaneous(out, code, address);
    else if (code < 0xd000)
        narrow_multiple(out, arm_bit(code, 11), false, high, byte);
    else
        narrow_branch(out, code, address);
}

static void multiple(Instruction *out, uint32_t code)
{
    bool adds = arm_bit(code, 23);
    int step = adds ? 8 : -8;
    if (adds != arm_bit(code, 24))
        arm_transfer_multiple(out, code);
    else if (arm_bit(code, 20))
        arm_return_from_stack(out, arm_field(code, 16, 4), adds ? 0 : -8,
                              arm_bit(code, 21) ? step : 0);
    else
        arm_save_to_stack(out, arm_field(code, 0, 5), adds ? 0 : -8, arm_bit(code, 21) ? step : 0);
}

static void pair_or_exclusive(Instruction *out, uint32_t code)
{
    ArmTransfer transfer = {
        .loads = arm_bit(code, 20),
        .bytes = 4,
        .value = arm_field(code, 12, 4),
        .pair = true,
        .second = arm_field(code, 8, 4),
        .base = arm_field(code, 16, 4),
        .offset = 4 * arm_field(code, 0, 8),
        .adds = arm_bit(code, 23),
        .before = arm_bit(code, 24),
        .writes_back = arm_bit(code, 21),
    };
    if (transfer.before || transfer.writes_back) {
        arm_transfer(out, transfer);
    } else if (!transfer.loads) {
        instruction_clobber(out, transfer.adds ? arm_field(code, 0, 4) : transfer.second);
    } else { // tbb and tbh name the pc here
        arm_clobber(out, transfer.value);
        instruction_clobber(out, transfer.second);
    }
}

static void single(Instruction *out, uint32_t code, uint64_t address)
{
    unsigned base = arm_field(code, 16, 4);
    bool long_offset = arm_bit(code, 23) || base == ARM_PC;
    bool indexed = !long_offset && arm_bit(code, 11);
    ArmTransfer transfer = {
        .loads = arm_bit(code, 20),
        .bytes = 1U << arm_field(code, 21, 2),
        .value = arm_field(code, 12, 4),
        .base = base,
        .offset = arm_field(code, 0, long_offset ? 12 : 8),
        .offset_unknown = !long_offset && !indexed,
        .adds = !indexed || arm_bit(code, 9),
        .before = !indexed || arm_bit(code, 10),
        .writes_back = indexed && arm_bit(code, 8),
    };
    if (base == ARM_PC && transfer.loads && transfer.bytes == 4)
        arm_load_literal(out, transfer.value,
                         literal_base(address) +
                             (arm_bit(code, 23) ? transfer.offset : -transfer.offset));
    else
        arm_transfer(out, transfer);
}

static unsigned twelve_bits(uint32_t code)
{
    return arm_field(code, 26, 1) << 11 | arm_field(code, 12, 3) << 8 | arm_field(code, 0, 8);
}

static int32_t modified_immediate(uint32_t code)
{
    static const uint32_t patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};
    unsigned bits = twelve_bits(code);
    if (bits < 0x400)
        return (int32_t)((bits & 0xff) * patterns[bits >> 8]);
    return (int32_t)((0x80 | (bits & 0x7f)) << (32 - (bits >> 7)));
}

static void data_processing(Instruction *out, uint32_t code, bool immediate)
{
    unsigned op = arm_field(code, 21, 4);
    unsigned value = arm_field(code, 8, 4);
    unsigned base = arm_field(code, 16, 4);
    unsigned other = arm_field(code, 0, 4);
    bool unshifted = !immediate && (code & 0x70f0) == 0;
    bool moves = op == OP_ORR && base == ARM_PC;
    int64_t amount = modified_immediate(code);
    if (value == ARM_PC) // a comparison
        return;
    if (immediate && (op == OP_ADD || op == OP_SUB))
        arm_set(out, value, base, op == OP_ADD ? amount : -amount);
    else if (immediate && moves)
        arm_set(out, value, MACHINE_ZERO, amount);
    else if (unshifted && moves)
        arm_set(out, value, other, 0);
    else if (unshifted && (op == OP_ADD || op == OP_SUB))
        arm_combine(out, op == OP_ADD ? EFFECT_ADD : EFFECT_SUBTRACT, value, base, other);
    else
        arm_clobber(out, value);
}

static void plain_immediate(Instruction *out, uint32_t code)
{
    unsigned op = arm_field(code, 20, 5);
    unsigned value = arm_field(code, 8, 4);
    unsigned base = arm_field(code, 16, 4);
    int64_t amount = twelve_bits(code);
    if (op == 0 || op == 10)
        arm_set(out, value, base, op == 0 ? amount : -amount);
    else if (op == 4)
        arm_set(out, value, MACHINE_ZERO, base << 12 | amount);
    else if (op == 12)
        arm_move_top(out, value, base << 12 | amount);
    else
        arm_clobber(out, value);
}

static void control(Instruction *out, uint32_t code)
{
    unsigned op = arm_field(code, 20, 7);
    unsigned base = arm_field(code, 16, 4);
    bool banked = arm_bit(code, 5);
    bool names_psp = arm_field(code, 0, 8) == SPECIAL_PSP;
    if (op == 0x38 && names_psp) {
        arm_set(out, MACHINE_TRAP_SP, base, 0);
    } else if (op == 0x38 && arm_field(code, 0, 8) == SPECIAL_MSP) {
        arm_set(out, ARM_SP, base, 0);
    } else if (op == 0x3e && names_psp) {
        instruction_set(out, arm_field(code, 8, 4), MACHINE_TRAP_SP, 0);
    } else if ((op == 0x38 || op == 0x39) && !banked) {
        arm_write_status(out, op & 1, base);
    } else if (op == 0x3a && arm_field(code, 8, 3) == 0) {
        arm_hint(out, arm_field(code, 0, 8));
    } else if (op == 0x3a) {
        arm_change_state(out, arm_field(code, 9, 2) == 2, arm_field(code, 0, 5));
    } else if (op == 0x3c) { // bxj
        arm_set(out, ARM_PC, base, 0);
    } else if (op == 0x3d) { // subs pc, lr
        arm_set(out, ARM_PC, ARM_LR, -(int64_t)arm_field(code, 0, 8));
        arm_return_from_trap(out);
    } else if (op == 0x3e || op == 0x3f) {
        instruction_set(out, arm_field(code, 8, 4),
                        op == 0x3f && !banked ? MACHINE_TRAP_STATUS : MACHINE_UNKNOWN, 0);
    } else if (op >= 0x7e) { // hvc and smc, or udf
        out->flow = arm_bit(code, 13) ? FLOW_STOP : FLOW_SYSTEM_CALL;
    }
}

static void branch_or_control(Instruction *out, uint32_t code, uint64_t address)
{
    unsigned sign = arm_field(code, 26, 1);
    unsigned j1 = arm_field(code, 13, 1);
    unsigned j2 = arm_field(code, 11, 1);
    unsigned low = arm_field(code, 0, 11) << 1;
    if (code & 0x5000) {
        unsigned bits = sign << 24 | (unsigned)(j1 == sign) << 23 | (unsigned)(j2 == sign) << 22 |
                        arm_field(code, 16, 10) << 12 | low;
        uint64_t from = arm_bit(code, 12) ? address + 4 : literal_base(address);
        out->switches_isa = !arm_bit(code, 12);
        arm_branch(out, arm_bit(code, 14) ? FLOW_CALL : FLOW_JUMP,
                   from + (uint64_t)instruction_sign_extend(bits, 25));
    } else if (arm_field(code, 22, 4) < ARM_ALWAYS) {
        unsigned bits = sign << 20 | j2 << 19 | j1 << 18 | arm_field(code, 16, 6) << 12 | low;
        out->conditional = true;
        arm_branch(out, FLOW_JUMP, address + 4 + (uint64_t)instruction_sign_extend(bits, 21));
    } else {
        control(out, code);
    }
}

static void wide(Instruction *out, uint32_t code, uint64_t address)
{
    unsigned top = code >> 24;
    if (top <= 0xe9 && arm_bit(code, 22)) {
        pair_or_exclusive(out, code);
    } else if (top <= 0xe9) {
        multiple(out, code);
    } else if (top <= 0xeb) {
        data_processing(out, code, false);
    } else if (top <= 0xef || top >= 0xfc) {
        arm_coprocessor(out, code);
    } else if (top <= 0xf7 && arm_bit(code, 15)) {
        branch_or_control(out, code, address);
    } else if (top <= 0xf7 && arm_bit(code, 25)) {
        plain_immediate(out, code);
    } else if (top <= 0xf7) {
        data_processing(out, code, true);
    } else if (top == 0xf9 && !arm_bit(code, 20)) {
        arm_vector_transfer(out, code);
    } else if (top <= 0xf9) {
        single(out, code, address);
    } else {
        instruction_clobber(out, arm_field(code, 8, 4));
        if (top == 0xfb && arm_bit(code, 23)) // a long multiply
            instruction_clobber(out, arm_field(code, 12, 4));
    }
}

bool thumb_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address, Instruction *out)
{
    uint16_t halves[2] = {0};
    memcpy(halves, code, size < sizeof halves ? size : sizeof halves);
    out->length = starts_wide(halves[0]) ? 4 : 2;
    if (size < out->length)
        return false;
    if (out->length == 4)
        wide(out, (uint32_t)halves[0] << 16 | halves[1], address);
    else
        narrow(out, halves[0], address);
    return true;
}

// 0 where there is no memory, which is narrow and no IT.
static uint16_t half_at(Memory *code, uint64_t address)
{
    uint64_t half;
    return memory_read_word(code, address, 2, &half) ? half : 0;
}

// A halfword that cannot start a wide instruction ends one, so counting back to it settles this.
static bool starts_instruction(Memory *code, uint64_t address)
{
    uint64_t count = 0;
    while (count < LOOK_BEHIND && starts_wide(half_at(code, address - 2 * (count + 1))))
        count++;
    return count % 2 == 0;
}

// Follows the block of the IT instruction at `it`, as the CPU's ITSTATE does.
static uint64_t skip_in_block(Memory *code, uint64_t it, uint64_t address)
{
    uint64_t at = it + 2;
    unsigned state = half_at(code, it) & 0xff;
    unsigned condition = ARM_ALWAYS;
    for (; state & 15; state = (state & 0xe0) | (state << 1 & 0x1f)) {
        if (at == address)
            condition = state >> 4;
        if (at > address && state >> 4 != condition)
            break;
        at += starts_wide(half_at(code, at)) ? 4 : 2;
    }
    return condition < ARM_ALWAYS ? at : address;
}

uint64_t thumb_skip_conditional(Memory *code, uint64_t address)
{
    for (uint64_t back = 1; back <= IT_REACH; back++) {
        uint64_t it = address - 2 * back;
        if (is_it(half_at(code, it)) && starts_instruction(code, it))
            return skip_in_block(code, it, address);
    }
    return address;
}
