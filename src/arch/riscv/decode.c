// Zcmp's pushes and pops share their encodings with c.fsdsp, and are read as that.
#include <string.h>

#include "arch/riscv/riscv.h"

enum {
    OP_LOAD = 0x03,
    OP_LOAD_FLOAT = 0x07,
    OP_FENCE = 0x0f,
    OP_IMMEDIATE = 0x13,
    OP_AUIPC = 0x17,
    OP_IMMEDIATE_32 = 0x1b,
    OP_STORE = 0x23,
    OP_STORE_FLOAT = 0x27,
    OP_REGISTER = 0x33,
    OP_LUI = 0x37,
    OP_MULTIPLY_ADD = 0x43,
    OP_MULTIPLY_SUBTRACT = 0x47,
    OP_NEGATED_MULTIPLY_SUBTRACT = 0x4b,
    OP_NEGATED_MULTIPLY_ADD = 0x4f,
    OP_FLOAT = 0x53,
    OP_VECTOR = 0x57,
    OP_BRANCH = 0x63,
    OP_JALR = 0x67,
    OP_JAL = 0x6f,
    OP_SYSTEM = 0x73,
    OP_VECTOR_CRYPTO = 0x77,
};

enum {
    CODE_ECALL = 0x00000073,
    CODE_EBREAK = 0x00100073,
    CODE_SRET = 0x10200073,
    CODE_WFI = 0x10500073,
    CODE_MRET = 0x30200073,
};
#define CODE_UNIMP 0xc0001073U

enum {
    CSR_SSTATUS = 0x100,
    CSR_SIE = 0x104,
    CSR_SSCRATCH = 0x140,
    CSR_SEPC = 0x141,
    CSR_SATP = 0x180,
    CSR_MSTATUS = 0x300,
    CSR_MIE = 0x304,
    CSR_MSCRATCH = 0x340,
    CSR_MEPC = 0x341,
};

typedef struct {
    uint32_t code;
    uint32_t following; // the next four bytes, or 0
    uint64_t address;
    unsigned word_bytes;
    Instruction *out;
} Decoder;

static uint32_t bits(const Decoder *decoder, unsigned high, unsigned low)
{
    return decoder->code >> low & ((1U << (high - low + 1)) - 1);
}

// Those bits of the instruction, moved to where an immediate has them.
static uint32_t part(const Decoder *decoder, unsigned high, unsigned low, unsigned to)
{
    return bits(decoder, high, low) << to;
}

static unsigned register_at(const Decoder *decoder, unsigned low)
{
    unsigned number = bits(decoder, low + 4, low);
    return number ? number : MACHINE_ZERO;
}

// Compressed instructions name x8 to x15 in three bits.
static unsigned short_register_at(const Decoder *decoder, unsigned low)
{
    return 8 + bits(decoder, low + 2, low);
}

static uint64_t relative(const Decoder *decoder, int64_t offset)
{
    uint64_t address = decoder->address + (uint64_t)offset;
    return decoder->word_bytes == 4 ? (uint32_t)address : address;
}

// A call through t0 is to a compiler's helper, which works on its caller's frame and registers.
// It says where it returns to, so that it can be followed.
static void jump(const Decoder *decoder, unsigned link, int64_t offset)
{
    bool calls = link == RISCV_RA || link == RISCV_T0;
    instruction_go(decoder->out, calls ? FLOW_CALL : FLOW_JUMP, relative(decoder, offset));
    if (link != RISCV_RA && link != MACHINE_ZERO)
        instruction_set(decoder->out, link, MACHINE_ZERO,
                        (int64_t)relative(decoder, decoder->out->length));
}

static void jump_to_register(Instruction *out, unsigned link, unsigned base, int64_t offset)
{
    instruction_go_through(out, base, offset, link);
    if (link == RISCV_RA || link == RISCV_T0) {
        out->flow = FLOW_CALL;
        return;
    }
    bool returns = link == MACHINE_ZERO && (base == RISCV_RA || base == RISCV_T0);
    out->flow = returns ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
    out->may_jump = returns && base == RISCV_T0;
    instruction_set(out, MACHINE_TARGET, base, offset);
    instruction_clobber(out, link);
}

static void branch(const Decoder *decoder, int64_t offset)
{
    jump(decoder, MACHINE_ZERO, offset);
    decoder->out->conditional = true;
}

static void load(const Decoder *decoder, unsigned value, unsigned base, int64_t offset,
                 unsigned bytes)
{
    if (bytes == decoder->word_bytes)
        instruction_load(decoder->out, value, base, offset, bytes);
    else
        instruction_clobber(decoder->out, value);
}

