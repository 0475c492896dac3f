// A compiled expression: steps of a stack machine, without jumps or pointers. It runs where a
// sample is taken, which may be in QEMU or in a signal handler, and is safe whatever its bytes are.
#pragma once

#include "arch/arch.h"

#define PROGRAM_MAX_STEPS 48
#define PROGRAM_MAX_DEPTH 8

typedef enum {
    // These push a value.
    OP_CONSTANT,
    OP_ADDRESS,  // in the file, so the file's offset is added
    OP_CPU,      // QEMU's index of the vCPU
    OP_ARGUMENT, // the input's
    OP_GENERAL,  // the general register of that number
    OP_REGISTER, // at that TaskRegister.place
    // These change the top one.
    OP_LOAD,         // so many bytes
    OP_LOAD_POINTER, // likewise; a null one ends the run
    OP_EXTEND_SIGN,  // from so many bytes
    OP_CHECK_BELOW,  // fails unless it is below the operand
    // These take the top two.
    OP_SWAP,
    OP_ADD,
    OP_MULTIPLY,
    OP_AND,
    OP_SHIFT_RIGHT,
} Operation;

typedef struct {
    uint64_t operation;
    uint64_t operand;
} ProgramStep;

typedef struct {
    uint32_t count;      // 0 if there is no program
    uint32_t word_bytes; // of an address
    uint32_t text_bytes; // the most that the text at the resulting address takes; 0 for a number
    ProgramStep steps[PROGRAM_MAX_STEPS];
} Program;

typedef struct {
    const CpuState *state;
    Memory *memory;
    uint32_t cpu;
    uint64_t offset;
    uint64_t argument;
    // Set by a run that read a register which holds the program's value as a trap begins and ends.
    bool used_shared_register;
} ProgramInput;

typedef enum {
    PROGRAM_DONE,
    PROGRAM_NULL,   // it loaded a null pointer
    PROGRAM_FAILED, // a register or memory could not be read, or an index was out of bounds
} ProgramResult;

ProgramResult program_run(const Program *program, ProgramInput *input, uint64_t *value);

bool program_uses(const Program *program, Operation operation);
