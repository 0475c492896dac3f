#include "arch/loongarch/loongarch.h"

// Each group is numbered by as many of an instruction's upper bits as its name says.
enum {
    TOP6_BRANCH_IF_ZERO = 0x10,
    TOP6_BRANCH_ON_FLAG = 0x12,
    TOP6_JIRL = 0x13,
    TOP6_B = 0x14,
    TOP6_BL = 0x15,
    TOP6_LAST_BRANCH = 0x1b,

    TOP7_LU12I = 0x0a,
    TOP7_PCADDI = 0x0c,
    TOP7_PCALAU12I = 0x0d,
    TOP7_PCADDU18I = 0x0f,

    TOP8_CSR = 0x04,
    TOP8_LDPTR_D = 0x26,
    TOP8_STPTR_D = 0x27,

    TOP10_ADDI_W = 0x0a,
    TOP10_ADDI_D = 0x0b,
    TOP10_ORI = 0x0e,
    TOP10_LD_D = 0xa3,
    TOP10_ST_D = 0xa7,

    TOP16_SLLI_D = 0x41,

    TOP17_ADD_D = 0x21,
    TOP17_SUB_D = 0x23,
    TOP17_OR = 0x2a,
    TOP17_BREAK = 0x54,
    TOP17_SYSCALL = 0x56,
    TOP17_IDLE = 0xc91,
};

#define ERTN 0x06483800

enum {
    CSR_CRMD = 0x0,
    CSR_PRMD = 0x1,
    CSR_ECFG = 0x4,
    CSR_ERA = 0x6,
    CSR_PGDL = 0x19,
    CSR_SAVE0 = 0x30,
};

// The instructions whose lowest field is a general register that they write, as ranges of codes.
static const uint32_t writers[][2] = {
    {0x00001000, 0x0029ffff},                           // arithmetic
    {0x002c0000, 0x00ffffff}, {0x0114b400, 0x0114bfff}, // moves from the floating-point unit
    {0x0114c800, 0x0114cbff}, {0x0114dc00, 0x0114dfff},
    {0x02000000, 0x03ffffff},                           // arithmetic with a constant
    {0x06400000, 0x0643ffff},                           // lddir
    {0x06480000, 0x06480fff},                           // iocsrrd
    {0x10000000, 0x24ffffff},                           // large constants, ll, sc and ldptr.w
    {0x28000000, 0x28ffffff},                           // loads
    {0x2a000000, 0x2abfffff}, {0x38000000, 0x380fffff}, // indexed loads
    {0x38200000, 0x382bffff}, {0x38570000, 0x3871ffff}, // atomics
    {0x38780000, 0x387bffff},                           // loads with a bound
    {0x72ef8000, 0x72f3ffff},                           // moves from a vector
    {0x76ef8000, 0x76f3ffff},
};

static unsigned register_at(uint32_t code, unsigned lowest)
{
    unsigned number = instruction_field(code, lowest, 5);
    return number ? number : MACHINE_ZERO;
}

static int64_t signed_field(uint32_t code, unsigned lowest, unsigned width)
{
    return instruction_sign_extend(instruction_field(code, lowest, width), width);
}

static void jump_to_register(uint32_t code, Instruction *out)
{
    unsigned link = register_at(code, 0);
    unsigned base = register_at(code, 5);
    int64_t offset = 4 * signed_field(code, 10, 16);
    if (offset == (int16_t)offset)
        instruction_go_through(out, base, offset, link);
    if (link == LOONGARCH_RA) {
        out->flow = FLOW_CALL;
        return;
    }
    out->flow = link == MACHINE_ZERO && base == LOONGARCH_RA ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    instruction_set(out, MACHINE_TARGET, base, offset);
    instruction_clobber(out, link);
}

// The upper bits of a long offset lie below its lower sixteen.
static void branch(uint32_t code, uint64_t address, Instruction *out)
{
    unsigned opcode = code >> 26;
    bool plain = opcode == TOP6_B || opcode == TOP6_BL;
    unsigned upper = plain ? 10 : opcode <= TOP6_BRANCH_ON_FLAG ? 5 : 0;
    uint64_t words = instruction_field(code, 0, upper) << 16 | instruction_field(code, 10, 16);
    instruction_go(out, opcode == TOP6_BL ? FLOW_CALL : FLOW_JUMP,
                   address + 4 * instruction_sign_extend(words, 16 + upper));
    out->conditional = !plain;
    if (!plain && opcode != TOP6_BRANCH_ON_FLAG)
        instruction_compare(out, register_at(code, 5), upper ? MACHINE_ZERO : register_at(code, 0));
}

// With the jirl or the ori that completes it, it is one instruction.
static void decode_upper(uint32_t code, uint32_t next, uint64_t address, Instruction *out)
{
    unsigned result = register_at(code, 0);
    unsigned opcode = code >> 25;
    unsigned shift = opcode == TOP7_PCADDI ? 2 : opcode == TOP7_PCADDU18I ? 18 : 12;
    uint64_t base = opcode == TOP7_LU12I       ? 0
                    : opcode == TOP7_PCALAU12I ? PAGE_START(address)
                                               : address;
    uint64_t value = base + ((uint64_t)signed_field(code, 5, 20) << shift);
    bool used = register_at(next, 5) == result && result != MACHINE_ZERO;
    unsigned link = register_at(next, 0);
    if (used && next >> 26 == TOP6_JIRL && opcode == TOP7_PCADDU18I &&
        (link == LOONGARCH_RA || link == MACHINE_ZERO)) {
        out->length = 8;
        instruction_go(out, link == LOONGARCH_RA ? FLOW_CALL : FLOW_JUMP,
                       value + 4 * signed_field(next, 10, 16));
        if (link != LOONGARCH_RA)
            instruction_clobber(out, result);
        return;
    }
    if (used && next >> 22 == TOP10_ORI && link == result) {
        out->length = 8;
        value |= instruction_field(next, 10, 12);
    }
    instruction_set(out, result, MACHINE_ZERO, (int64_t)value);
}

