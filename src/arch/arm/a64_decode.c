#include "arch/arm/a64_decode.h"

#include <string.h>

enum {
    A64_FP = 29,
    A64_LR = 30,
    A64_SP = 31
};

// System registers, as bits 5 to 20 of mrs and msr name them.
enum {
    TTBR0_EL1 = 0xc100,
    TTBR1_EL1 = 0xc101,
    SPSR_EL1 = 0xc200,
    ELR_EL1 = 0xc201,
    SP_EL0 = 0xc208,
    DAIF = 0xda11,
    SPSR_EL2 = 0xe200,
    ELR_EL2 = 0xe201,
    SPSR_EL3 = 0xf200,
    ELR_EL3 = 0xf201,
};

// The bits of a saved status.
enum {
    SPSR_OWN_SP = 1,
    SPSR_LEVEL = 0xc,
    SPSR_AARCH32 = 0x10,
    SPSR_THUMB = 0x20
};

static unsigned field(uint32_t word, unsigned low, unsigned bits)
{
    return word >> low & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned bits)
{
    return instruction_sign_extend(field(word, low, bits), bits);
}

// Number 31 is the stack pointer in some operands, and zero in the others.
static unsigned register_or_sp(uint32_t word, unsigned low)
{
    return field(word, low, 5);
}

static unsigned register_or_zero(uint32_t word, unsigned low)
{
    unsigned number = field(word, low, 5);
    return number == A64_SP ? MACHINE_ZERO : number;
}

static void decode_immediate(uint32_t word, uint64_t address, Instruction *out)
{
    bool wide = word >> 31;
    unsigned group = field(word, 23, 3);
    unsigned operation = field(word, 29, 2);
    bool may_write_sp = (group == 2 && !(operation & 1)) || (group == 3 && !field(word, 22, 1)) ||
                        (group == 4 && operation != 3);
    unsigned result = may_write_sp ? register_or_sp(word, 0) : register_or_zero(word, 0);
    if (group == 2 && wide) { // add, sub
        int64_t amount = (int64_t)field(word, 10, 12) << (12 * field(word, 22, 1));
        instruction_set(out, result, register_or_sp(word, 5), operation & 2 ? -amount : amount);
    } else if (group == 5 && operation != 3) { // movn, movz
        uint64_t value = (uint64_t)field(word, 5, 16) << (16 * field(word, 21, 2));
        value = operation == 0 ? ~value : value;
        instruction_set(out, result, MACHINE_ZERO, (int64_t)(wide ? value : (uint32_t)value));
    } else if (group == 5) { // movk
        instruction_add(out, (Effect){EFFECT_INSERT, result, result, 16 * field(word, 21, 2),
                                      field(word, 5, 16)});
    } else if (group < 2) { // adr, adrp
        uint64_t distance = (uint64_t)signed_field(word, 5, 19) * 4 + operation;
        instruction_set(
            out, result, MACHINE_ZERO,
            (int64_t)(wide ? PAGE_START(address) + distance * PAGE_BYTES : address + distance));
    } else {
        instruction_clobber(out, result);
    }
}

static void decode_register(uint32_t word, Instruction *out)
{
    bool extended = (word & 0x3fe00000) == 0x0b200000; // add or sub, which may name sp
    unsigned result = extended ? register_or_sp(word, 0) : register_or_zero(word, 0);
    unsigned second = register_or_zero(word, 16);
    EffectKind kind = field(word, 30, 1) ? EFFECT_SUBTRACT : EFFECT_ADD;
    bool only_flags = (word & 0x1fe00000) == 0x1a400000 ||
                      ((word & 0x1fe00000) == 0x1a000000 && field(word, 10, 6));
    if ((word & 0xffe0ffe0) == 0xaa0003e0) // mov
        instruction_set(out, result, second, 0);
    else if ((word & 0xffe0fc1f) == 0xeb20601f) // cmp
        instruction_compare(out, register_or_sp(word, 5), second);
    else if ((word & 0xbfe07c00) == 0x8b206000) // all of a register, unshifted
        instruction_add(out, (Effect){kind, result, register_or_sp(word, 5), 0, second});
    else if ((word & 0xbfe0fc00) == 0x8b000000)
        instruction_add(out, (Effect){kind, result, register_or_zero(word, 5), 0, second});
    // A signature is stripped from whatever is returned to, so pac, aut and xpac change nothing.
    else if ((word & 0xffff8000) != 0xdac10000 && !only_flags)
        instruction_clobber(out, result);
}

