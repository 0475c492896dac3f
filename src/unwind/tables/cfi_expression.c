#include "unwind/tables/cfi_expression.h"

#include <dwarf.h>

#define MAX_DEPTH 16

static bool is_pc_column(Isa isa, uint64_t column)
{
    return column != 0 && column == isa_info(isa)->dwarf_return_column;
}

unsigned cfi_register(Isa isa, uint64_t column)
{
    const IsaInfo *info = isa_info(isa);
    if (column >= info->general_count)
        return BASE_NONE;
    return isa_register(info, info->dwarf_registers ? info->dwarf_registers[column] : column);
}

bool cfi_may_return_by(Isa isa, uint64_t column)
{
    return !isa_info(isa)->calls_push || is_pc_column(isa, column);
}

Place cfi_load(Isa isa, Place address)
{
    if (address.bytes || address.base == BASE_NONE || address.base == BASE_ZERO)
        return PLACE_NONE;
    return place_saved(address.base, address.offset, isa_info(isa)->word_bytes);
}

typedef struct {
    Cursor code;
    Isa isa;
    uint64_t pc;
    unsigned depth;
    Place stack[MAX_DEPTH];
} Evaluation;

static void push(Evaluation *state, Place value)
{
    if (state->depth == MAX_DEPTH || value.base == BASE_NONE)
        cursor_fail(&state->code);
    else
        state->stack[state->depth++] = value;
}

static Place pop(Evaluation *state)
{
    if (state->depth > 0)
        return state->stack[--state->depth];
    cursor_fail(&state->code);
    return PLACE_NONE;
}

static Place constant(uint64_t value)
{
    return place_value(BASE_ZERO, (int64_t)value);
}

static Place plus(Place place, uint64_t amount)
{
    if (!place.bytes) {
        place.offset = (int64_t)((uint64_t)place.offset + amount);
        return place;
    }
    int64_t sum = (int64_t)((uint64_t)(int64_t)place.then_add + amount);
    place.then_add = (int32_t)sum;
    return place.then_add == sum ? place : PLACE_NONE;
}

static Place fold(unsigned operation, uint64_t left, uint64_t right)
{
    switch (operation) {
    case DW_OP_and:
        return constant(left & right);
    case DW_OP_or:
        return constant(left | right);
    case DW_OP_mul:
        return constant(left * right);
    case DW_OP_shl:
        return constant(right < 64 ? left << right : 0);
    case DW_OP_shr:
        return constant(right < 64 ? left >> right : 0);
    case DW_OP_ge:
        return constant((int64_t)left >= (int64_t)right);
    case DW_OP_lt:
        return constant((int64_t)left < (int64_t)right);
    default:
        return PLACE_NONE;
    }
}

static Place combine(Evaluation *state, unsigned operation)
{
    Place right = pop(state);
    Place left = pop(state);
    if (operation == DW_OP_plus && left.base == BASE_ZERO)
        return plus(right, (uint64_t)left.offset);
    if (right.base != BASE_ZERO)
        return PLACE_NONE;
    uint64_t amount = (uint64_t)right.offset;
    if (operation == DW_OP_plus || operation == DW_OP_minus)
        return plus(left, operation == DW_OP_plus ? amount : -amount);
    return left.base == BASE_ZERO ? fold(operation, (uint64_t)left.offset, amount) : PLACE_NONE;
}

// The pc is a constant, since a rule holds for one address. That is what makes the PLT's work.
static Place register_plus(Evaluation *state, uint64_t column)
{
    Place value = is_pc_column(state->isa, column)
                      ? constant(state->pc)
                      : place_value(cfi_register(state->isa, column), 0);
    return plus(value, (uint64_t)cursor_sleb(&state->code));
}

static Place result_of(Evaluation *state, unsigned operation)
{
    Cursor *code = &state->code;
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
        return constant(operation - DW_OP_lit0);
    if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)
        return register_plus(state, operation - DW_OP_breg0);
    if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) {
        unsigned form = operation - DW_OP_const1u;
        unsigned size = 1U << form / 2;
        return constant(form % 2 ? (uint64_t)cursor_signed(code, size)
                                 : cursor_unsigned(code, size));
    }
    switch (operation) {
    case DW_OP_constu:
    case DW_OP_consts:
        return constant(cursor_leb128(code, operation == DW_OP_consts));
    case DW_OP_bregx:
        return register_plus(state, cursor_uleb(code));
    case DW_OP_plus_uconst: {
        uint64_t amount = cursor_uleb(code);
        return plus(pop(state), amount);
    }
    case DW_OP_deref:
        return cfi_load(state->isa, pop(state));
    case DW_OP_dup:
        return state->depth > 0 ? state->stack[state->depth - 1] : PLACE_NONE;
    default:
        return combine(state, operation);
    }
}

Place cfi_evaluate(Cursor code, Isa isa, uint64_t pc, bool with_cfa)
{
    Evaluation state = {.code = code, .isa = isa, .pc = pc};
    if (with_cfa)
        push(&state, place_value(BASE_CFA, 0));
    while (cursor_left(&state.code) > 0) {
        unsigned operation = cursor_u8(&state.code);
        if (operation == DW_OP_drop)
            pop(&state);
        else if (operation != DW_OP_nop)
            push(&state, result_of(&state, operation));
    }
    Place result = pop(&state);
    // A constant would be one of the file's addresses, not the guest's.
    return state.code.failed || result.base == BASE_ZERO ? PLACE_NONE : result;
}
