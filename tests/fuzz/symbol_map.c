// The input is a symbol map.
#include "object/map/symbol_map.h"

#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SymbolMap) map = symbol_map_parse(data, size, "map", &error);
    g_assert_true(!map != !error);
    if (!map)
        return 0;
    CodeMap code;
    SymbolTable table;
    symbol_map_build(map, &code, &table);
    for (size_t i = 0; i < table.count; i++)
        g_assert_cmpuint(table.symbols[i].start, <=, table.symbols[i].end);
    symbol_table_clear(&table);
    code_map_clear(&code);
    return 0;
}
