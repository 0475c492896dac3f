#include "image/line_table.h"

#include <dwarf.h>

typedef struct {
    uint64_t start;
    uint64_t end;
    unsigned first_row;
    unsigned row_count;
} Sequence;

struct LineTable {
    GArray *rows;
    GArray *sequences; // by start
};

// Reads past the end yield zeros.
typedef struct {
    const uint8_t *next;
    size_t left;
} Cursor;

static Cursor take_bytes(Cursor *cursor, uint64_t size)
{
    Cursor part = {cursor->next, MIN(size, cursor->left)};
    cursor->next += part.left;
    cursor->left -= part.left;
    return part;
}

static uint64_t take_fixed(Cursor *cursor, size_t size)
{
    Cursor part = take_bytes(cursor, size);
    uint64_t value = 0;
    for (size_t i = 0; i < part.left && i < sizeof value; i++)
        value |= (uint64_t)part.next[i] << (8 * i);
    return value;
}

static uint64_t take_leb128(Cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = take_fixed(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        break;
    }
    return value;
}

typedef struct {
    unsigned instruction_bytes;
    int line_base;
    unsigned line_range;
    unsigned opcode_base;
    Cursor operand_counts; // of the standard opcodes, from 1
    Cursor opcodes;
} Program;

static bool read_header(Cursor section, Program *program)
{
    size_t offset_bytes = 4;
    uint64_t length = take_fixed(&section, offset_bytes);
    if (length == UINT32_MAX) {
        offset_bytes = 8;
        length = take_fixed(&section, offset_bytes);
    }
    Cursor unit = take_bytes(&section, length);
    uint64_t version = take_fixed(&unit, 2);
    if (version >= 5)
        take_bytes(&unit, 2); // the sizes of an address and a segment selector
    Cursor header = take_bytes(&unit, take_fixed(&unit, offset_bytes));

    program->instruction_bytes = take_fixed(&header, 1);
    take_bytes(&header, version >= 4 ? 2 : 1); // operations per instruction, default_is_stmt
    program->line_base = (int)(take_fixed(&header, 1) ^ 0x80) - 0x80;
    program->line_range = take_fixed(&header, 1);
    program->opcode_base = take_fixed(&header, 1);
    program->operand_counts = header;
    program->opcodes = unit;
    return version >= 2 && version <= 5 && program->line_range > 0 && program->opcode_base > 0;
}

typedef struct {
    LineTable *table;
    const CodeMap *code;
    LineRow row;
    unsigned first_row; // of the sequence in progress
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
    if (rows->len > machine->first_row &&
        g_array_index(rows, LineRow, rows->len - 1).address == machine->row.address)
        g_array_index(rows, LineRow, rows->len - 1) = machine->row;
    else
        g_array_append_val(rows, machine->row);
}

static void run_extended_opcode(Machine *machine, Cursor *opcodes)
{
    Cursor operands = take_bytes(opcodes, take_leb128(opcodes, false));
    uint64_t opcode = take_fixed(&operands, 1);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(machine);
    else if (opcode == DW_LNE_set_address)
        machine->row.address = take_fixed(&operands, operands.left);
}

static void skip_operands(Program *program, unsigned opcode)
{
    Cursor counts = program->operand_counts;
    take_bytes(&counts, opcode - 1);
    for (uint64_t count = take_fixed(&counts, 1); count > 0; count--)
        take_leb128(&program->opcodes, false);
}

static void run_opcode(Machine *machine, Program *program)
{
    Cursor *opcodes = &program->opcodes;
    LineRow *row = &machine->row;
    uint64_t step = program->instruction_bytes;
    unsigned opcode = take_fixed(opcodes, 1);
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
        row->address += step * take_leb128(opcodes, false);
        break;
    case DW_LNS_advance_line:
        row->line += take_leb128(opcodes, true);
        break;
    case DW_LNS_set_file:
        row->file = take_leb128(opcodes, false);
        break;
    case DW_LNS_const_add_pc:
        row->address += step * ((UINT8_MAX - program->opcode_base) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += take_fixed(opcodes, 2);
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

LineTable *line_table_read(const uint8_t *program, size_t size, const CodeMap *code)
{
    LineTable *table = g_new(LineTable, 1);
    table->rows = g_array_new(false, false, sizeof(LineRow));
    table->sequences = g_array_new(false, false, sizeof(Sequence));

    Program parsed;
    if (!read_header((Cursor){program, size}, &parsed))
        return table;
    Machine machine = {.table = table, .code = code};
    begin_sequence(&machine);
    while (parsed.opcodes.left > 0)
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
    g_free(table);
}

static const Sequence *find_sequence(const LineTable *table, uint64_t address,
                                     uint64_t end_of_code_at_zero)
{
    for (unsigned i = table->sequences->len; i > 0; i--) {
        const Sequence *sequence = &g_array_index(table->sequences, Sequence, i - 1);
        if (sequence->start <= address && address < sequence->end &&
            (sequence->start > 0 || sequence->end == end_of_code_at_zero))
            return sequence;
    }
    return NULL;
}

const LineRow *line_table_find(const LineTable *table, uint64_t address,
                               uint64_t end_of_code_at_zero)
{
    const Sequence *sequence = find_sequence(table, address, end_of_code_at_zero);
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
