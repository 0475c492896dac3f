#include "arch/x86/encoding.h"

// What follows each opcode, sixteen to a row:
//   .  nothing      m  ModRM        b  8 bits       B  ModRM and 8 bits     w  16 bits
//   z  16/32 bits   Z  ModRM and z  v  an operand   o  an address           p  a far pointer
//   e  24 bits      g  ModRM, and an immediate for TEST alone               x  invalid
static const char one_byte_forms[] = "mmmmbz..mmmmbz.."
                                     "mmmmbz..mmmmbz.."
                                     "mmmmbz..mmmmbz.."
                                     "mmmmbz..mmmmbz.."
                                     "................"
                                     "................"
                                     "..mm....zZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZBBmmmmmmmmmmmm"
                                     "..........p....."
                                     "oooo....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.mmBZe.w..b.."
                                     "mmmmbb..mmmmmmmm"
                                     "bbbbbbbbzzpb...."
                                     "......gg......mm";

static const char two_byte_forms[] = "mmmmx.....x.xm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmxxmmmm"
                                     "zzzzzzzzzzzzzzzz"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmxx...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

#define MAX_LENGTH 15
#define REX_W 8U

typedef struct {
    const uint8_t *code;
    size_t size;
    size_t at; // may pass `size`, which then fails the parse
    bool long_mode;
    unsigned address_bytes;
    bool foreign_segment;
    bool relative;
} Reader;

static uint8_t peek(const Reader *reader)
{
    return reader->at < reader->size ? reader->code[reader->at] : 0;
}

static uint8_t take_byte(Reader *reader)
{
    uint8_t byte = peek(reader);
    reader->at++;
    return byte;
}

static int64_t take_signed(Reader *reader, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)take_byte(reader) << (8 * i);
    return bytes ? instruction_sign_extend(value, 8 * bytes) : 0;
}

static bool is_legacy_prefix(uint8_t byte)
{
    return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || byte == 0xf0 || (byte & 0xfe) == 0xf2;
}

static void take_prefixes(Reader *reader, Isa isa, X86Encoding *encoding)
{
    bool other_operand = false;
    bool other_address = false;
    for (;; reader->at++) {
        uint8_t byte = peek(reader);
        bool rex = reader->long_mode && (byte & 0xf0) == 0x40;
        if (!rex && !is_legacy_prefix(byte))
            break;
        encoding->rex = rex ? byte : 0;
        other_operand |= byte == 0x66;
        other_address |= byte == 0x67;
        reader->foreign_segment |= byte == 0x64 || byte == 0x65;
    }
    bool narrow = isa == ISA_X86_16;
    encoding->operand_bytes = narrow != other_operand ? 2 : 4;
    reader->address_bytes = narrow != other_address ? 2 : 4;
    if (encoding->rex & REX_W)
        encoding->operand_bytes = 8;
    encoding->push_bytes = encoding->operand_bytes;
    if (reader->long_mode) {
        reader->address_bytes = other_address ? 4 : 8;
        encoding->push_bytes = encoding->operand_bytes == 2 ? 2 : 8;
    }
}

static void take_opcode(Reader *reader, X86Encoding *encoding)
{
    uint8_t first = take_byte(reader);
    // Outside 64-bit code these three are older instructions, unless they name a register.
    if ((first == 0xc4 || first == 0xc5 || first == 0x62) &&
        (reader->long_mode || peek(reader) >= 0xc0)) {
        uint8_t payload = take_byte(reader);
        encoding->vector = true;
        encoding->map = first == 0xc5 ? 1 : payload & 7U;
        encoding->rex = reader->long_mode ? (uint8_t)~payload >> 5 & (first == 0xc5 ? 4 : 7) : 0;
        reader->at += first == 0x62 ? 2 : first == 0xc4;
    } else if (first == 0x0f) {
        encoding->map = peek(reader) == 0x38 ? 2 : peek(reader) == 0x3a ? 3 : 1;
        reader->at += encoding->map > 1;
    } else {
        encoding->opcode = first;
        return;
    }
    encoding->opcode = take_byte(reader);
}