static void transfer(Instruction *out, bool loads, unsigned value, unsigned base, int64_t offset,
                     unsigned bytes)
{
    if (loads)
        instruction_load(out, value, base, offset, bytes);
    else
        instruction_store(out, value, base, offset, bytes);
}

static void decode_pair(uint32_t word, Instruction *out)
{
    unsigned size = field(word, 30, 2);
    unsigned mode = field(word, 23, 2);
    bool vector = field(word, 26, 1);
    bool loads = field(word, 22, 1);
    bool tags = !vector && size == 1 && !loads; // stgp
    unsigned bytes = vector ? 4U << size : size == 2 || tags ? 8 : 4;
    unsigned base = register_or_sp(word, 5);
    int64_t amount = signed_field(word, 15, 7) * (tags ? 16 : bytes);
    int64_t offset = mode == 1 ? 0 : amount;
    const unsigned values[] = {register_or_zero(word, 0), register_or_zero(word, 10)};
    // A load into the base comes last.
    for (unsigned step = 0; step < 2 && !vector; step++) {
        unsigned i = step ^ (values[0] == base);
        transfer(out, loads, values[i], base, offset + (int64_t)i * bytes, bytes);
    }
    if (mode & 1)
        instruction_set(out, base, base, amount);
}

static void decode_single(uint32_t word, Instruction *out)
{
    unsigned size = field(word, 30, 2);
    unsigned operation = field(word, 22, 2);
    unsigned mode = field(word, 10, 2);
    unsigned base = register_or_sp(word, 5);
    unsigned value = register_or_zero(word, 0);
    bool scaled = field(word, 24, 1);
    bool vector = field(word, 26, 1);
    bool prefetch = size == 3 && operation == 2;
    if (!scaled && field(word, 21, 1)) { // indexed by a register, atomic, or authenticated
        if (!vector && (mode != 2 || (operation != 0 && !prefetch)))
            instruction_clobber(out, value);
        if (mode == 3)
            instruction_clobber(out, base);
        return;
    }
    int64_t amount = scaled ? (int64_t)field(word, 10, 12) << size : signed_field(word, 12, 9);
    if (!vector && operation < 2)
        transfer(out, operation, value, base, !scaled && mode == 1 ? 0 : amount, 1U << size);
    else if (!vector && !prefetch)
        instruction_clobber(out, value);
    if (!scaled && (mode & 1))
        instruction_set(out, base, base, amount);
}

// Also the ordered loads and stores, and compare-and-swap.
static void decode_exclusive(uint32_t word, Instruction *out)
{
    bool loads = field(word, 22, 1);
    bool ordered = field(word, 23, 1);
    bool two = field(word, 21, 1);
    bool swaps_pair = two && !ordered && !(word >> 31);
    bool swaps = swaps_pair || (two && ordered);
    if (swaps || (!loads && !ordered))
        instruction_clobber(out, register_or_zero(word, 16));
    if (swaps_pair)
        instruction_clobber(out, register_or_zero(word | 1U << 16, 16));
    if (loads && !swaps)
        instruction_clobber(out, register_or_zero(word, 0));
    if (loads && !swaps && two)
        instruction_clobber(out, register_or_zero(word, 10));
}

static void decode_memory(uint32_t word, uint64_t address, Instruction *out)
{
    unsigned group = field(word, 28, 2);
    if (group == 3) {
        decode_single(word, out);
    } else if (group == 2) {
        decode_pair(word, out);
    } else if (field(word, 26, 1)) {
        if (group == 0 && field(word, 23, 1)) // vectors, moving the base on
            instruction_clobber(out, register_or_sp(word, 5));
    } else if (group == 0) {
        decode_exclusive(word, out);
    } else if (word >> 24 == 0x58) {
        uint64_t literal = address + (uint64_t)signed_field(word, 5, 19) * 4;
        instruction_add(out, (Effect){EFFECT_LITERAL, register_or_zero(word, 0), MACHINE_ZERO, 8,
                                      (int64_t)literal});
    } else if (!field(word, 24, 1)) { // a narrower literal
        instruction_clobber(out, word >> 30 == 3 ? MACHINE_ZERO : register_or_zero(word, 0));
    } else { // tags, block copies and more ordered accesses
        instruction_clobber(out, register_or_zero(word, 0));
        if (field(word, 10, 1))
            instruction_clobber(out, register_or_sp(word, 5));
    }
}

