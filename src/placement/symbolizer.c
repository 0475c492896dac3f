#include "placement/symbolizer.h"

#include <inttypes.h>

#include "arch/isa_tools.h"
#include "object/demangle.h"
#include "object/image.h"
#include "object/image_spec.h"

typedef struct {
    Image *image;
    uint64_t offset;
    bool fetched; // its debug file has been asked for
} SymbolizerEntry;

struct Symbolizer {
    GArray *entries;
};

static void entry_clear(void *entry)
{
    image_free(((SymbolizerEntry *)entry)->image);
}

static const SymbolizerEntry *entry_at(const Symbolizer *symbolizer, uint32_t index)
{
    return &g_array_index(symbolizer->entries, SymbolizerEntry, index);
}

Symbolizer *symbolizer_new(void)
{
    Symbolizer *symbolizer = g_new(Symbolizer, 1);
    symbolizer->entries = g_array_new(false, false, sizeof(SymbolizerEntry));
    g_array_set_clear_func(symbolizer->entries, entry_clear);
    return symbolizer;
}

void symbolizer_free(Symbolizer *symbolizer)
{
    g_array_unref(symbolizer->entries);
    g_free(symbolizer);
}

static bool is_same_build(const Image *image, const ImageInfo *recorded)
{
    return g_strcmp0(image_fingerprint(image), recorded->fingerprint) == 0;
}

// A debug-only file and the code that it was split from make one entry.
static bool join_entry(Symbolizer *symbolizer, const Image *image, const ImageSpec *spec)
{
    for (uint32_t i = 0; i < symbolizer->entries->len; i++) {
        SymbolizerEntry *entry = &g_array_index(symbolizer->entries, SymbolizerEntry, i);
        Image *joined = image_join(entry->image, image);
        if (!joined)
            continue;
        image_free(entry->image);
        *entry = (SymbolizerEntry){joined, spec->has_offset ? spec->offset : entry->offset};
        return true;
    }
    return false;
}

bool symbolizer_add_file(Symbolizer *symbolizer, const char *spec, const ImageInfo *recorded,
                         uint32_t recorded_count, GError **error)
{
    ImageSpec parsed;
    if (!image_spec_parse(spec, &parsed, error))
        return false;
    g_autofree char *path = parsed.path;
    g_autoptr(Image) image = image_open(path, error);
    if (!image)
        return false;
    for (uint32_t i = 0; i < recorded_count && !parsed.has_offset; i++) {
        parsed.has_offset = recorded[i].placed && is_same_build(image, &recorded[i]);
        parsed.offset = recorded[i].offset;
    }
    if (recorded_count > 0 && !parsed.has_offset)
        return error_set(error, ERROR_FAILED,
                         "this build of %s was not seen running in the recording; give the build "
                         "that ran, or state its offset as %s@OFFSET",
                         path, path);
    if (join_entry(symbolizer, image, &parsed))
        return true;
    SymbolizerEntry entry = {g_steal_pointer(&image), parsed.offset};
    g_array_append_val(symbolizer->entries, entry);
    return true;
}

bool symbolizer_add_recorded(Symbolizer *symbolizer, const ImageInfo *recorded, GError **error)
{
    for (uint32_t i = 0; i < symbolizer->entries->len; i++) {
        if (is_same_build(entry_at(symbolizer, i)->image, recorded))
            return true;
    }
    g_autoptr(Image) image = image_open(recorded->absolute_path, error);
    if (!image)
        return false;
    if (!is_same_build(image, recorded))
        return error_set(error, ERROR_FAILED,
                         "%s has been rebuilt since the recording; give the build that ran with -k",
                         recorded->path);
    SymbolizerEntry entry = {g_steal_pointer(&image), recorded->offset};
    g_array_append_val(symbolizer->entries, entry);
    return true;
}

uint32_t symbolizer_count(const Symbolizer *symbolizer)
{
    return symbolizer->entries->len;
}

// A pasted stack holds pointers to data too, and those are not to be named as functions.
static bool may_be_code(const Image *image, uint64_t address)
{
    return code_map_find(image_code_map(image), address) ||
           (!image_is_in_data(image, address) && image_unmarked_label(image, address));
}

Spot symbolizer_locate(const Symbolizer *symbolizer, const Image *only, uint64_t address,
                       bool is_return)
{
    Spot spot = {0};
    for (uint32_t i = 0; i < symbolizer->entries->len && !spot.rival; i++) {
        const SymbolizerEntry *entry = entry_at(symbolizer, i);
        const ElfMachine *machine = elf_machine_find(image_machine(entry->image));
        uint64_t tags = machine ? address & machine->address_tags : 0;
        uint64_t file_address = address - tags - is_return - entry->offset;
        if ((only && only != entry->image) || !may_be_code(entry->image, file_address))
            continue;
        if (spot.image)
            spot.rival = entry->image;
        else
            spot = (Spot){entry->image, file_address, NULL};
    }
    return spot;
}

// Linux counts the padding up to the next symbol as part of a function.
static bool has_size(const SymbolTable *table, const Symbol *symbol, uint64_t size)
{
    size_t next = symbol_table_next(table, symbol->function_end);
    return symbol->function_end - symbol->function_start == size ||
           (next < table->count && table->symbols[next].start - symbol->function_start == size);
}

// Whether a C++ or Rust function is spelled `name`, with or without its parameters.
static bool demangles_to(const char *symbol, const char *name, const char *last_word)
{
    if (symbol[0] != '_' || !strstr(symbol, last_word))
        return false;
    g_autofree char *full = demangle_symbol(symbol);
    return g_str_has_prefix(full, name) && (!full[strlen(name)] || full[strlen(name)] == '(');
}