static void take_address_16(Reader *reader, unsigned mod, unsigned rm, X86Encoding *encoding)
{
    encoding->rm = rm == 6 && mod != 0 ? X86_BP : MACHINE_UNKNOWN;
    encoding->displacement = take_signed(reader, mod == 0 && rm == 6 ? 2 : mod);
}

static void take_address(Reader *reader, unsigned mod, unsigned rm, X86Encoding *encoding)
{
    bool has_sib = rm == 4;
    bool indexed = false;
    if (has_sib) {
        uint8_t sib = take_byte(reader);
        indexed = (sib >> 3 & 7) != 4 || (encoding->rex & 2);
        rm = sib & 7U;
    }
    bool absolute = mod == 0 && rm == 5;
    reader->relative = absolute && !has_sib && reader->long_mode;
    encoding->rm = absolute ? MACHINE_ZERO : rm | (encoding->rex & 1U) << 3;
    encoding->displacement = take_signed(reader, absolute || mod == 2 ? 4 : mod);
    if (indexed)
        encoding->rm = MACHINE_UNKNOWN;
}

static void take_modrm(Reader *reader, X86Encoding *encoding)
{
    encoding->modrm = take_byte(reader);
    unsigned mod = encoding->modrm >> 6;
    unsigned rm = encoding->modrm & 7U;
    bool control_register = encoding->map == 1 && (encoding->opcode & 0xfc) == 0x20;
    encoding->reg = (encoding->modrm >> 3 & 7U) | (encoding->rex & 4U) << 1;
    encoding->in_memory = mod != 3 && !control_register;
    if (!encoding->in_memory) {
        encoding->rm = rm | (encoding->rex & 1U) << 3;
        return;
    }
    if (reader->address_bytes == 2)
        take_address_16(reader, mod, rm, encoding);
    else
        take_address(reader, mod, rm, encoding);
    if (reader->foreign_segment)
        encoding->rm = MACHINE_UNKNOWN;
}

static unsigned immediate_bytes(char form, const Reader *reader, const X86Encoding *encoding)
{
    unsigned up_to_32_bits = encoding->operand_bytes == 2 ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'z':
    case 'Z':
        return up_to_32_bits;
    case 'v':
        return encoding->operand_bytes;
    case 'o':
        return reader->address_bytes;
    case 'p':
        return up_to_32_bits + 2;
    case 'g':
        return (encoding->reg & 7) > 1 ? 0 : encoding->opcode == 0xf6 ? 1 : up_to_32_bits;
    default:
        return 0;
    }
}

static char form_of(const X86Encoding *encoding)
{
    if (encoding->map == 0)
        return encoding->vector ? 'x' : one_byte_forms[encoding->opcode];
    if (encoding->map > 1)
        return encoding->map == 3 ? 'B' : 'm';
    char form = two_byte_forms[encoding->opcode];
    return encoding->vector && form == 'x' ? 'm' : form;
}

bool x86_encoding_parse(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                        X86Encoding *encoding)
{
    Reader reader = {code, size < MAX_LENGTH ? size : MAX_LENGTH, 0, isa == ISA_X86_64};
    *encoding = (X86Encoding){0};
    take_prefixes(&reader, isa, encoding);
    take_opcode(&reader, encoding);
    char form = form_of(encoding);
    if (form == 'm' || form == 'B' || form == 'Z' || form == 'g')
        take_modrm(&reader, encoding);
    encoding->immediate = take_signed(&reader, immediate_bytes(form, &reader, encoding));
    encoding->length = reader.at;
    if (reader.relative)
        encoding->displacement = (int64_t)(address + reader.at + (uint64_t)encoding->displacement);
    return form != 'x' && reader.at <= reader.size;
}
