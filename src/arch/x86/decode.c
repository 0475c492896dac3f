// What x86 instructions do to the stack and the general registers.
#include "arch/x86/encoding.h"
#include "arch/x86/x86.h"

// Which operand each opcode overwrites, where no case below says more:
//   r  ModRM's reg      m  its r/m      R, M  the same, as bytes      x  both
//   a  the accumulator  d  it and dx    s  a string instruction's     .  none
static const char one_byte_writes[] = "MmRraa..MmRraa.."
                                      "MmRraa..MmRraa.."
                                      "MmRraa.aMmRraa.a"
                                      "MmRraa.a.......a"
                                      "................"
                                      "................"
                                      "...r.....r.rssss"
                                      "................"
                                      "MmMm..xxMmRrmr.."
                                      "........ad.....a"
                                      "aa..ssss..ssssss"
                                      "................"
                                      "Mm..rrMm........"
                                      "MmMmaaaa........"
                                      "....aa......aa.."
                                      "..............M.";

static const char two_byte_writes[] = "m.rr............"
                                      "................"
                                      "mm..........rr.."
                                      ".ddd............"
                                      "rrrrrrrrrrrrrrrr"
                                      "r..............."
                                      "................"
                                      "................"
                                      "................"
                                      "MMMMMMMMMMMMMMMM"
                                      "....mm.....mmm.r"
                                      "Mmrmrrrrr.mmrrrr"
                                      "xx...r.m........"
                                      ".......r........"
                                      "................"
                                      "................";

#define USER_SELECTOR 3

typedef struct {
    X86Encoding at;
    unsigned word;
    uint64_t next;
    Instruction *out;
} Decoding;

static void clobber_byte(Decoding *d, unsigned reg)
{
    // Without REX, 4 to 7 are the second bytes of the first four registers.
    instruction_clobber(d->out, d->at.rex ? reg : reg & 3);
}

static void clobber_by_table(Decoding *d, char writes)
{
    const X86Encoding *at = &d->at;
    if (writes == 'r' || writes == 'x')
        instruction_clobber(d->out, at->reg);
    if ((writes == 'm' || writes == 'x') && !at->in_memory)
        instruction_clobber(d->out, at->rm);
    if (writes == 'R')
        clobber_byte(d, at->reg);
    if (writes == 'M' && !at->in_memory)
        clobber_byte(d, at->rm);
    if (writes == 'a' || writes == 'd' || writes == 's')
        instruction_clobber(d->out, X86_AX);
    if (writes == 'd')
        instruction_clobber(d->out, X86_DX);
    if (writes == 's') {
        instruction_clobber(d->out, X86_CX);
        instruction_clobber(d->out, X86_SI);
        instruction_clobber(d->out, X86_DI);
    }
}

static void push(Decoding *d, unsigned value)
{
    int64_t bytes = d->at.push_bytes;
    instruction_store(d->out, value, X86_SP, -bytes, bytes);
    instruction_set(d->out, X86_SP, X86_SP, -bytes);
}

static void pop(Decoding *d, unsigned value)
{
    int64_t bytes = d->at.push_bytes;
    instruction_set(d->out, X86_SP, X86_SP, bytes);
    instruction_load(d->out, value, X86_SP, -bytes, bytes);
}

static void push_or_pop_all(Decoding *d, bool pushing)
{
    int64_t bytes = d->at.push_bytes;
    for (unsigned reg = 0; reg < 8; reg++) {
        if (pushing)
            instruction_store(d->out, reg, X86_SP, -bytes * (reg + 1), bytes);
        else if (reg != X86_SP)
            instruction_load(d->out, reg, X86_SP, bytes * (7 - reg), bytes);
    }
    instruction_set(d->out, X86_SP, X86_SP, pushing ? -8 * bytes : 8 * bytes);
}

static void read_rm(Decoding *d, unsigned value, unsigned bytes)
{
    if (d->at.in_memory)
        instruction_load(d->out, value, d->at.rm, d->at.displacement, bytes);
    else
        instruction_set(d->out, value, d->at.rm, 0);
}

static void jump(Decoding *d, bool conditional)
{
    instruction_go(d->out, FLOW_JUMP, d->next + (uint64_t)d->at.immediate);
    d->out->conditional = conditional;
}

static void interrupt_return(Decoding *d)
{
    int64_t bytes = d->at.operand_bytes;
    d->out->flow = FLOW_TRAP_RETURN;
    instruction_load(d->out, MACHINE_TARGET, X86_SP, 0, bytes);
    instruction_load(d->out, MACHINE_STATUS, X86_SP, bytes, 2);
    if (d->word == 8) {
        instruction_load(d->out, X86_SP, X86_SP, 3 * bytes, bytes);
    } else {
        instruction_load(d->out, MACHINE_TRAP_SP, X86_SP, 3 * bytes, bytes);
        instruction_set(d->out, X86_SP, X86_SP, 3 * bytes);
    }
}

