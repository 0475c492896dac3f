#include "object/map/symbol_map.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/sample.h"
#include "object/file_kind.h"
#include "object/map/map_text.h"

#define MAX_FUNCTION_BYTES (256U << 10) // a wider gap between two symbols is a hole in the text
#define SNIFFED_BYTES (1U << 20)        // room for a boot log before the first symbol
#define MAX_MAP_BYTES (1 << 30)

static bool is_one_of(char type, const char *types)
{
    return strchr(types, type) != NULL;
}

static bool is_text(const MapLine *line)
{
    return is_one_of(line->type, "Tti");
}

// Linker scripts mark the bounds of sections with symbols that nm shows just as it does functions.
static bool marks_start(const char *name)
{
    return g_str_has_suffix(name, "text_start") || g_str_has_prefix(name, "__start_") ||
           (name[0] == '_' && g_str_has_suffix(name, "text") && !g_str_has_suffix(name, "context"));
}

static bool marks_end(const char *name)
{
    // What follows _init is the PLT, which has no symbols.
    static const char *const names[] = {"etext", "_etext", "__etext", "_einittext", "_init", NULL};
    return g_strv_contains(names, name) || g_str_has_prefix(name, "__stop_") ||
           (name[0] == '_' && g_str_has_suffix(name, "text_end"));
}

static int compare_lines(const void *left, const void *right)
{
    const MapLine *a = left;
    const MapLine *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    int order = is_text(a) - is_text(b); // so that data does not end the code at its own address
    return order != 0 ? order : strcmp(a->name, b->name);
}

// Drops what has no place in memory: absolute, undefined and debugging symbols.
static void keep_placed_lines(GArray *lines)
{
    MapLine *all = (MapLine *)lines->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < lines->len; i++) {
        if (!is_one_of(all[i].type, "AaUNn?") && all[i].address < UINT64_MAX - PAGE_BYTES &&
            all[i].size < UINT64_MAX - all[i].address)
            all[kept++] = all[i];
    }
    g_array_set_size(lines, kept);
}

// Some CPUs choose a function's encoding by bit 0 of its address, and an nm that does not know the
// CPU leaves that set. A map does not name its CPU, so this goes by how its functions are aligned.
static void clear_address_tags(GArray *lines)
{
    MapLine *all = (MapLine *)lines->data;
    unsigned by_remainder[4] = {0};
    for (unsigned i = 0; i < lines->len; i++)
        by_remainder[all[i].address % 4] += is_text(&all[i]) && all[i].name[0] != '$';
    unsigned odd = by_remainder[1] + by_remainder[3];
    if (odd < 8 || by_remainder[2] * 16 > odd)
        return;
    for (unsigned i = 0; i < lines->len; i++) {
        if (is_one_of(all[i].type, "TtiWw"))
            all[i].address &= ~UINT64_C(1);
    }
}

// A weak symbol may be code or data. Returns whether the run of them from `first` borders on code.
static bool weak_run_is_text(const GArray *lines, unsigned first)
{
    const MapLine *all = (const MapLine *)lines->data;
    unsigned end = first;
    while (end < lines->len && is_one_of(all[end].type, "Ww"))
        end++;
    return (first > 0 && is_text(&all[first - 1])) || (end < lines->len && is_text(&all[end]));
}

static RawSymbol to_symbol(const MapLine *line)
{
    RawSymbol symbol = {.name = line->name,
                        .address = line->address,
                        .size = line->size,
                        .type = STT_FUNC,
                        .binding = g_ascii_isupper(line->type) ? STB_GLOBAL : STB_LOCAL};
    if (is_one_of(line->type, "Ww"))
        symbol.binding = STB_WEAK;
    if (line->size == 0 && marks_end(line->name))
        symbol.type = STT_OBJECT;
    else if (line->size == 0 && marks_start(line->name))
        symbol.type = STT_NOTYPE;
    return symbol;
}

// A symbol without a size reaches to the next. The last of a stretch of code is known to reach no
// further than its own page, and the next page may be anybody's.
static uint64_t find_end(const MapLine *line, const MapLine *next)
{
    if (line->size > 0)
        return line->address + line->size;
    uint64_t page_end = PAGE_START(line->address) + PAGE_BYTES;
    if (!next)
        return page_end;
    bool goes_on = is_one_of(next->type, "TtiWw") && next->in_module == line->in_module &&
                   next->address - line->address <= MAX_FUNCTION_BYTES;
    return goes_on ? next->address : MIN(next->address, page_end);
}

static void add_text(SymbolMap *map, const MapLine *line, uint64_t end)
{
    if (end == line->address)
        return;
    if (!line->in_module) {
        map->object.core_start = MIN(map->object.core_start, line->address);
        map->object.core_end = MAX(map->object.core_end, end);
    }
    CodeRange *last =
        map->text->len ? &g_array_index(map->text, CodeRange, map->text->len - 1) : NULL;
    if (last && line->address <= last->address + last->size) {
        last->size = MAX(last->size, end - last->address);
        return;
    }
    CodeRange range = {.address = line->address, .size = end - line->address};
    g_array_append_val(map->text, range);
}

