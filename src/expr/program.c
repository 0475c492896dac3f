#include "expr/program.h"

#include "arch/isa.h"

static uint64_t low_bytes(uint64_t value, uint64_t bytes)
{
    return bytes < 8 ? value & ((UINT64_C(1) << 8 * bytes) - 1) : value;
}

static bool read_register(ProgramInput *input, uint64_t place, uint64_t *value)
{
    const CpuState *state = input->state;
    if (place == STATE_THREAD_POINTER || place == STATE_KERNEL_POINTER) {
        *value = place == STATE_THREAD_POINTER ? state->thread_pointer : state->kernel_pointer;
        return *value != 0;
    }
    if (state->user || place >= REG_COUNT || !(state->known & REG_BIT(place)))
        return false;
    input->used_shared_register = true;
    *value = state->registers[place];
    return true;
}

static bool fetch(ProgramStep step, ProgramInput *input, uint64_t *value)
{
    switch (step.operation) {
    case OP_GENERAL:
        return read_register(input, isa_register(isa_info(input->state->isa), step.operand), value);
    case OP_REGISTER:
        return read_register(input, step.operand, value);
    case OP_CPU:
        *value = input->cpu;
        return true;
    case OP_ARGUMENT:
        *value = input->argument;
        return true;
    default:
        *value = step.operand + (step.operation == OP_ADDRESS ? input->offset : 0);
        return true;
    }
}

static bool change(ProgramStep step, Memory *memory, uint32_t word_bytes, uint64_t *value)
{
    if (step.operation == OP_CHECK_BELOW)
        return *value < step.operand;
    if (step.operand == 0 || step.operand > sizeof *value)
        return false;
    if (step.operation != OP_EXTEND_SIGN)
        return memory_read_word(memory, low_bytes(*value, word_bytes), step.operand, value);
    uint64_t sign = UINT64_C(1) << (8 * step.operand - 1);
    *value = (low_bytes(*value, step.operand) ^ sign) - sign;
    return true;
}

// Returns how many values that leaves of the two.
static unsigned combine(uint64_t operation, uint64_t pair[2])
{
    uint64_t left = pair[0];
    uint64_t right = pair[1];
    pair[0] = operation == OP_SWAP       ? right
              : operation == OP_ADD      ? left + right
              : operation == OP_MULTIPLY ? left * right
              : operation == OP_AND      ? left & right
                                         : left >> right % 64;
    pair[1] = left;
    return operation == OP_SWAP ? 2 : 1;
}

ProgramResult program_run(const Program *program, ProgramInput *input, uint64_t *value)
{
    uint64_t stack[PROGRAM_MAX_DEPTH];
    unsigned depth = 0;
    for (unsigned i = 0; i < program->count && i < PROGRAM_MAX_STEPS; i++) {
        ProgramStep step = program->steps[i];
        if (step.operation < OP_LOAD) {
            if (depth == PROGRAM_MAX_DEPTH || !fetch(step, input, &stack[depth++]))
                return PROGRAM_FAILED;
        } else if (step.operation < OP_SWAP) {
            if (depth < 1 || !change(step, input->memory, program->word_bytes, &stack[depth - 1]))
                return PROGRAM_FAILED;
            if (step.operation == OP_LOAD_POINTER && stack[depth - 1] == 0)
                return PROGRAM_NULL;
        } else {
            if (depth < 2)
                return PROGRAM_FAILED;
            depth -= 2 - combine(step.operation, &stack[depth - 2]);
        }
    }
    if (depth != 1)
        return PROGRAM_FAILED;
    *value = program->text_bytes ? low_bytes(stack[0], program->word_bytes) : stack[0];
    return PROGRAM_DONE;
}

bool program_uses(const Program *program, Operation operation)
{
    for (unsigned i = 0; i < program->count && i < PROGRAM_MAX_STEPS; i++) {
        if (program->steps[i].operation == operation)
            return true;
    }
    return false;
}
