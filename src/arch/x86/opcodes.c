// What an instruction's bytes tell without being decoded.
#include "arch/x86/x86.h"

static bool escaped_cannot_fault(uint8_t opcode, bool on_registers)
{
    return opcode == 0x1f || (on_registers && (opcode_within(opcode, 0x40, 0x4f) ||
                                               opcode_within(opcode, 0x90, 0x9f) ||
                                               opcode_among(opcode, "\xaf\xb6\xb7\xbe\xbf")));
}

// It holds in every mode: where 0x40 to 0x4f are no prefixes, they are whole instructions.
bool x86_cannot_fault(const uint8_t *code, size_t size)
{
    if (size == 0)
        return false;
    for (; size > 1 && (*code == 0x66 || *code == 0x2e || opcode_within(*code, 0x40, 0x4f)); size--)
        code++;
    uint8_t opcode = code[0];
    if (opcode == 0x0f)
        return size > 2 && escaped_cannot_fault(code[1], code[2] >= 0xc0);
    if ((opcode < 0x40 && opcode_within(opcode & 7, 4, 5)) || opcode_within(opcode, 0x40, 0x4f) ||
        opcode_within(opcode, 0x90, 0x99) || opcode_within(opcode, 0xb0, 0xbf) ||
        opcode_among(opcode, "\x8d\xa8\xa9"))
        return true;
    if (size < 2 || code[1] < 0xc0)
        return false;
    unsigned extension = code[1] >> 3 & 7;
    if (opcode_within(opcode, 0xf6, 0xf7))
        return extension < 6; // not a division
    if (opcode >= 0xfe)
        return extension < 2;
    return (opcode < 0x40 && (opcode & 7) < 4) || opcode_within(opcode, 0x80, 0x8b) ||
           opcode_within(opcode, 0xd0, 0xd3) ||
           opcode_among(opcode, "\x63\x69\x6b\xc0\xc1\xc6\xc7");
}

static bool is_string_opcode(uint8_t byte)
{
    return opcode_within(byte, 0x6c, 0x6f) || opcode_within(byte, 0xa4, 0xa7) ||
           opcode_within(byte, 0xaa, 0xaf);
}

static bool is_prefix(uint8_t byte)
{
    return opcode_within(byte, 0x40, 0x4f) ||
           opcode_among(byte, "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3");
}

bool x86_repeats(const uint8_t *code, size_t size)
{
    bool repeated = false;
    for (; size > 1 && is_prefix(*code); size--, code++)
        repeated |= opcode_within(*code, 0xf2, 0xf3);
    return repeated && size == 1 && is_string_opcode(*code);
}

bool x86_may_follow_repeat(const uint8_t *end, size_t known)
{
    if (known > 0 && !is_string_opcode(end[-1]))
        return false;
    for (size_t back = 2; back <= known; back++) {
        uint8_t byte = *(end - back);
        if (opcode_within(byte, 0xf2, 0xf3) || !is_prefix(byte))
            return is_prefix(byte);
    }
    return true;
}

size_t x86_patched_branch_bytes(const uint8_t *original, size_t size, uint8_t patched)
{
    // A no-op, a return, a branch, or the register move that stands in for a call.
    if (!opcode_among(patched, "\x0f\x66\x90\xc3\xe8\xe9\xeb\x48"))
        return 0;
    // A call or a jump with a 32-bit displacement.
    if (size >= 5 && (original[0] == 0xe8 || original[0] == 0xe9))
        return 5;
    return size >= 6 && original[0] == 0xff && (original[1] == 0x15 || original[1] == 0x25) ? 6 : 0;
}
