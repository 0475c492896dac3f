#include "unwind/tables/cfi_program.h"

#include <dwarf.h>

#include "unwind/tables/cfi_expression.h"

#define MAX_REMEMBERED 16
#define OPERAND_MASK 0x3fU
#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c
#define CFA_NEGATE_RA_STATE 0x2d

// Cells are kept for each Register, and for the return address.
enum {
    CELL_RETURN = REG_COUNT,
    CELL_COUNT
};

typedef enum {
    CELL_UNSAID,
    CELL_UNDEFINED,
    CELL_PLACED
} CellState;

typedef struct {
    CellState state;
    Place place;
} Cell;

typedef struct {
    Place cfa;
    int64_t cfa_offset; // outlives a base register that is not followed
    Cell cells[CELL_COUNT];
} Row;

typedef struct {
    const CfiEntry *entry;
    Isa isa;
    uint64_t goal;
    uint64_t location;
    Cursor in;
    Row row;
    Row initial;
    unsigned remembered_count;
    Row remembered[MAX_REMEMBERED];
} Program;

static unsigned cell_index(const Program *program, uint64_t column)
{
    unsigned reg = cfi_register(program->isa, column);
    return column == program->entry->return_column ? CELL_RETURN
           : reg < REG_COUNT                       ? reg
                                                   : CELL_COUNT;
}

static void set_cell(Program *program, uint64_t column, CellState state, Place place)
{
    unsigned index = cell_index(program, column);
    if (index < CELL_COUNT)
        program->row.cells[index] = (Cell){state, place};
}

static void restore_cell(Program *program, uint64_t column)
{
    unsigned index = cell_index(program, column);
    if (index < CELL_COUNT)
        program->row.cells[index] = program->initial.cells[index];
}

static int64_t read_factored(Program *program, bool is_signed)
{
    uint64_t value = cursor_leb128(&program->in, is_signed);
    return (int64_t)(value * (uint64_t)program->entry->data_factor);
}

static Place read_expression(Program *program, bool with_cfa)
{
    Cursor code = cursor_take(&program->in, cursor_uleb(&program->in));
    return cfi_evaluate(code, program->isa, program->goal, with_cfa);
}

static Place register_value(const Program *program, uint64_t column)
{
    unsigned reg = cfi_register(program->isa, column);
    return reg == BASE_NONE ? PLACE_NONE : place_value(reg, 0);
}

static Place read_place(Program *program, unsigned operation, uint64_t column)
{
    unsigned word = isa_info(program->isa)->word_bytes;
    switch (operation) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return place_saved(BASE_CFA, read_factored(program, operation == DW_CFA_offset_extended_sf),
                           word);
    case DW_CFA_GNU_negative_offset_extended:
        return place_saved(BASE_CFA, (int64_t)(0 - (uint64_t)read_factored(program, false)), word);
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return place_value(BASE_CFA, read_factored(program, operation == DW_CFA_val_offset_sf));
    case DW_CFA_same_value:
        return register_value(program, column);
    case DW_CFA_register:
        return register_value(program, cursor_uleb(&program->in));
    case DW_CFA_expression:
        return cfi_load(program->isa, read_expression(program, true));
    case DW_CFA_val_expression:
        return read_expression(program, true);
    default:
        cursor_fail(&program->in);
        return PLACE_NONE;
    }
}

static void define_cell(Program *program, unsigned operation, uint64_t column)
{
    if (operation == DW_CFA_undefined)
        set_cell(program, column, CELL_UNDEFINED, PLACE_NONE);
    else if (operation == DW_CFA_restore_extended)
        restore_cell(program, column);
    else
        set_cell(program, column, CELL_PLACED, read_place(program, operation, column));
}

static void define_cfa(Program *program, unsigned operation)
{
    Row *row = &program->row;
    unsigned base = row->cfa.bytes ? BASE_NONE : row->cfa.base;
    if (operation != DW_CFA_def_cfa_offset && operation != DW_CFA_def_cfa_offset_sf)
        base = cfi_register(program->isa, cursor_uleb(&program->in));
    if (operation == DW_CFA_def_cfa_sf || operation == DW_CFA_def_cfa_offset_sf)
        row->cfa_offset = read_factored(program, true);
    else if (operation != DW_CFA_def_cfa_register)
        row->cfa_offset = (int64_t)cursor_uleb(&program->in);
    row->cfa = place_value(base, row->cfa_offset);
}

