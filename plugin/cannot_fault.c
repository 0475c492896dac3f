#include "cannot_fault.h"

#include <string.h>

static bool within(unsigned value, unsigned low, unsigned high)
{
    return value >= low && value <= high;
}

static bool among(uint8_t byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool x86_escaped(uint8_t opcode, bool on_registers)
{
    return opcode == 0x1f ||
           (on_registers && (within(opcode, 0x40, 0x4f) || within(opcode, 0x90, 0x9f) ||
                             among(opcode, "\xaf\xb6\xb7\xbe\xbf")));
}

// It holds in every mode: where 0x40 to 0x4f are no prefixes, they are whole instructions.
static bool x86_straight(const uint8_t *code, size_t size)
{
    for (; size > 1 && (*code == 0x66 || *code == 0x2e || within(*code, 0x40, 0x4f)); size--)
        code++;
    uint8_t opcode = code[0];
    if (opcode == 0x0f)
        return size > 2 && x86_escaped(code[1], code[2] >= 0xc0);
    if ((opcode < 0x40 && within(opcode & 7, 4, 5)) || within(opcode, 0x40, 0x4f) ||
        within(opcode, 0x90, 0x99) || within(opcode, 0xb0, 0xbf) || among(opcode, "\x8d\xa8\xa9"))
        return true;
    if (size < 2 || code[1] < 0xc0)
        return false;
    unsigned extension = code[1] >> 3 & 7;
    if (within(opcode, 0xf6, 0xf7))
        return extension < 6; // not a division
    if (opcode >= 0xfe)
        return extension < 2;
    return (opcode < 0x40 && (opcode & 7) < 4) || within(opcode, 0x80, 0x8b) ||
           within(opcode, 0xd0, 0xd3) || among(opcode, "\x63\x69\x6b\xc0\xc1\xc6\xc7");
}

static bool a64_straight(uint32_t word)
{
    bool authenticates = (word & 0x5fe10000) == 0x5ac10000 || (word & 0x7fe0fc00) == 0x1ac03000 ||
                         (word & 0xff800000) == 0xf3800000;
    bool on_immediate = (word & 0x1c000000) == 0x10000000;
    bool on_registers = (word & 0x0e000000) == 0x0a000000;
    return word == 0xd503201f || ((on_immediate || on_registers) && !authenticates);
}

static bool arm_straight(uint32_t word, size_t size)
{
    if (size == 2)
        return word < 0x4700 || within(word, 0xa000, 0xb0ff) || within(word, 0xb200, 0xb2ff);
    bool may_be_thumb = (word & 0xffff) >= 0xe800;
    if (may_be_thumb || word >> 28 == 0xf || (word & 0x0c000000))
        return false;
    bool moves_halfword = (word & 0x0fb00000) == 0x03000000;
    bool may_access_memory = (word & 0x02000090) == 0x00000090;
    bool is_special = (word & 0x01900000) == 0x01000000;
    return moves_halfword || (!may_access_memory && !is_special);
}

// The exceptions are the landing pad and the shadow stack's operations.
static bool riscv_straight(uint32_t word)
{
    unsigned function = word >> 13 & 7;
    switch (word & 3) {
    case 0:
        return function == 0;
    case 1:
        return function <= 4 && (word & 0xf07f) != 0x6001;
    case 2:
        return function == 0 || function == 4;
    default:
        return among(word & 0x7f, "\x13\x17\x1b\x33\x37\x3b") && (word & 0xfff) != 0x017;
    }
}

bool straight_through(Isa isa, const uint8_t *code, size_t size)
{
    uint32_t word = 0;
    memcpy(&word, code, size < sizeof word ? size : sizeof word);
    switch (isa) {
    case ISA_X86_16:
    case ISA_X86_32:
    case ISA_X86_64:
        return size > 0 && x86_straight(code, size);
    case ISA_A64:
        return a64_straight(word);
    case ISA_ARM:
    case ISA_THUMB:
        return arm_straight(word, size);
    case ISA_RV32:
    case ISA_RV64:
        return riscv_straight(word);
    default:
        return false;
    }
}

static bool is_string_opcode(uint8_t byte)
{
    return within(byte, 0x6c, 0x6f) || within(byte, 0xa4, 0xa7) || within(byte, 0xaa, 0xaf);
}

static bool is_prefix(uint8_t byte)
{
    return within(byte, 0x40, 0x4f) || among(byte, "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3");
}

bool straight_repeats(const uint8_t *code, size_t size)
{
    bool repeated = false;
    for (; size > 1 && is_prefix(*code); size--, code++)
        repeated |= within(*code, 0xf2, 0xf3);
    return repeated && size == 1 && is_string_opcode(*code);
}

bool straight_may_follow_repeat(const uint8_t *end, size_t known)
{
    if (known > 0 && !is_string_opcode(end[-1]))
        return false;
    for (size_t back = 2; back <= known; back++) {
        uint8_t byte = *(end - back);
        if (within(byte, 0xf2, 0xf3) || !is_prefix(byte))
            return is_prefix(byte);
    }
    return true;
}
