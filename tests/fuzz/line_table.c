// The input is .debug_line. It stands for the sections of strings too.
#include "object/dwarf/line_table.h"

#include "target.h"

#define CODE_BYTES 0x2000
#define STEP 0x111

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Cursor section = cursor_over(data, size);
    LineSections sections = {.lines = section, .line_strings = section, .strings = section};
    CodeMap code = {.ranges = &(CodeRange){.size = CODE_BYTES}, .count = 1};
    LineTable *table = line_table_read(&sections, 0, &code);
    for (uint64_t address = 0; address < CODE_BYTES; address += STEP) {
        const LineRow *row = line_table_find(table, address, CODE_BYTES, address % 3);
        g_assert_true(!row || row->address <= address);
    }
    for (size_t i = 0; i < line_table_file_count(table); i++) {
        const LineFile *file = line_table_file(table, i);
        g_assert_true(!file->name || strlen(file->name) < size);
        g_assert_true(!file->folder || strlen(file->folder) < size);
    }
    line_table_free(table);
    return 0;
}
