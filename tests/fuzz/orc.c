// The input is the header's size in a byte, the header, the addresses, then the entries.
#include "arch/x86/orc.h"

#include "target.h"

#define ADDRESS_BYTES 4
#define ENTRY_BYTES 6
#define TABLE_AT UINT64_C(0xffffffff82000000)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Cursor in = cursor_over(data, size);
    OrcSections sections = {.addresses_at = TABLE_AT};
    sections.header = cursor_take(&in, cursor_u8(&in));
    size_t count = cursor_left(&in) / (ADDRESS_BYTES + ENTRY_BYTES);
    sections.addresses = cursor_take(&in, count * ADDRESS_BYTES);
    sections.entries = in;
    g_autoptr(GError) error = NULL;
    OrcTable *table = orc_table_new(&sections, &error);
    g_assert_true(!table != !error);
    for (size_t i = 0; table && i < count; i++) {
        uint64_t address = TABLE_AT + i * ADDRESS_BYTES +
                           (uint64_t)cursor_signed(&sections.addresses, ADDRESS_BYTES);
        orc_table_rule(table, address, true);
        orc_table_rule(table, address - 1, false);
    }
    orc_table_free(table);
    return 0;
}