static void system_return(Decoding *d, unsigned pc, unsigned sp)
{
    d->out->flow = FLOW_TRAP_RETURN;
    instruction_set(d->out, MACHINE_TARGET, pc, 0);
    instruction_set(d->out, MACHINE_STATUS, MACHINE_ZERO, USER_SELECTOR);
    instruction_set(d->out, MACHINE_TRAP_SP, sp, 0);
    instruction_set(d->out, X86_SP, sp, 0);
}

// Moves and sums of whole registers. False for narrower ones, which lose the value.
static bool decode_word_arithmetic(Decoding *d)
{
    const X86Encoding *at = &d->at;
    unsigned operation = at->reg & 7;
    if ((at->opcode & 0xfd) == 0x31 && !at->in_memory && at->reg == at->rm &&
        at->operand_bytes >= 4) { // xor with itself
        instruction_set(d->out, at->reg, MACHINE_ZERO, 0);
        return true;
    }
    if (at->operand_bytes < d->word)
        return false;
    if ((at->opcode & 0xfd) == 0x39 && !at->in_memory)
        instruction_compare(d->out, at->reg, at->rm);
    else if (at->opcode == 0xc7 && operation == 0 && !at->in_memory)
        instruction_set(d->out, at->rm, MACHINE_ZERO, at->immediate);
    else if (at->opcode == 0x89 && at->in_memory)
        instruction_store(d->out, at->reg, at->rm, at->displacement, at->operand_bytes);
    else if (at->opcode == 0x89)
        instruction_set(d->out, at->rm, at->reg, 0);
    else if (at->opcode == 0x8b)
        read_rm(d, at->reg, at->operand_bytes);
    else if (at->opcode == 0x8d)
        instruction_set(d->out, at->reg, at->rm, at->displacement);
    else if ((at->opcode & 0xfd) == 0x81 && !at->in_memory && (operation == 0 || operation == 5))
        instruction_set(d->out, at->rm, at->rm, operation ? -at->immediate : at->immediate);
    else
        return false;
    return true;
}

static void decode_group_5(Decoding *d)
{
    switch (d->at.reg & 7) {
    case 2:
    case 3:
        d->out->flow = FLOW_CALL;
        break;
    case 4:
        d->out->flow = FLOW_JUMP_INDIRECT;
        read_rm(d, MACHINE_TARGET, d->word);
        break;
    case 5:
    case 7:
        d->out->flow = FLOW_STOP;
        break;
    case 6:
        read_rm(d, MACHINE_SCRATCH, d->at.push_bytes);
        push(d, MACHINE_SCRATCH);
        break;
    default:
        clobber_by_table(d, 'm');
    }
}

