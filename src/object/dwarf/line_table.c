#include "object/dwarf/line_table.h"

#include <dwarf.h>

typedef struct {
    uint64_t start;
    uint64_t end;
    unsigned first_row;
    unsigned row_count;
    uint32_t first_line; // which a row of inlined code at the same address may have replaced
} Sequence;

struct LineTable {
    GArray *rows;
    GArray *sequences; // by start
    GArray *files;     // of LineFile; NULL if the header is damaged
};

typedef struct {
    unsigned version;
    unsigned offset_bytes;
    unsigned instruction_bytes;
    int line_base;
    unsigned line_range;
    unsigned opcode_base;
    Cursor operand_counts; // of the standard opcodes, from 1
    Cursor file_tables;
    Cursor opcodes;
} Program;

static bool read_header(Cursor section, Program *program)
{
    program->offset_bytes = 4;
    uint64_t length = cursor_u32(&section);
    if (length == UINT32_MAX) {
        program->offset_bytes = 8;
        length = cursor_u64(&section);
    }
    Cursor unit = cursor_take(&section, MIN(length, cursor_left(&section)));
    unsigned version = program->version = cursor_u16(&unit);
    if (version >= 5)
        cursor_bytes(&unit, 2); // the sizes of an address and a segment selector
    Cursor header = cursor_take(&unit, cursor_unsigned(&unit, program->offset_bytes));

    program->instruction_bytes = cursor_u8(&header);
    cursor_bytes(&header, version >= 4 ? 2 : 1); // operations per instruction, default_is_stmt
    program->line_base = (int)cursor_signed(&header, 1);
    program->line_range = cursor_u8(&header);
    program->opcode_base = cursor_u8(&header);
    program->operand_counts = cursor_take(&header, program->opcode_base - 1);
    program->file_tables = header;
    program->opcodes = unit;
    return version >= 2 && version <= 5 && program->line_range > 0 && !header.failed;
}

typedef struct {
    LineTable *table;
    const CodeMap *code;
    LineRow row;
    unsigned first_row; // of the sequence in progress
    uint32_t first_line;
} Machine;

static void begin_sequence(Machine *machine)
{
    machine->row = (LineRow){.file = 1, .line = 1};
    machine->first_row = machine->table->rows->len;
}

static void end_sequence(Machine *machine)
{
    GArray *rows = machine->table->rows;
    Sequence sequence = {.end = machine->row.address,
                         .first_row = machine->first_row,
                         .first_line = machine->first_line,
                         .row_count = rows->len - machine->first_row};
    if (sequence.row_count > 0) {
        sequence.start = g_array_index(rows, LineRow, sequence.first_row).address;
        if (sequence.start < sequence.end && code_map_find(machine->code, sequence.start))
            g_array_append_val(machine->table->sequences, sequence);
        else
            g_array_set_size(rows, sequence.first_row);
    }
    begin_sequence(machine);
}

// Of the rows at one address only the last covers any code.
static void emit_row(Machine *machine)
{
    GArray *rows = machine->table->rows;
    if (rows->len == machine->first_row)
        machine->first_line = machine->row.line;
    if (rows->len > machine->first_row &&
        g_array_index(rows, LineRow, rows->len - 1).address == machine->row.address)
        g_array_index(rows, LineRow, rows->len - 1) = machine->row;
    else
        g_array_append_val(rows, machine->row);
}

static void run_extended_opcode(Machine *machine, Cursor *opcodes)
{
    Cursor operands = cursor_take(opcodes, cursor_uleb(opcodes));
    uint64_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(machine);
    else if (opcode == DW_LNE_set_address)
        machine->row.address = cursor_unsigned(&operands, cursor_left(&operands));
}

static void skip_operands(Program *program, unsigned opcode)
{
    Cursor counts = program->operand_counts;
    cursor_bytes(&counts, opcode - 1);
    for (uint64_t count = cursor_u8(&counts); count > 0; count--)
        cursor_uleb(&program->opcodes);
}