// Floating point and vectors matter only where they write a general register.
static void decode_vector(uint32_t word, Instruction *out)
{
    unsigned operation = field(word, 16, 3);
    bool converts = (word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000;
    bool from_general = operation == 2 || operation == 3 || operation == 7;
    if ((converts && !from_general) || (word & 0xbfe0ec00) == 0x0e002c00)
        instruction_clobber(out, register_or_zero(word, 0));
}

static void decode_scalable(uint32_t word, Instruction *out)
{
    if ((word & 0xffa0f000) == 0x04205000) // addvl, addpl
        instruction_clobber(out, register_or_sp(word, 0));
    else if ((word & 0xfffff000) == 0x04bf5000 || (word & 0xff20e000) == 0x0420e000) // lengths
        instruction_clobber(out, register_or_zero(word, 0));
}

// Code saves and restores the trap registers of its own level, so all levels share one model.
static unsigned system_register(unsigned name)
{
    switch (name) {
    case ELR_EL1:
    case ELR_EL2:
    case ELR_EL3:
        return MACHINE_TRAP_PC;
    case SPSR_EL1:
    case SPSR_EL2:
    case SPSR_EL3:
        return MACHINE_TRAP_STATUS;
    case SP_EL0:
        return MACHINE_TRAP_SP;
    default:
        return MACHINE_UNKNOWN;
    }
}

// The hints, which include bti, paciasp and autiasp, have no effect.
static void decode_system(uint32_t word, Instruction *out)
{
    unsigned name = field(word, 5, 16);
    if (word == 0xd503207f || (word & ~31U) == 0xd5031020) { // wfi, wfit
        out->flow = FLOW_HALT;
    } else if (word == 0xd50040bf) { // msr spsel, #0
        instruction_set(out, A64_SP, MACHINE_TRAP_SP, 0);
        instruction_clobber(out, MACHINE_TRAP_SP);
    } else if (word == 0xd50041bf) { // msr spsel, #1
        instruction_set(out, MACHINE_TRAP_SP, A64_SP, 0);
        instruction_clobber(out, A64_SP);
    } else if (field(word, 21, 1)) {
        instruction_set(out, register_or_zero(word, 0), system_register(name), 0);
    } else {
        instruction_set(out, system_register(name), register_or_zero(word, 0), 0);
        out->switches_space = name == TTBR0_EL1 || name == TTBR1_EL1;
        out->unmasks = name == DAIF || (word & 0xfffff0ff) == 0xd50340ff; // daifclr
    }
}

// Each comes with and without authentication.
static void decode_indirect(uint32_t word, Instruction *out)
{
    unsigned target = register_or_zero(word, 5);
    switch (field(word, 21, 3)) {
    case 0:
        out->flow = FLOW_JUMP_INDIRECT;
        instruction_set(out, MACHINE_TARGET, target, 0);
        instruction_go_through(out, target, 0, MACHINE_ZERO);
        break;
    case 1:
        out->flow = FLOW_CALL;
        instruction_go_through(out, target, 0, A64_LR);
        break;
    case 2:
        out->flow = FLOW_RETURN;
        target = field(word, 11, 1) ? A64_LR : target;
        instruction_set(out, MACHINE_TARGET, target, 0);
        instruction_go_through(out, target, 0, MACHINE_ZERO);
        break;
    case 4:
        out->flow = FLOW_TRAP_RETURN;
        instruction_set(out, MACHINE_TARGET, MACHINE_TRAP_PC, 0);
        instruction_set(out, MACHINE_STATUS, MACHINE_TRAP_STATUS, 0);
        break;
    default:
        out->flow = FLOW_STOP;
    }
}

static void decode_control(uint32_t word, uint64_t address, Instruction *out)
{
    bool tests_bit = (word & 0x7e000000) == 0x36000000;
    bool tests_flags = word >> 24 == 0x54;
    if ((word & 0x7c000000) == 0x14000000) {
        instruction_go(out, word >> 31 ? FLOW_CALL : FLOW_JUMP,
                       address + (uint64_t)signed_field(word, 0, 26) * 4);
    } else if (tests_bit || tests_flags || (word & 0x7e000000) == 0x34000000) {
        instruction_go(out, FLOW_JUMP,
                       address + (uint64_t)signed_field(word, 5, tests_bit ? 14 : 19) * 4);
        out->conditional = !tests_flags || field(word, 1, 3) != 7;
    } else if ((word & 0xffc00000) == 0xd5000000) {
        decode_system(word, out);
    } else if ((word & 0xfe1f0000) == 0xd61f0000) {
        decode_indirect(word, out);
    } else if ((word & 0xffe0001c) == 0xd4000000) { // svc, hvc, smc
        out->flow = FLOW_SYSTEM_CALL;
        for (unsigned result = 0; result < 4; result++)
            instruction_clobber(out, result);
    } else if (word != 0xd45e0000) { // semihosting's hlt goes on
        out->flow = FLOW_STOP;
    }
}

static bool decode(Isa isa, const uint8_t *code, size_t size, uint64_t address, Instruction *out)
{
    uint32_t word;
    if (size < sizeof word)
        return false;
    memcpy(&word, code, sizeof word);
    out->length = sizeof word;
    unsigned group = field(word, 25, 4);
    if ((group & 0xe) == 8)
        decode_immediate(word, address, out);
    else if ((group & 0xe) == 0xa)
        decode_control(word, address, out);
    else if ((group & 5) == 4)
        decode_memory(word, address, out);
    else if ((group & 7) == 5)
        decode_register(word, out);
    else if ((group & 7) == 7)
        decode_vector(word, out);
    else if (group == 2)
        decode_scalable(word, out);
    else if (group != 0 || !(word >> 31)) // all but the matrix instructions are undefined
        out->flow = FLOW_STOP;
    return true;
}

// A signature takes the bits above the address, except bit 55, which tells the half.
static uint64_t unsigned_address(uint64_t address, unsigned bits)
{
    uint64_t above = UINT64_MAX << bits;
    return address >> 55 & 1 ? address | above : address & ~above;
}

// Not every sampler can read how wide addresses are, so the callee's own address tells.
static void strip_signature(Resumption *resumption)
{
    static const unsigned widths[] = {39, 42, 48};
    if (unsigned_address(resumption->pc, 48) == resumption->pc)
        return;
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        if (unsigned_address(resumption->callee, widths[i]) == resumption->callee) {
            resumption->pc = unsigned_address(resumption->pc, widths[i]);
            return;
        }
    }
}