// Opcodes whose low bits are a register or a condition.
static bool decode_row(Decoding *d)
{
    uint8_t opcode = d->at.opcode;
    unsigned reg = (opcode & 7U) | (d->at.rex & 1U) << 3;
    if ((opcode & 0xf8) == 0x50) {
        push(d, reg);
    } else if ((opcode & 0xf8) == 0x58) {
        pop(d, reg);
    } else if ((opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0) {
        jump(d, true);
    } else if ((opcode & 0xf8) == 0xb8 && d->at.operand_bytes >= (d->word < 4 ? d->word : 4)) {
        int64_t value = d->at.immediate;
        instruction_set(d->out, reg, MACHINE_ZERO,
                        d->at.operand_bytes < d->word ? (uint32_t)value : value);
    } else if ((opcode & 0xf0) == 0x40 || (opcode & 0xf8) == 0xb8) {
        instruction_clobber(d->out, reg);
    } else if ((opcode & 0xf8) == 0xb0) {
        clobber_byte(d, reg);
    } else if ((opcode & 0xf8) == 0x90 && reg != X86_AX) {
        instruction_clobber(d->out, reg);
        instruction_clobber(d->out, X86_AX);
    } else if ((opcode & 0xe7) == 0x06) { // segment registers
        push(d, MACHINE_UNKNOWN);
    } else if ((opcode & 0xe7) == 0x07) {
        pop(d, MACHINE_SCRATCH);
    } else {
        return false;
    }
    return true;
}

static bool decode_control(Decoding *d)
{
    Instruction *out = d->out;
    switch (d->at.opcode) {
    case 0xc2:
    case 0xc3:
        out->flow = FLOW_RETURN;
        pop(d, MACHINE_TARGET);
        instruction_set(out, X86_SP, X86_SP, (uint16_t)d->at.immediate);
        return true;
    case 0xe8:
        // A call to the next instruction only fetches the pc.
        if (d->at.immediate == 0)
            push(d, MACHINE_UNKNOWN);
        else
            instruction_go(out, FLOW_CALL, d->next + (uint64_t)d->at.immediate);
        return true;
    case 0xe9:
    case 0xeb:
        jump(d, false);
        return true;
    case 0xcf:
        interrupt_return(d);
        return true;
    case 0xcd:
        out->flow = FLOW_SYSTEM_CALL;
        return true;
    case 0xf4:
        out->flow = FLOW_HALT;
        return true;
    case 0x9a: // far transfers, and int3
    case 0xca:
    case 0xcb:
    case 0xcc:
    case 0xea:
        out->flow = FLOW_STOP;
        return true;
    case 0xff:
        decode_group_5(d);
        return true;
    default:
        return false;
    }
}

static void decode_one_byte(Decoding *d)
{
    const X86Encoding *at = &d->at;
    if (decode_row(d) || decode_control(d) || decode_word_arithmetic(d))
        return;
    switch (at->opcode) {
    case 0x60:
    case 0x61:
        push_or_pop_all(d, at->opcode == 0x60);
        break;
    case 0x68:
    case 0x6a:
    case 0x9c:
        push(d, MACHINE_UNKNOWN);
        break;
    case 0x8f:
        pop(d, at->in_memory ? MACHINE_SCRATCH : at->rm);
        break;
    case 0x9d:
        pop(d, MACHINE_SCRATCH);
        d->out->unmasks = true;
        break;
    case 0xfb:
        d->out->unmasks = true;
        break;
    case 0xc8: // enter
        push(d, X86_BP);
        instruction_set(d->out, X86_BP, X86_SP, 0);
        instruction_set(d->out, X86_SP, at->immediate >> 16 ? MACHINE_UNKNOWN : X86_SP,
                        -(at->immediate & 0xffff));
        break;
    case 0xc9: // leave
        instruction_set(d->out, X86_SP, X86_BP, 0);
        pop(d, X86_BP);
        break;
    case 0xf6:
    case 0xf7:
        if ((at->reg & 7) > 1)
            clobber_by_table(d, (at->reg & 7) > 3 ? 'd' : at->opcode & 1 ? 'm' : 'M');
        break;
    default:
        if ((at->opcode & 0xfc) != 0x80 || (at->reg & 7) != 7) // all but cmp
            clobber_by_table(d, one_byte_writes[at->opcode]);
    }
}

static void decode_two_bytes(Decoding *d)
{
    const X86Encoding *at = &d->at;
    uint8_t opcode = at->opcode;
    bool only_reads =
        (opcode == 0x00 && (at->reg & 7) > 1) || (opcode == 0xba && (at->reg & 7) == 4);
    if ((opcode & 0xf0) == 0x80)
        jump(d, true);
    else if (opcode == 0x05 || opcode == 0x34)
        d->out->flow = FLOW_SYSTEM_CALL;
    else if (opcode == 0x07)
        system_return(d, X86_CX, X86_SP);
    else if (opcode == 0x35)
        system_return(d, X86_DX, X86_CX);
    else if (opcode == 0x0b || opcode == 0xb9 || opcode == 0xff || opcode == 0xaa)
        d->out->flow = FLOW_STOP;
    else if (opcode == 0x01 && at->modrm == 0xc9) // mwait
        d->out->flow = FLOW_HALT;
    else if (opcode == 0xa0 || opcode == 0xa8)
        push(d, MACHINE_UNKNOWN);
    else if (opcode == 0xa1 || opcode == 0xa9)
        pop(d, MACHINE_SCRATCH);
    else if ((opcode & 0xf8) == 0xc8)
        instruction_clobber(d->out, (opcode & 7U) | (at->rex & 1U) << 3);
    else if (!only_reads)
        clobber_by_table(d, two_byte_writes[opcode]);
}

bool x86_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                Instruction *instruction)
{
    Decoding d = {.word = isa_info(isa)->word_bytes, .out = instruction};
    if (!x86_encoding_parse(isa, code, size, address, &d.at))
        return false;
    instruction->length = d.at.length;
    d.next = address + d.at.length;
    if (d.at.map == 0)
        decode_one_byte(&d);
    else if (d.at.map == 1 && !d.at.vector)
        decode_two_bytes(&d);
    else if (d.at.map > 1 && d.at.opcode >= 0xf0) // bit manipulation, among the vector opcodes
        instruction_clobber(instruction, d.at.reg);
    return true;
}
