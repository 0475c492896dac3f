// The input is a byte of flags, a byte for the encoding, then the section.
#include "unwind/tables/cfi.h"

#include "object/cfi_entry.h"
#include "target.h"

enum {
    FLAG_EH_FRAME = 1,
    FLAG_64_BITS = 2,
    OPTION_BYTES = 2,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < OPTION_BYTES)
        return 0;
    CfiSection section = {.bytes = data + OPTION_BYTES,
                          .size = size - OPTION_BYTES,
                          .address = 0x2000,
                          .is_eh_frame = data[0] & FLAG_EH_FRAME,
                          .word_bytes = data[0] & FLAG_64_BITS ? 8 : 4};
    Isa isa = data[1] % ISA_COUNT;
    CfiTable *table = cfi_table_new(&section);
    Cursor records = cursor_over(section.bytes, section.size);
    while (table && cursor_left(&records) > 0) {
        CfiEntry entry;
        if (!cfi_entry_read(&section, &records, &entry))
            continue;
        cfi_table_rule(table, isa, entry.start);
        cfi_table_rule(table, isa, entry.end - 1);
        cfi_table_rule(table, isa, entry.end);
    }
    cfi_table_free(table);
    return 0;
}
