#include "arch/arm/arm_isa.h"

#define STATUS_MODE 0x1f
#define STATUS_THUMB 0x20

enum {
    MODE_USER = 0x10,
    MODE_FIQ,
    MODE_IRQ,
    MODE_SUPERVISOR,
    MODE_ABORT = 0x17,
    MODE_UNDEFINED = 0x1b,
    MODE_SYSTEM = 0x1f,
};

static unsigned bank_of(uint64_t mode)
{
    static const uint8_t modes[ARM_FOLLOWED_BANKS] = {MODE_USER,      MODE_SUPERVISOR, MODE_ABORT,
                                                      MODE_UNDEFINED, MODE_IRQ,        MODE_FIQ};
    for (unsigned bank = 0; bank < ARM_FOLLOWED_BANKS; bank++) {
        if (modes[bank] == (mode == MODE_SYSTEM ? MODE_USER : mode))
            return ARM_BANKED + 2 * bank;
    }
    return MACHINE_UNKNOWN;
}

static unsigned source(unsigned reg)
{
    return reg == ARM_PC ? MACHINE_UNKNOWN : reg;
}

void arm_set(Instruction *out, unsigned value, unsigned base, int64_t offset)
{
    if (value == ARM_PC) {
        out->flow = base == ARM_LR ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
        value = MACHINE_TARGET;
    }
    instruction_set(out, value, source(base), offset);
}

void arm_clobber(Instruction *out, unsigned value)
{
    arm_set(out, value, MACHINE_UNKNOWN, 0);
}

void arm_combine(Instruction *out, EffectKind kind, unsigned value, unsigned base, unsigned other)
{
    if (value == ARM_PC)
        arm_clobber(out, value);
    else
        instruction_add(out, (Effect){kind, value, source(base), 0, source(other)});
}

void arm_branch(Instruction *out, Flow flow, uint64_t target)
{
    instruction_go(out, flow, (uint32_t)target);
}

static void move_word(Instruction *out, bool loads, unsigned value, unsigned base, int64_t offset)
{
    if (loads)
        instruction_load(out, value == ARM_PC ? MACHINE_TARGET : value, source(base), offset, 4);
    else
        instruction_store(out, source(value), source(base), offset, 4);
}

void arm_transfer(Instruction *out, ArmTransfer transfer)
{
    int64_t step = transfer.adds ? transfer.offset : -(int64_t)transfer.offset;
    int64_t offset = transfer.before ? step : 0;
    unsigned base = transfer.offset_unknown && transfer.before ? MACHINE_UNKNOWN : transfer.base;
    if (transfer.bytes == 4) {
        bool base_first = transfer.value == base;
        if (transfer.pair && base_first)
            move_word(out, transfer.loads, transfer.second, base, offset + 4);
        move_word(out, transfer.loads, transfer.value, base, offset);
        if (transfer.pair && !base_first)
            move_word(out, transfer.loads, transfer.second, base, offset + 4);
        if (transfer.loads && transfer.value == ARM_PC)
            out->flow = base == ARM_SP ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    } else if (transfer.loads && transfer.value != ARM_PC) { // else it only preloads
        arm_clobber(out, transfer.value);
    }
    if (transfer.writes_back && transfer.base != ARM_PC)
        arm_set(out, transfer.base, transfer.offset_unknown ? MACHINE_UNKNOWN : transfer.base,
                step);
}