// The function's own name, without scopes and arguments, which any mangling of it contains.
static char *last_word_of(const char *name)
{
    g_autofree char *plain = g_strndup(name, strcspn(name, "(<"));
    const char *colon = strrchr(plain, ':');
    return g_strdup(colon ? colon + 1 + (colon[1] == '~') : plain);
}

static bool bears_name(const SymbolTable *table, const Symbol *symbol, const char *name,
                       const char *last_word)
{
    size_t count = 0;
    const SymbolAlias *aliases = symbol_table_aliases(table, symbol->start, &count);
    for (size_t i = 0; i <= count; i++) {
        const char *spelling = i < count ? aliases[i].name : symbol->name;
        if (g_str_equal(spelling, name) || demangles_to(spelling, name, last_word))
            return true;
    }
    return false;
}

// A clone such as f.cold bears its original's name in the table, so only its size tells it apart.
static bool fits(const SymbolTable *table, const Symbol *symbol, const char *name,
                 const char *last_word, uint64_t size)
{
    if (symbol->start != symbol->function_start)
        return false;
    bool is_clone = symbol->origin != symbol->function_start;
    bool is_named = !is_clone && bears_name(table, symbol, name, last_word);
    if (size == 0)
        return is_named;
    bool may_be_clone = g_str_has_prefix(name, symbol->name) && name[strlen(symbol->name)] == '.';
    return (is_named || may_be_clone) && has_size(table, symbol, size);
}

const Image *symbolizer_find_function(const Symbolizer *symbolizer, const char *name, uint64_t size,
                                      uint64_t *address)
{
    const Image *image = NULL;
    unsigned found = 0;
    g_autofree char *last_word = last_word_of(name);
    for (uint32_t i = 0; i < symbolizer->entries->len; i++) {
        const SymbolizerEntry *entry = entry_at(symbolizer, i);
        const SymbolTable *table = image_symbols(entry->image);
        for (size_t j = 0; j < table->count; j++) {
            if (!fits(table, &table->symbols[j], name, last_word, size))
                continue;
            *address = table->symbols[j].start + entry->offset;
            image = entry->image;
            found++;
        }
    }
    return found == 1 ? image : NULL;
}

// Kernel, Kernel.debug and Kernel_shared_object all go by "Kernel".
static bool is_called(const Image *image, const char *name)
{
    g_autofree char *base = g_path_get_basename(image_path(image));
    return g_ascii_strncasecmp(base, name, strlen(name)) == 0 &&
           !g_ascii_isalnum(base[strlen(name)]);
}

const Image *symbolizer_find_in_file(const Symbolizer *symbolizer, const char *name,
                                     uint64_t offset, uint64_t *address)
{
    const SymbolizerEntry *entry =
        g_ascii_strcasecmp(name, "kernel") ? NULL : entry_at(symbolizer, 0);
    for (uint32_t i = symbolizer->entries->len; i-- > 0;) {
        if (is_called(entry_at(symbolizer, i)->image, name))
            entry = entry_at(symbolizer, i);
    }
    if (!entry)
        return NULL;
    // Some print the address less the load offset, and others less the file's first byte.
    const CodeMap *code = image_code_map(entry->image);
    uint64_t from_base = image_base(entry->image) + offset;
    bool is_from_base = !code_map_find(code, offset) && code_map_find(code, from_base);
    *address = entry->offset + (is_from_base ? from_base : offset);
    return entry->image;
}

void symbolizer_prepare(const Symbolizer *symbolizer, const Spot *spots, size_t count)
{
    g_autofree uint64_t *addresses = g_new(uint64_t, count);
    for (uint32_t i = 0; i < symbolizer->entries->len; i++) {
        SymbolizerEntry *entry = &g_array_index(symbolizer->entries, SymbolizerEntry, i);
        Image *image = entry->image;
        size_t taken = 0;
        for (size_t j = 0; j < count; j++) {
            if (spots[j].image == image)
                addresses[taken++] = spots[j].file_address;
        }
        if (taken > 0 && !entry->fetched) {
            entry->fetched = true;
            image_fetch_debug_file(image, NULL);
        }
        image_prepare_names(image_with_names(image), addresses, taken);
    }
}

uint32_t symbolizer_name(const Spot *spot, SourceFrame frames[IMAGE_MAX_INLINE_DEPTH])
{
    uint64_t function_start = 0;
    return spot->image ? image_name(image_with_names(spot->image), spot->file_address,
                                    &function_start, frames)
                       : 0;
}

char *symbolizer_offset_hint(const Symbolizer *symbolizer)
{
    const SymbolizerEntry *entry = entry_at(symbolizer, 0);
    const CodeMap *code = image_code_map(entry->image);
    const CodeRange *last = &code->ranges[code->count - 1];
    const char *path = image_path(entry->image);
    return g_strdup_printf("the code of %s lies from 0x%" PRIx64 " to 0x%" PRIx64 ". If it was "
                           "loaded elsewhere, as with KASLR, give `-k %s@OFFSET` (Linux prints "
                           "it as \"Kernel Offset\"), or `-i` with a recording of the same boot",
                           path, code->ranges[0].address + entry->offset,
                           last->address + last->size + entry->offset, path);
}

void symbolizer_add_warnings(const Symbolizer *symbolizer, GPtrArray *warnings)
{
    for (uint32_t i = 0; i < symbolizer->entries->len; i++) {
        image_add_fetch_warnings(entry_at(symbolizer, i)->image, warnings);
        image_add_warnings(entry_at(symbolizer, i)->image, warnings);
    }
}
