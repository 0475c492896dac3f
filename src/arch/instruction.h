// As much of an instruction's meaning as unwinding needs, in one form for every encoding.
#pragma once

#include <string.h>

#include "arch/ports.h"
#include "base/sample.h"

#define INSTRUCTION_MAX_BYTES 16
#define INSTRUCTION_MAX_EFFECTS 22

// Machine registers 0 to 31 are the encoding's own general registers.
enum {
    MACHINE_ZERO = 32,
    MACHINE_TARGET, // where a return or an indirect jump goes
    MACHINE_STATUS, // the privilege that a return from a trap restores
    MACHINE_TRAP_PC,
    MACHINE_TRAP_STATUS,
    MACHINE_TRAP_SP,
    MACHINE_SCRATCH,
    MACHINE_UNKNOWN, // any register or address that is not modelled
    MACHINE_COUNT,
};

typedef enum {
    EFFECT_SET,      // value = base + offset
    EFFECT_LOAD,     // value = memory[base + offset]
    EFFECT_STORE,    // memory[base + offset] = value
    EFFECT_ADD,      // value = base + the register numbered `offset`
    EFFECT_SUBTRACT, // value = base - the register numbered `offset`
    EFFECT_LITERAL,  // value = the constant that lies among the code, at the address `offset`
    EFFECT_SHIFT,    // value = base << offset
    EFFECT_INSERT,   // `offset` replaces 16 bits of value, from bit number `bytes` up
    EFFECT_MODE,     // the CPU enters the mode `offset`, which has registers of its own
} EffectKind;

typedef struct {
    uint8_t kind;
    uint8_t value;
    uint8_t base;
    uint8_t bytes;
    int64_t offset;
} Effect;

typedef enum {
    FLOW_NEXT,
    FLOW_JUMP,
    FLOW_JUMP_INDIRECT,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_TRAP_RETURN,
    FLOW_SYSTEM_CALL,
    FLOW_HALT, // waits for an interrupt
    FLOW_STOP, // faults on purpose, or leaves in a way that is not modelled
} Flow;

typedef struct {
    uint8_t length;
    Flow flow;
    bool conditional;    // it may do nothing and go on to the next instruction
    bool unmasks;        // it may let interrupts in
    bool switches_space; // it loads another page table
    bool compares;       // two registers, for the branch that follows
    uint8_t compared[2];
    bool loads_high_floats; // s16 to s31, which a Cortex-M leaves to its kernel to switch
    bool may_jump;          // a return through a register that plain jumps use too
    bool has_target;
    bool switches_isa; // the target is in another encoding
    uint64_t target;
    // Where traps leave the general registers alone: an indirect branch's target is still the
    // register `pointer`, plus the offset, once it has been taken.
    bool keeps_pointer;
    uint8_t pointer;
    int16_t pointer_offset;
    unsigned effect_count; // a call has none: the callee undoes them
    Effect effects[INSTRUCTION_MAX_EFFECTS];
} Instruction;

static inline void instruction_add(Instruction *instruction, Effect effect)
{
    if (instruction->effect_count < INSTRUCTION_MAX_EFFECTS)
        instruction->effects[instruction->effect_count++] = effect;
}

static inline void instruction_set(Instruction *instruction, unsigned value, unsigned base,
                                   int64_t offset)
{
    instruction_add(instruction, (Effect){EFFECT_SET, value, base, 0, offset});
}

static inline void instruction_clobber(Instruction *instruction, unsigned value)
{
    instruction_set(instruction, value, MACHINE_UNKNOWN, 0);
}

static inline void instruction_load(Instruction *instruction, unsigned value, unsigned base,
                                    int64_t offset, unsigned bytes)
{
    instruction_add(instruction, (Effect){EFFECT_LOAD, value, base, bytes, offset});
}

static inline void instruction_store(Instruction *instruction, unsigned value, unsigned base,
                                     int64_t offset, unsigned bytes)
{
    instruction_add(instruction, (Effect){EFFECT_STORE, value, base, bytes, offset});
}

static inline void instruction_compare(Instruction *instruction, unsigned left, unsigned right)
{
    instruction->compares = true;
    instruction->compared[0] = left;
    instruction->compared[1] = right;
}

static inline void instruction_go(Instruction *instruction, Flow flow, uint64_t target)
{
    instruction->flow = flow;
    instruction->has_target = true;
    instruction->target = target;
}

// `link` is the register that the branch writes, if any.
static inline void instruction_go_through(Instruction *instruction, unsigned pointer,
                                          int64_t offset, unsigned link)
{
    instruction->keeps_pointer = pointer != link && pointer < MACHINE_ZERO;
    instruction->pointer = pointer;
    instruction->pointer_offset = (int16_t)offset;
}

static inline int64_t instruction_sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

// Up to the first four bytes of an instruction, as a number.
static inline uint32_t instruction_word(const uint8_t *code, size_t size)
{
    uint32_t word = 0;
    memcpy(&word, code, size < sizeof word ? size : sizeof word);
    return word;
}

static inline unsigned instruction_field(uint32_t word, unsigned lowest, unsigned width)
{
    return word >> lowest & ((1U << width) - 1);
}

static inline bool opcode_within(unsigned opcode, unsigned low, unsigned high)
{
    return opcode >= low && opcode <= high;
}

static inline bool opcode_among(uint8_t opcode, const char *set)
{
    return opcode && strchr(set, opcode);
}
