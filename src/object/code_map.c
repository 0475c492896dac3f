#include "object/code_map.h"

#include "base/compare.h"

// Of overlays, which share their addresses, only the first can be told by address.
static void drop_overlaps(CodeMap *map)
{
    size_t kept = 0;
    uint64_t end = 0;
    for (size_t i = 0; i < map->count; i++) {
        CodeRange range = map->ranges[i];
        if (range.address < end) {
            g_free(range.wildcards);
            continue;
        }
        end = range.address + range.size;
        map->total_bytes += range.size;
        map->ranges[kept++] = range;
    }
    map->count = kept;
}

void code_map_build(CodeMap *map, GArray *ranges)
{
    g_array_sort(ranges, compare_leading_u64);
    *map = (CodeMap){.count = ranges->len};
    map->ranges = (CodeRange *)g_array_free(ranges, false);
    drop_overlaps(map);
}

void code_map_clear(CodeMap *map)
{
    for (size_t i = 0; i < map->count; i++)
        g_free(map->ranges[i].wildcards);
    g_free(map->ranges);
    *map = (CodeMap){0};
}

const CodeRange *code_map_next(const CodeMap *map, uint64_t address)
{
    size_t low = 0;
    size_t high = map->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (map->ranges[middle].address + map->ranges[middle].size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < map->count ? &map->ranges[low] : NULL;
}

const CodeRange *code_map_find(const CodeMap *map, uint64_t address)
{
    const CodeRange *range = code_map_next(map, address);
    return range && range->address <= address ? range : NULL;
}