static void decode_csr(uint32_t code, Instruction *out)
{
    enum {
        READ,
        WRITE
    };
    unsigned number = instruction_field(code, 10, 14);
    unsigned mask = instruction_field(code, 5, 5);
    unsigned operand = register_at(code, 0);
    unsigned csr = number == CSR_PRMD    ? MACHINE_TRAP_STATUS
                   : number == CSR_ERA   ? MACHINE_TRAP_PC
                   : number == CSR_SAVE0 ? MACHINE_TRAP_SP
                                         : MACHINE_UNKNOWN;
    instruction_set(out, MACHINE_SCRATCH, csr, 0);
    if (mask != READ)
        instruction_set(out, csr, mask == WRITE ? operand : MACHINE_UNKNOWN, 0);
    instruction_set(out, operand, MACHINE_SCRATCH, 0);
    out->switches_space = number == CSR_PGDL && mask != READ;
    out->unmasks =
        (number == CSR_CRMD || number == CSR_ECFG) && mask != READ && operand != MACHINE_ZERO;
}

// These three return false for an instruction that is none of theirs.
static bool decode_system(uint32_t code, Instruction *out)
{
    if (code >> 24 == TOP8_CSR) {
        decode_csr(code, out);
    } else if (code == ERTN) {
        out->flow = FLOW_TRAP_RETURN;
        instruction_set(out, MACHINE_TARGET, MACHINE_TRAP_PC, 0);
        instruction_set(out, MACHINE_STATUS, MACHINE_TRAP_STATUS, 0);
    } else if (code >> 15 == TOP17_SYSCALL) {
        out->flow = FLOW_SYSTEM_CALL;
    } else if (code >> 15 == TOP17_IDLE) {
        out->flow = FLOW_HALT;
    } else if (code >> 15 == TOP17_BREAK || code == 0) {
        out->flow = FLOW_STOP;
    } else {
        return false;
    }
    return true;
}

static bool decode_access(uint32_t code, Instruction *out)
{
    unsigned value = register_at(code, 0);
    unsigned base = register_at(code, 5);
    bool far = code >> 24 == TOP8_LDPTR_D || code >> 24 == TOP8_STPTR_D;
    int64_t offset = far ? 4 * signed_field(code, 10, 14) : signed_field(code, 10, 12);
    if (code >> 22 == TOP10_LD_D || code >> 24 == TOP8_LDPTR_D)
        instruction_load(out, value, base, offset, 8);
    else if (code >> 22 == TOP10_ST_D || code >> 24 == TOP8_STPTR_D)
        instruction_store(out, value, base, offset, 8);
    else
        return false;
    return true;
}

static bool decode_arithmetic(uint32_t code, Instruction *out)
{
    unsigned result = register_at(code, 0);
    unsigned left = register_at(code, 5);
    unsigned right = register_at(code, 10);
    // The second operand of an effect must be the constant one.
    bool swap = left == MACHINE_ZERO || right == LOONGARCH_SP || right == LOONGARCH_FP;
    if (code >> 22 == TOP10_ADDI_D || (code >> 22 == TOP10_ADDI_W && left == MACHINE_ZERO))
        instruction_set(out, result, left, signed_field(code, 10, 12));
    else if (code >> 22 == TOP10_ORI && left == MACHINE_ZERO)
        instruction_set(out, result, left, instruction_field(code, 10, 12));
    else if (code >> 15 == TOP17_OR && (right == MACHINE_ZERO || left == MACHINE_ZERO))
        instruction_set(out, result, right == MACHINE_ZERO ? left : right, 0);
    else if (code >> 15 == TOP17_ADD_D)
        instruction_add(out,
                        (Effect){EFFECT_ADD, result, swap ? right : left, 0, swap ? left : right});
    else if (code >> 15 == TOP17_SUB_D)
        instruction_add(out, (Effect){EFFECT_SUBTRACT, result, left, 0, right});
    else if (code >> 16 == TOP16_SLLI_D)
        instruction_add(out,
                        (Effect){EFFECT_SHIFT, result, left, 0, instruction_field(code, 10, 6)});
    else
        return false;
    return true;
}

bool loongarch_decode(Isa isa, const uint8_t *bytes, size_t size, uint64_t address,
                      Instruction *instruction)
{
    uint32_t code = instruction_word(bytes, size);
    if (size < 4 || code >> 27 > 0x0e)
        return false;
    instruction->length = 4;
    if (code >> 26 == TOP6_JIRL) {
        jump_to_register(code, instruction);
    } else if (opcode_within(code >> 26, TOP6_BRANCH_IF_ZERO, TOP6_LAST_BRANCH)) {
        branch(code, address, instruction);
    } else if (code >> 25 == TOP7_LU12I || opcode_within(code >> 25, TOP7_PCADDI, TOP7_PCADDU18I)) {
        decode_upper(code, size >= 8 ? instruction_word(bytes + 4, 4) : 0, address, instruction);
    } else if (!decode_system(code, instruction) && !decode_access(code, instruction) &&
               !decode_arithmetic(code, instruction)) {
        for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
            if (opcode_within(code, writers[i][0], writers[i][1]))
                instruction_clobber(instruction, register_at(code, 0));
        }
    }
    return true;
}