static bool leave_trap(uint64_t status, Resumption *resumption)
{
    if (status & SPSR_AARCH32) {
        resumption->isa = status & SPSR_THUMB ? ISA_THUMB : ISA_ARM;
        resumption->user = (status & 0xf) == 0;
    } else {
        resumption->user = !(status & SPSR_LEVEL);
    }
    resumption->uses_trap_sp = !(status & (SPSR_OWN_SP | SPSR_AARCH32));
    return true;
}

static TrapEntries trap_entries(uint64_t vector)
{
    return (TrapEntries){vector, 16, 128};
}

static bool cannot_fault(const uint8_t *code, size_t size)
{
    uint32_t word = instruction_word(code, size);
    bool authenticates = (word & 0x5fe10000) == 0x5ac10000 || (word & 0x7fe0fc00) == 0x1ac03000 ||
                         (word & 0xff800000) == 0xf3800000;
    bool on_immediate = (word & 0x1c000000) == 0x10000000;
    bool on_registers = (word & 0x0e000000) == 0x0a000000;
    return word == 0xd503201f || ((on_immediate || on_registers) && !authenticates);
}

const IsaInfo isa_a64 = {
    .word_bytes = 8,
    .alignment = 4,
    .general_count = 32,
    .machine = {[REG_SP] = A64_SP,
                [REG_FP] = A64_FP,
                [REG_LR] = A64_LR,
                [REG_ALT] = MACHINE_UNKNOWN,
                [REG_TRAP_PC] = MACHINE_TRAP_PC,
                [REG_TRAP_STATUS] = MACHINE_TRAP_STATUS,
                [REG_TRAP_SP] = MACHINE_TRAP_SP},
    .kept_by_calls = 0x3ff80000 | 1U << A64_SP, // x19 to x29
    .record_register = REG_FP,
    .record_link = 0,
    .record_return = 8,
    .record_caller_sp = -1,
    .decode = decode,
    .clean_return = strip_signature,
    .leave_trap = leave_trap,
    .trap_entries = trap_entries,
    .cannot_fault = cannot_fault,
    .env_offset = 64,
    .env_stride = 8,
};