static void run_opcode(Machine *machine, Program *program)
{
    Cursor *opcodes = &program->opcodes;
    LineRow *row = &machine->row;
    uint64_t step = program->instruction_bytes;
    unsigned opcode = cursor_u8(opcodes);
    if (opcode >= program->opcode_base) {
        unsigned special = opcode - program->opcode_base;
        row->address += step * (special / program->line_range);
        row->line += program->line_base + special % program->line_range;
        emit_row(machine);
        return;
    }
    switch (opcode) {
    case 0:
        run_extended_opcode(machine, opcodes);
        break;
    case DW_LNS_copy:
        emit_row(machine);
        break;
    case DW_LNS_advance_pc:
        row->address += step * cursor_uleb(opcodes);
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_sleb(opcodes);
        break;
    case DW_LNS_set_file:
        row->file = cursor_uleb(opcodes);
        break;
    case DW_LNS_const_add_pc:
        row->address += step * ((UINT8_MAX - program->opcode_base) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_u16(opcodes);
        break;
    default:
        skip_operands(program, opcode);
    }
}

static int compare_sequences(const void *left, const void *right)
{
    const Sequence *a = left;
    const Sequence *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

LineTable *line_table_read(const LineSections *sections, uint64_t offset, const CodeMap *code)
{
    LineTable *table = g_new0(LineTable, 1);
    table->rows = g_array_new(false, false, sizeof(LineRow));
    table->sequences = g_array_new(false, false, sizeof(Sequence));

    Program parsed;
    Cursor program = sections->lines;
    cursor_bytes(&program, offset);
    if (!read_header(program, &parsed))
        return table;
    table->files =
        line_files_read(parsed.file_tables, parsed.version, parsed.offset_bytes, sections);
    Machine machine = {.table = table, .code = code};
    begin_sequence(&machine);
    while (cursor_left(&parsed.opcodes) > 0)
        run_opcode(&machine, &parsed);
    g_array_sort(table->sequences, compare_sequences);
    return table;
}

void line_table_free(LineTable *table)
{
    if (!table)
        return;
    g_array_unref(table->rows);
    g_array_unref(table->sequences);
    if (table->files)
        g_array_unref(table->files);
    g_free(table);
}

size_t line_table_file_count(const LineTable *table)
{
    return table->files ? table->files->len : 0;
}

const LineFile *line_table_file(const LineTable *table, size_t index)
{
    return &g_array_index(table->files, LineFile, index);
}

// A linker that folds identical functions into one keeps the lines of each. Ours are those that
// begin soonest after its declaration.
static const Sequence *find_sequence(const LineTable *table, uint64_t address,
                                     uint64_t end_of_code_at_zero, uint32_t function_line)
{
    const Sequence *best = NULL;
    for (unsigned i = table->sequences->len; i > 0; i--) {
        const Sequence *sequence = &g_array_index(table->sequences, Sequence, i - 1);
        if (best && (sequence->start != best->start || function_line == 0))
            break;
        if (sequence->start <= address && address < sequence->end &&
            (sequence->start > 0 || sequence->end == end_of_code_at_zero) &&
            (!best || sequence->first_line - function_line < best->first_line - function_line))
            best = sequence;
    }
    return best;
}

const LineRow *line_table_find(const LineTable *table, uint64_t address,
                               uint64_t end_of_code_at_zero, uint32_t function_line)
{
    const Sequence *sequence = find_sequence(table, address, end_of_code_at_zero, function_line);
    if (!sequence)
        return NULL;
    const LineRow *rows = &g_array_index(table->rows, LineRow, sequence->first_row);
    size_t low = 0;
    size_t high = sequence->row_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (rows[middle].address <= address)
            low = middle;
        else
            high = middle;
    }
    return &rows[low];
}

void line_table_list_addresses(const LineTable *table, GArray *addresses)
{
    for (guint i = 0; i < table->rows->len; i++)
        g_array_append_val(addresses, g_array_index(table->rows, LineRow, i).address);
}