void arm_transfer_multiple(Instruction *out, uint32_t code)
{
    unsigned base = arm_field(code, 16, 4);
    bool loads = arm_bit(code, 20);
    bool adds = arm_bit(code, 23);
    bool user_bank = arm_bit(code, 22) && !(loads && arm_bit(code, ARM_PC));
    int64_t size = INT64_C(4) * __builtin_popcount(code & 0xffff);
    int64_t offset = (adds ? 0 : -size) + (arm_bit(code, 24) == adds ? 4 : 0);
    int64_t base_offset = 0;
    bool loads_base = false;
    for (unsigned reg = 0; reg <= ARM_PC; reg++) {
        if (!arm_bit(code, reg))
            continue;
        if (user_bank && (reg == ARM_SP || reg == ARM_LR)) {
            move_word(out, loads, bank_of(MODE_USER) + reg - ARM_SP, base, offset);
        } else if (loads && reg == base) {
            loads_base = true;
            base_offset = offset;
        } else {
            move_word(out, loads, reg, base, offset);
        }
        offset += 4;
    }
    if (loads_base)
        move_word(out, true, base, base, base_offset);
    else if (arm_bit(code, 21) && base != ARM_PC)
        arm_set(out, base, base, adds ? size : -size);
    if (!loads || !arm_bit(code, ARM_PC))
        return;
    out->flow = base == ARM_SP || base == ARM_FP ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    if (arm_bit(code, 22))
        arm_return_from_trap(out);
}

void arm_coprocessor(Instruction *out, uint32_t code)
{
    unsigned value = arm_field(code, 12, 4);
    unsigned base = arm_field(code, 16, 4);
    if ((code & 0x0fff0fff) == 0x0e070f90) { // ARMv6 waits for an interrupt through CP15
        out->flow = FLOW_HALT;
    } else if (arm_bit(code, 25)) {
        if (!arm_bit(code, 24) && arm_bit(code, 20) && arm_bit(code, 4) && value != ARM_PC)
            arm_clobber(out, value);
    } else if (arm_field(code, 20, 5) == 5) { // mrrc
        instruction_clobber(out, value);
        instruction_clobber(out, base);
    } else if (arm_bit(code, 21) && base != ARM_PC) { // vpush and vpop among them
        int64_t size = INT64_C(4) * arm_field(code, 0, 8);
        out->loads_high_floats = (code & 0x00f0feff) == 0x00b08a10;
        arm_set(out, base, base, arm_bit(code, 23) ? size : -size);
    }
}

void arm_vector_transfer(Instruction *out, uint32_t code)
{
    if (arm_field(code, 0, 4) != ARM_PC)
        instruction_clobber(out, arm_field(code, 16, 4));
}

void arm_hint(Instruction *out, unsigned number)
{
    if (number == 3) // wfi; QEMU does not halt at wfe
        out->flow = FLOW_HALT;
}

void arm_load_literal(Instruction *out, unsigned value, uint64_t address)
{
    if (value == ARM_PC)
        arm_clobber(out, value);
    else
        instruction_add(out, (Effect){EFFECT_LITERAL, value, MACHINE_ZERO, 4, (uint32_t)address});
}

void arm_move_top(Instruction *out, unsigned value, unsigned half)
{
    instruction_add(out, (Effect){EFFECT_INSERT, value, value, 16, half});
}

void arm_change_state(Instruction *out, bool enables, unsigned mode)
{
    out->unmasks = enables;
    if (mode)
        instruction_add(out, (Effect){EFFECT_MODE, ARM_SP, MACHINE_ZERO, 0, mode});
}

void arm_write_status(Instruction *out, bool saved, unsigned source_register)
{
    if (saved)
        arm_set(out, MACHINE_TRAP_STATUS, source_register, 0);
    else
        out->unmasks = true;
}

void arm_return_from_trap(Instruction *out)
{
    out->flow = FLOW_TRAP_RETURN;
    instruction_set(out, MACHINE_STATUS, MACHINE_TRAP_STATUS, 0);
}

void arm_save_to_stack(Instruction *out, unsigned mode, int offset, int write_back)
{
    unsigned stack = bank_of(mode);
    move_word(out, false, ARM_LR, stack, offset);
    move_word(out, false, MACHINE_TRAP_STATUS, stack, offset + 4);
    instruction_set(out, stack, stack, write_back);
    // Whether or not that mode is the current one, the code goes on in it.
    arm_change_state(out, false, mode);
}