static void add_symbols(SymbolMap *map, const GArray *lines)
{
    const MapLine *all = (const MapLine *)lines->data;
    bool weak_is_text = false;
    for (unsigned i = 0, next = 0; i < lines->len; i++) {
        bool weak = is_one_of(all[i].type, "Ww");
        if (weak && (i == 0 || !is_one_of(all[i - 1].type, "Ww")))
            weak_is_text = weak_run_is_text(lines, i);
        if (weak ? !weak_is_text : !is_text(&all[i]))
            continue;
        while (next < lines->len && all[next].address <= all[i].address)
            next++;
        RawSymbol symbol = to_symbol(&all[i]);
        g_array_append_val(map->symbols, symbol);
        if (symbol.type != STT_OBJECT)
            add_text(map, &all[i], find_end(&all[i], next < lines->len ? &all[next] : NULL));
    }
}

static char *digest_symbols(const GArray *symbols)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_MD5);
    for (unsigned i = 0; i < symbols->len; i++) {
        const RawSymbol *symbol = &g_array_index(symbols, RawSymbol, i);
        g_checksum_update(digest, (const uint8_t *)&symbol->address, sizeof symbol->address);
        g_checksum_update(digest, (const uint8_t *)symbol->name, -1);
    }
    return g_strdup(g_checksum_get_string(digest));
}

static bool check_lines(const GArray *lines, const char *path, GError **error)
{
    if (lines->len == 0)
        return error_set(error, ERROR_UNAVAILABLE, "%s has no lines like \"ADDRESS T NAME\"", path);
    for (unsigned i = 0; i < lines->len; i++) {
        const MapLine *line = &g_array_index(lines, MapLine, i);
        if (line->address != 0)
            return true;
    }
    return error_set(error, ERROR_FAILED,
                     "every address in %s is zero, as Linux shows them to those who may not see "
                     "them; read /proc/kallsyms as root, after `sysctl kernel.kptr_restrict=1`",
                     path);
}

SymbolMap *symbol_map_parse(const uint8_t *bytes, size_t size, const char *path, GError **error)
{
    g_autoptr(SymbolMap) map = g_new(SymbolMap, 1);
    *map = (SymbolMap){.symbols = g_array_new(false, false, sizeof(RawSymbol)),
                       .text = g_array_new(false, false, sizeof(CodeRange)),
                       .path = g_strdup(path),
                       .object = {&map_format, .entry = OBJECT_NO_ENTRY, .core_start = UINT64_MAX},
                       .names = g_string_chunk_new(1U << 16)};
    g_autoptr(GArray) lines = map_text_parse(bytes, size, map->names);
    if (!check_lines(lines, path, error))
        return NULL;
    keep_placed_lines(lines);
    clear_address_tags(lines);
    g_array_sort(lines, compare_lines);
    add_symbols(map, lines);
    if (map->text->len == 0) {
        error_set(error, ERROR_FAILED,
                  "%s lists no functions (type T or t); give the whole map. Debian's is in the "
                  "kernel's -dbg package, and the one in /boot only says so",
                  path);
        return NULL;
    }
    ObjectFile *object = &map->object;
    object->path = map->path;
    object->build_id = map->fingerprint = digest_symbols(map->symbols);
    object->lowest_address = g_array_index(map->text, CodeRange, 0).address;
    code_map_build(&object->code, g_array_copy(map->text));
    g_autoptr(GArray) candidates = g_array_copy(map->symbols);
    symbol_table_build(&object->symbols, candidates, &object->code);
    return g_steal_pointer(&map);
}

// Looks at the start only, so that a disk image given by mistake is not read whole.
static bool looks_like_map(const char *path)
{
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    g_autofree uint8_t *head = g_malloc(SNIFFED_BYTES);
    size_t size = fread(head, 1, SELFMAG, file);
    bool is_elf = size == SELFMAG && memcmp(head, ELFMAG, SELFMAG) == 0;
    if (size == SELFMAG && !is_elf)
        size += fread(head + size, 1, SNIFFED_BYTES - size, file);
    bool is_linkers = file_kind_is_linker_map(fileno(file));
    (void)fclose(file);
    if (is_linkers)
        return false;
    g_autoptr(GStringChunk) names = g_string_chunk_new(PAGE_BYTES);
    g_autoptr(GArray) lines = map_text_parse(head, size, names);
    return lines->len > 0;
}

static bool open_object(const char *path, const DebugSearch *search, ObjectFile **object,
                        GError **error)
{
    g_autofree char *bytes = NULL;
    gsize size = 0;
    if (!looks_like_map(path))
        return true;
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > MAX_MAP_BYTES)
        return error_set(error, ERROR_FAILED,
                         "%s starts as a symbol map, but is over 1 GiB; give only its lines of "
                         "symbols",
                         path);
    g_autoptr(GError) cause = NULL;
    if (!g_file_get_contents(path, &bytes, &size, &cause))
        return error_set(error, ERROR_FAILED, "cannot read the symbol map: %s", cause->message);
    *object = (ObjectFile *)symbol_map_parse((const uint8_t *)bytes, size, path, error);
    return *object != NULL;
}

void symbol_map_free(SymbolMap *map)
{
    symbol_table_clear(&map->object.symbols);
    code_map_clear(&map->object.code);
    g_free(map->path);
    g_array_unref(map->symbols);
    g_array_unref(map->text);
    g_string_chunk_free(map->names);
    g_free(map->fingerprint);
    g_free(map);
}

static void free_object(ObjectFile *object)
{
    symbol_map_free((SymbolMap *)object);
}

static GArray *all_symbols(const ObjectFile *object)
{
    return g_array_copy(((const SymbolMap *)object)->symbols);
}

const ObjectFormat map_format = {.open = open_object, .free = free_object, .symbols = all_symbols};
