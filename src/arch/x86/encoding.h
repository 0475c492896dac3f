// Splits an x86 instruction into its fields, whatever it means.
#pragma once

#include <stddef.h>

#include "arch/instruction.h"

enum {
    X86_AX,
    X86_CX,
    X86_DX,
    X86_BX,
    X86_SP,
    X86_BP,
    X86_SI,
    X86_DI,
    X86_R10 = 10,
    X86_R13 = 13
};

typedef struct {
    unsigned length;
    unsigned map; // 0 for one-byte opcodes, 1 after 0F, 2 after 0F 38, 3 after 0F 3A
    uint8_t opcode;
    uint8_t rex;
    bool vector; // VEX or EVEX
    unsigned operand_bytes;
    unsigned push_bytes;
    uint8_t modrm;
    unsigned reg;
    bool in_memory;
    unsigned rm; // the register, or a memory operand's base as a machine register
    int64_t displacement;
    int64_t immediate;
} X86Encoding;

bool x86_encoding_parse(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                        X86Encoding *encoding);