void arm_return_from_stack(Instruction *out, unsigned base, int offset, int write_back)
{
    out->flow = FLOW_TRAP_RETURN;
    move_word(out, true, ARM_PC, base, offset);
    move_word(out, true, MACHINE_STATUS, base, offset + 4);
    instruction_set(out, base, base, write_back);
}

static void clean_return(Resumption *resumption)
{
    resumption->isa = resumption->pc & 1 ? ISA_THUMB : ISA_ARM;
    resumption->pc &= ~UINT64_C(1);
}

static bool leave_trap(uint64_t status, Resumption *resumption)
{
    resumption->isa = status & STATUS_THUMB ? ISA_THUMB : ISA_ARM;
    resumption->pc &= ~UINT64_C(1);
    resumption->user = (status & STATUS_MODE) == MODE_USER;
    return status & MODE_USER;
}

static uint64_t status_of(uint64_t statuses, unsigned bank)
{
    unsigned index = (bank - ARM_BANKED) / 2;
    return index ? arm_field(statuses, (index - 1) * ARM_SAVED_STATUS_BITS, ARM_SAVED_STATUS_BITS)
                 : 0;
}

static const Banking banking = {ARM_MODE, ARM_LEFT,           STATUS_MODE,
                                bank_of,  ARM_SAVED_STATUSES, status_of};

// r4 to r11, sp, and the state of the modes.
#define KEPT_BY_CALLS                                                                    \
    (0x0ff0U | 1U << ARM_SP | ((1U << ARM_LEFT) - (1U << ARM_BANKED)) | 1U << ARM_MODE | \
     1U << ARM_SAVED_STATUSES)

static bool cannot_fault(const uint8_t *code, size_t size)
{
    uint32_t word = instruction_word(code, size);
    if (size == 2)
        return word < 0x4700 || opcode_within(word, 0xa000, 0xb0ff) ||
               opcode_within(word, 0xb200, 0xb2ff);
    bool may_be_thumb = (word & 0xffff) >= 0xe800;
    if (may_be_thumb || word >> 28 == 0xf || (word & 0x0c000000))
        return false;
    bool moves_halfword = (word & 0x0fb00000) == 0x03000000;
    bool may_access_memory = (word & 0x02000090) == 0x00000090;
    bool is_special = (word & 0x01900000) == 0x01000000;
    return moves_halfword || (!may_access_memory && !is_special);
}

// The record is the one that the AAPCS and clang lay out. gcc's are read from the code.
#define BOTH_ENCODINGS                                                                          \
    .word_bytes = 4, .general_count = 16,                                                       \
    .machine = {[REG_SP] = ARM_SP,                                                              \
                [REG_FP] = ARM_FP,                                                              \
                [REG_LR] = ARM_LR,                                                              \
                [REG_ALT] = ARM_R7,                                                             \
                [REG_TRAP_PC] = MACHINE_UNKNOWN,                                                \
                [REG_TRAP_STATUS] = MACHINE_TRAP_STATUS,                                        \
                [REG_TRAP_SP] = MACHINE_TRAP_SP},                                               \
    .kept_by_calls = KEPT_BY_CALLS, .banking = &banking, .interworks = true, .pops_pc = true,   \
    .record_link = 0, .record_return = 4, .record_caller_sp = -1, .clean_return = clean_return, \
    .leave_trap = leave_trap, .trap_hooks = &cortex_m_trap_hooks, .cannot_fault = cannot_fault, \
    .env_stride = 4

const IsaInfo isa_arm = {
    BOTH_ENCODINGS,       .other_isa = ISA_THUMB,
    .alignment = 4,       .record_register = REG_FP,
    .decode = arm_decode, .skip_conditional = arm_skip_conditional,
};

const IsaInfo isa_thumb = {
    BOTH_ENCODINGS,         .other_isa = ISA_ARM,
    .alignment = 2,         .record_register = REG_ALT,
    .decode = thumb_decode, .skip_conditional = thumb_skip_conditional,
    .address_tag = 1,
};
