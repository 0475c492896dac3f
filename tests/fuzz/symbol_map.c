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
    SymbolTable table = map->object.symbols;
    for (size_t i = 0; i < table.count; i++)
        g_assert_cmpuint(table.symbols[i].start, <=, table.symbols[i].end);
    return 0;
}