static void move_state(Program *program, bool remember)
{
    if (program->remembered_count == (remember ? MAX_REMEMBERED : 0))
        cursor_fail(&program->in);
    else if (remember)
        program->remembered[program->remembered_count++] = program->row;
    else
        program->row = program->remembered[--program->remembered_count];
}

static void execute_extended(Program *program, unsigned operation)
{
    Cursor *in = &program->in;
    switch (operation) {
    case DW_CFA_nop:
    // Whether signed or not, every return address is stripped: see IsaInfo.clean_return.
    case CFA_NEGATE_RA_STATE:
    case CFA_NEGATE_RA_STATE_WITH_PC:
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(in);
        break;
    case DW_CFA_set_loc:
        program->location = cfi_entry_address(program->entry, in);
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        program->location += cursor_unsigned(in, 1U << (operation - DW_CFA_advance_loc1)) *
                             program->entry->code_factor;
        break;
    case DW_CFA_remember_state:
    case DW_CFA_restore_state:
        move_state(program, operation == DW_CFA_remember_state);
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        define_cfa(program, operation);
        break;
    case DW_CFA_def_cfa_expression:
        program->row.cfa = read_expression(program, false);
        break;
    default:
        define_cell(program, operation, cursor_uleb(in));
    }
}

static bool run(Program *program, Cursor instructions)
{
    program->in = instructions;
    while (cursor_left(&program->in) > 0 && program->location <= program->goal) {
        unsigned byte = cursor_u8(&program->in);
        unsigned operand = byte & OPERAND_MASK;
        switch (byte & ~OPERAND_MASK) {
        case DW_CFA_advance_loc:
            program->location += operand * program->entry->code_factor;
            break;
        case DW_CFA_offset:
            define_cell(program, DW_CFA_offset, operand);
            break;
        case DW_CFA_restore:
            restore_cell(program, operand);
            break;
        default:
            execute_extended(program, byte);
        }
    }
    return !program->in.failed;
}

static Rule rule_of_row(const Program *program)
{
    const Row *row = &program->row;
    const Cell *returns = &row->cells[CELL_RETURN];
    if (returns->state == CELL_UNDEFINED)
        return rule_new(RULE_END, program->isa);

    uint64_t return_column = program->entry->return_column;
    Rule rule = rule_new(program->entry->is_signal_frame ? RULE_TRAP : RULE_CALL, program->isa);
    rule.cfa = row->cfa;
    rule.pc =
        returns->state == CELL_PLACED ? returns->place : register_value(program, return_column);
    rule.registers[REG_SP] = place_value(BASE_CFA, 0);
    // Millicode returns by a second link register, and so leaves the first alone.
    bool keeps_link = rule.kind == RULE_TRAP ? cfi_register(program->isa, return_column) != REG_LR
                                             : cfi_register(program->isa, return_column) == REG_ALT;
    if (keeps_link && !isa_info(program->isa)->calls_push)
        rule.registers[REG_LR] = place_value(REG_LR, 0);
    for (unsigned reg = 0; reg < REG_COUNT; reg++) {
        const Cell *cell = &row->cells[reg];
        // Some compilers declare the stack pointer unchanged or undefined, and mean the CFA.
        bool says_nothing = reg == REG_SP && !cell->place.bytes && cell->place.offset == 0 &&
                            (cell->place.base == REG_SP || cell->state == CELL_UNDEFINED);
        if (cell->state != CELL_UNSAID && !says_nothing)
            rule.registers[reg] = cell->place;
    }
    bool usable = rule.cfa.base != BASE_NONE && rule.pc.base != BASE_NONE;
    return usable ? rule : rule_new(RULE_NONE, program->isa);
}

Rule cfi_program_rule(const CfiEntry *entry, Isa isa, uint64_t address)
{
    Program program = {.entry = entry, .isa = isa, .goal = address, .location = entry->start};
    program.row.cfa = PLACE_NONE;
    if (!cfi_may_return_by(isa, entry->return_column) || !run(&program, entry->common_program))
        return rule_new(RULE_NONE, isa);
    program.initial = program.row;
    return run(&program, entry->program) ? rule_of_row(&program) : rule_new(RULE_NONE, isa);
}
