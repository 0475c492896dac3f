#include "qemu/mtree.h"

// "  0000000000100000-0000000007ffffff (prio 0, ram): pc.ram @0000000000100000". Not "ramd",
// which is a real device's memory.
#define RANGE_PATTERN \
    "^ +([0-9a-f]{1,16})-([0-9a-f]{1,16}) \\(prio -?\\d+, (?:nv-)?(?:ram|rom|romd)\\): ([^\r\n]*)"

GArray *mtree_parse(const char *text)
{
    GArray *ranges = g_array_new(false, true, sizeof(MtreeRange));
    const char *start = strstr(text, " AS \"memory\",");
    if (!start)
        return ranges;
    const char *end = strstr(start, "\nFlatView #");
    g_autofree char *view = end ? g_strndup(start, (gsize)(end - start)) : g_strdup(start);

    g_autoptr(GRegex) pattern =
        g_regex_new(RANGE_PATTERN, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(pattern, view, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) fields = g_match_info_fetch_all(match);
        MtreeRange range = {.start = g_ascii_strtoull(fields[1], NULL, 16)};
        uint64_t last = g_ascii_strtoull(fields[2], NULL, 16);
        range.size = last - range.start + 1;
        g_strlcpy(range.label, fields[3], sizeof range.label);
        if (last >= range.start && range.size > 0)
            g_array_append_val(ranges, range);
    }
    return ranges;
}

static bool label_names(const MtreeRange *range, const char *name)
{
    size_t length = MIN(strlen(name), sizeof range->label - 1);
    return strncmp(range->label, name, length) == 0 &&
           (range->label[length] == '\0' || range->label[length] == ' ');
}

// A backend's region is named by its id, or on old machine types by its whole path.
static bool is_machine_ram(const char *name, const char *machine_ram)
{
    const char *slash = strrchr(machine_ram, '/');
    return slash && (g_str_equal(name, machine_ram) || g_str_equal(name, slash + 1));
}

static void add_region(RamMap *map, RamRegion region)
{
    RamRegion *last = map->count > 0 ? &map->regions[map->count - 1] : NULL;
    if (last && last->start + last->size == region.start && last->permanent == region.permanent &&
        last->host && last->host + last->size == region.host) {
        last->size += region.size;
        return;
    }
    if (map->count == RAM_MAP_MAX_REGIONS) {
        uint32_t smallest = 0;
        for (uint32_t i = 1; i < map->count; i++) {
            if (map->regions[i].size < map->regions[smallest].size)
                smallest = i;
        }
        if (map->regions[smallest].size >= region.size)
            return;
        map->count--;
        memmove(&map->regions[smallest], &map->regions[smallest + 1],
                (map->count - smallest) * sizeof region);
    }
    map->regions[map->count++] = region;
}

bool mtree_add_range(RamMap *map, const MtreeRange *range, const char *gpa2hva,
                     const char *machine_ram)
{
    // A device behind a read-only alias is listed as ROM.
    if (strstr(gpa2hva, "is not RAM"))
        return true;
    if (strstr(gpa2hva, "No memory is mapped"))
        return false;

    // "Host virtual address for 0x0 (pc.ram) is 0x7f03a3e00000"
    RamRegion region = {.start = range->start, .size = range->size};
    const char *name_start = strchr(gpa2hva, '(');
    const char *name_end = name_start ? g_strrstr(name_start, ") is 0x") : NULL;
    if (name_end) {
        g_autofree char *name = g_strndup(name_start + 1, (gsize)(name_end - name_start - 1));
        if (!label_names(range, name))
            return false;
        region.host = g_ascii_strtoull(name_end + strlen(") is "), NULL, 16);
        region.permanent = is_machine_ram(name, machine_ram);
    }
    add_region(map, region);
    return true;
}