static void store(const Decoder *decoder, unsigned value, unsigned base, int64_t offset,
                  unsigned bytes)
{
    if (bytes == decoder->word_bytes)
        instruction_store(decoder->out, value, base, offset, bytes);
}

// The second operand of an effect must be the constant one.
static void add(Instruction *out, unsigned sum, unsigned left, unsigned right)
{
    bool swap = left == MACHINE_ZERO || right == RISCV_SP || right == RISCV_FP;
    instruction_add(out, (Effect){EFFECT_ADD, sum, swap ? right : left, 0, swap ? left : right});
}

// With the jalr that uses it, it is one far call or jump.
static void decode_auipc(const Decoder *decoder)
{
    const Decoder next = {.code = decoder->following};
    unsigned upper = register_at(decoder, 7);
    int64_t offset = instruction_sign_extend(part(decoder, 31, 12, 12), 32);
    if (bits(&next, 6, 0) != OP_JALR || register_at(&next, 15) != upper || upper == MACHINE_ZERO) {
        instruction_set(decoder->out, upper, MACHINE_ZERO, (int64_t)relative(decoder, offset));
        return;
    }
    unsigned link = register_at(&next, 7);
    decoder->out->length = 8;
    if (link != RISCV_RA)
        instruction_clobber(decoder->out, upper);
    jump(decoder, link, offset + instruction_sign_extend(bits(&next, 31, 20), 12));
}

// Code handles the traps of its own mode, so one set of registers stands for both modes'.
static unsigned csr_register(unsigned csr)
{
    switch (csr) {
    case CSR_SSTATUS:
    case CSR_MSTATUS:
        return MACHINE_TRAP_STATUS;
    case CSR_SSCRATCH:
    case CSR_MSCRATCH:
        return MACHINE_TRAP_SP;
    case CSR_SEPC:
    case CSR_MEPC:
        return MACHINE_TRAP_PC;
    default:
        return MACHINE_UNKNOWN;
    }
}

static void decode_csr(const Decoder *decoder)
{
    enum {
        WRITE = 1,
        SET,
        CLEAR
    };
    Instruction *out = decoder->out;
    unsigned number = bits(decoder, 31, 20);
    unsigned csr = csr_register(number);
    unsigned operation = bits(decoder, 13, 12);
    unsigned source = register_at(decoder, 15);
    bool has_operand = source != MACHINE_ZERO;
    instruction_set(out, MACHINE_SCRATCH, csr, 0);
    // Bits of the status are set and cleared to mask interrupts, which leaves the privilege.
    if (operation == WRITE && !bits(decoder, 14, 14))
        instruction_set(out, csr, source, 0);
    else if (operation == WRITE || (has_operand && csr != MACHINE_TRAP_STATUS))
        instruction_clobber(out, csr);
    instruction_set(out, register_at(decoder, 7), MACHINE_SCRATCH, 0);
    out->switches_space = number == CSR_SATP && operation == WRITE;
    out->unmasks = has_operand && operation != CLEAR &&
                   (csr == MACHINE_TRAP_STATUS || number == CSR_SIE || number == CSR_MIE);
}

static void decode_system(const Decoder *decoder)
{
    Instruction *out = decoder->out;
    switch (decoder->code) {
    case CODE_ECALL:
        out->flow = FLOW_SYSTEM_CALL;
        break;
    case CODE_EBREAK:
    case CODE_UNIMP:
        out->flow = FLOW_STOP;
        break;
    case CODE_WFI:
        out->flow = FLOW_HALT;
        break;
    case CODE_SRET:
    case CODE_MRET:
        out->flow = FLOW_TRAP_RETURN;
        instruction_set(out, MACHINE_TARGET, MACHINE_TRAP_PC, 0);
        instruction_set(out, MACHINE_STATUS, MACHINE_TRAP_STATUS,
                        decoder->code == CODE_MRET ? RISCV_STATUS_FOR_MRET : 0);
        break;
    default:
        if (bits(decoder, 13, 12))
            decode_csr(decoder);
        else
            instruction_clobber(out, register_at(decoder, 7));
    }
}

// Whether a floating-point or vector instruction's result goes to a general register.
static bool writes_general_register(const Decoder *decoder)
{
    unsigned function = bits(decoder, 14, 12);
    if (bits(decoder, 6, 0) == OP_VECTOR)
        return function == 7 || (function == 2 && bits(decoder, 31, 26) == 0x10);
    unsigned group = bits(decoder, 31, 27);
    return group == 0x14 || group == 0x18 || group == 0x1c;
}

