#include "image/code_map.h"

#include <elf.h>

#include "image/relocation.h"

static bool holds_code(const ElfFile *file, const ElfSection *section)
{
    if (section->type != SHT_PROGBITS || !(section->flags & SHF_ALLOC) || section->size == 0 ||
        section->size > UINT64_MAX - section->address)
        return false;
    // Boot code often sits in a section that its author never marked executable.
    return (section->flags & SHF_EXECINSTR) ||
           (file->entry != 0 && file->entry - section->address < section->size);
}

static int compare_ranges(const void *left, const void *right)
{
    const CodeRange *a = left;
    const CodeRange *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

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

bool code_map_read(CodeMap *map, ElfFile *file, GError **error)
{
    *map = (CodeMap){.ranges = g_new(CodeRange, file->section_count)};
    for (size_t i = 0; i < file->section_count; i++) {
        const ElfSection *section = &file->sections[i];
        if (!holds_code(file, section))
            continue;
        size_t size = 0;
        const uint8_t *bytes = elf_file_contents(file, section, &size);
        bool is_object = file->type == ET_REL;
        uint8_t *wildcards =
            bytes && is_object ? relocation_wildcards(file, section, bytes, size) : NULL;
        if (!bytes || (is_object && !wildcards))
            return error_set(error, ERROR_FAILED,
                             "%s is cut short or still being written; build or copy it again",
                             file->path);
        map->ranges[map->count++] = (CodeRange){section->address, size, bytes, wildcards};
    }
    if (map->count == 0)
        return error_set(error, ERROR_FAILED,
                         "%s holds no code; if it is a debug file, give the file that it was split "
                         "from, whose debug link leads here",
                         file->path);
    qsort(map->ranges, map->count, sizeof *map->ranges, compare_ranges);
    drop_overlaps(map);
    if (file->type != ET_REL)
        relocation_mark_linked(file, map);
    return true;
}

void code_map_clear(CodeMap *map)
{
    for (size_t i = 0; i < map->count; i++)
        g_free(map->ranges[i].wildcards);
    g_free(map->ranges);
    *map = (CodeMap){0};
}

void code_map_read_extents(CodeMap *map, const ElfFile *file)
{
    *map = (CodeMap){.ranges = g_new(CodeRange, file->section_count)};
    for (size_t i = 0; i < file->section_count; i++) {
        ElfSection section = file->sections[i];
        section.type = SHT_PROGBITS;
        if (holds_code(file, &section))
            map->ranges[map->count++] =
                (CodeRange){.address = section.address, .size = section.size};
    }
    qsort(map->ranges, map->count, sizeof *map->ranges, compare_ranges);
    drop_overlaps(map);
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