static void decode_arithmetic(const Decoder *decoder)
{
    Instruction *out = decoder->out;
    unsigned opcode = bits(decoder, 6, 0);
    unsigned result = register_at(decoder, 7);
    unsigned left = register_at(decoder, 15);
    unsigned right = register_at(decoder, 20);
    bool adds = bits(decoder, 14, 12) == 0;
    // addiw completes the constant that sizes a large frame.
    if (adds && (opcode == OP_IMMEDIATE || opcode == OP_IMMEDIATE_32))
        instruction_set(out, result, left, instruction_sign_extend(bits(decoder, 31, 20), 12));
    else if (opcode == OP_IMMEDIATE && bits(decoder, 14, 12) == 1 && bits(decoder, 31, 26) == 0)
        instruction_add(out, (Effect){EFFECT_SHIFT, result, left, 0, bits(decoder, 25, 20)});
    else if (adds && opcode == OP_REGISTER && bits(decoder, 31, 25) == 0)
        add(out, result, left, right);
    else if (adds && opcode == OP_REGISTER && bits(decoder, 31, 25) == 0x20)
        instruction_add(out, (Effect){EFFECT_SUBTRACT, result, left, 0, right});
    else if ((opcode != OP_FLOAT && opcode != OP_VECTOR) || writes_general_register(decoder))
        instruction_clobber(out, result);
}

static void decode_full(const Decoder *d)
{
    unsigned result = register_at(d, 7);
    unsigned base = register_at(d, 15);
    unsigned bytes = 1U << bits(d, 14, 12);
    int64_t immediate = instruction_sign_extend(bits(d, 31, 20), 12);
    switch (bits(d, 6, 0)) {
    case OP_LOAD:
        load(d, result, base, immediate, bytes);
        break;
    case OP_STORE:
        store(d, register_at(d, 20), base,
              instruction_sign_extend(part(d, 31, 25, 5) | bits(d, 11, 7), 12), bytes);
        break;
    case OP_LUI:
        instruction_set(d->out, result, MACHINE_ZERO, (int32_t)part(d, 31, 12, 12));
        break;
    case OP_AUIPC:
        decode_auipc(d);
        break;
    case OP_BRANCH:
        instruction_compare(d->out, base, register_at(d, 20));
        branch(d, instruction_sign_extend(part(d, 31, 31, 12) | part(d, 30, 25, 5) |
                                              part(d, 11, 8, 1) | part(d, 7, 7, 11),
                                          13));
        break;
    case OP_JAL:
        jump(d, result,
             instruction_sign_extend(part(d, 31, 31, 20) | part(d, 30, 21, 1) |
                                         part(d, 20, 20, 11) | part(d, 19, 12, 12),
                                     21));
        break;
    case OP_JALR:
        jump_to_register(d->out, result, base, immediate);
        break;
    case OP_SYSTEM:
        decode_system(d);
        break;
    case OP_FENCE:
    case OP_LOAD_FLOAT:
    case OP_STORE_FLOAT:
    case OP_MULTIPLY_ADD:
    case OP_MULTIPLY_SUBTRACT:
    case OP_NEGATED_MULTIPLY_SUBTRACT:
    case OP_NEGATED_MULTIPLY_ADD:
    case OP_VECTOR_CRYPTO:
        break;
    default:
        decode_arithmetic(d);
    }
}

// On RV32 the doubleword forms move floating-point registers, which `load` must not clobber.
static void decode_quadrant_0(const Decoder *d)
{
    unsigned value = short_register_at(d, 2);
    unsigned base = short_register_at(d, 7);
    uint32_t word_offset = part(d, 12, 10, 3) | part(d, 6, 6, 2) | part(d, 5, 5, 6);
    uint32_t double_offset = part(d, 12, 10, 3) | part(d, 6, 5, 6);
    switch (bits(d, 15, 13)) {
    case 0: // c.addi4spn
        instruction_set(d->out, value, RISCV_SP,
                        part(d, 12, 11, 4) | part(d, 10, 7, 6) | part(d, 6, 6, 2) |
                            part(d, 5, 5, 3));
        break;
    case 2: // c.lw
        load(d, value, base, word_offset, 4);
        break;
    case 3: // c.ld
        if (d->word_bytes == 8)
            load(d, value, base, double_offset, 8);
        break;
    case 4: // Zcb's loads and stores of bytes and halves
        if (!bits(d, 11, 11))
            instruction_clobber(d->out, value);
        break;
    case 6: // c.sw
        store(d, value, base, word_offset, 4);
        break;
    case 7: // c.sd
        store(d, value, base, double_offset, 8);
        break;
    default:
        break;
    }
}

static int64_t short_jump_offset(const Decoder *d)
{
    return instruction_sign_extend(part(d, 12, 12, 11) | part(d, 11, 11, 4) | part(d, 10, 9, 8) |
                                       part(d, 8, 8, 10) | part(d, 7, 7, 6) | part(d, 6, 6, 7) |
                                       part(d, 5, 3, 1) | part(d, 2, 2, 5),
                                   12);
}

static int64_t short_stack_step(const Decoder *d)
{
    return instruction_sign_extend(part(d, 12, 12, 9) | part(d, 6, 6, 4) | part(d, 5, 5, 6) |
                                       part(d, 4, 3, 7) | part(d, 2, 2, 5),
                                   10);
}

static void decode_quadrant_1(const Decoder *d)
{
    unsigned result = register_at(d, 7);
    int64_t immediate = instruction_sign_extend(part(d, 12, 12, 5) | bits(d, 6, 2), 6);
    switch (bits(d, 15, 13)) {
    case 0: // c.addi
    case 1: // c.addiw, or c.jal on RV32
        if (bits(d, 13, 13) && d->word_bytes == 4)
            jump(d, RISCV_RA, short_jump_offset(d));
        else
            instruction_set(d->out, result, result, immediate);
        break;
    case 2: // c.li
        instruction_set(d->out, result, MACHINE_ZERO, immediate);
        break;
    case 3: // c.addi16sp and c.lui; with no immediate, shadow-stack operations that write nothing
        if (result == RISCV_SP)
            instruction_set(d->out, result, result, short_stack_step(d));
        else if (immediate)
            instruction_set(d->out, result, MACHINE_ZERO, immediate * 4096);
        break;
    case 4: // arithmetic
        instruction_clobber(d->out, short_register_at(d, 7));
        break;
    case 5: // c.j
        jump(d, MACHINE_ZERO, short_jump_offset(d));
        break;
    default: // c.beqz and c.bnez
        branch(d,
               instruction_sign_extend(part(d, 12, 12, 8) | part(d, 11, 10, 3) | part(d, 6, 5, 6) |
                                           part(d, 4, 3, 1) | part(d, 2, 2, 5),
                                       9));
    }
}

// c.mv, c.add, c.jr, c.jalr and c.ebreak.
static void decode_register_pair(const Decoder *d)
{
    unsigned first = register_at(d, 7);
    unsigned second = register_at(d, 2);
    bool variant = bits(d, 12, 12);
    if (second != MACHINE_ZERO)
        add(d->out, first, variant ? first : MACHINE_ZERO, second);
    else if (first != MACHINE_ZERO)
        jump_to_register(d->out, variant ? RISCV_RA : MACHINE_ZERO, first, 0);
    else
        d->out->flow = FLOW_STOP;
}

static void decode_quadrant_2(const Decoder *d)
{
    unsigned result = register_at(d, 7);
    switch (bits(d, 15, 13)) {
    case 0: // c.slli
        instruction_add(
            d->out, (Effect){EFFECT_SHIFT, result, result, 0, part(d, 12, 12, 5) | bits(d, 6, 2)});
        break;
    case 2: // c.lwsp
        load(d, result, RISCV_SP, part(d, 12, 12, 5) | part(d, 6, 4, 2) | part(d, 3, 2, 6), 4);
        break;
    case 3: // c.ldsp
        if (d->word_bytes == 8)
            load(d, result, RISCV_SP, part(d, 12, 12, 5) | part(d, 6, 5, 3) | part(d, 4, 2, 6), 8);
        break;
    case 4:
        decode_register_pair(d);
        break;
    case 6: // c.swsp
        store(d, register_at(d, 2), RISCV_SP, part(d, 12, 9, 2) | part(d, 8, 7, 6), 4);
        break;
    case 7: // c.sdsp
        store(d, register_at(d, 2), RISCV_SP, part(d, 12, 10, 3) | part(d, 9, 7, 6), 8);
        break;
    default:
        break;
    }
}

bool riscv_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                  Instruction *instruction)
{
    static void (*const quadrants[])(const Decoder *) = {decode_quadrant_0, decode_quadrant_1,
                                                         decode_quadrant_2, decode_full};
    // Five ones begin an instruction of over four bytes, of which none is defined.
    if (size < 2 || (code[0] & 0x1f) == 0x1f)
        return false;
    unsigned quadrant = code[0] & 3;
    instruction->length = quadrant == 3 ? 4 : 2;
    if (size < instruction->length)
        return false;
    Decoder decoder = {0, 0, address, isa == ISA_RV32 ? 4 : 8, instruction};
    memcpy(&decoder.code, code, instruction->length);
    if (size >= 8)
        memcpy(&decoder.following, code + 4, 4);
    if (decoder.code == 0)
        instruction->flow = FLOW_STOP;
    else
        quadrants[quadrant](&decoder);
    return true;
}
