#include "object/image_private.h"

#include <elf.h>

#include "object/assembly_labels.h"
#include "object/demangle.h"
#include "object/dwarf/dwarf_reader.h"
#include "object/elf/code_partner.h"
#include "object/elf/debug_partner.h"
#include "object/elf/object_layout.h"

#define MAX_UNMARKED_FUNCTION_BYTES (64U << 10)

// Labels in sections that are not executable. Only running it shows one to be code. Most are of
// data and never asked for, so they are read on first use.
typedef struct {
    CodeMap sections;
    SymbolTable labels;
} Unmarked;

struct Image {
    ElfFile *file;
    ElfFile *partner;    // or NULL
    char *stale_partner; // the path of one that was refused, or NULL
    ElfFile *mini;       // the MiniDebugInfo, if there is no other symbol table; or NULL
    GError *mini_error;  // why that could not be read, or NULL
    SymbolMap *map;      // or NULL
    CodeMap code;
    SymbolTable symbols;
    Unmarked *unmarked; // see unmarked_of()
    char *fingerprint;

    GMutex naming_lock; // for the rest; nothing that sampling calls takes it
    DwarfReader *dwarf; // or NULL
    GHashTable *demangled;
    GHashTable *aliases; // a Symbol to a NULL-ended list of demangled names
};

static bool has_dwarf(const ElfFile *file)
{
    return file && (elf_file_find(file, ".debug_info") || elf_file_find(file, ".zdebug_info"));
}

// Empty if the file is stripped.
static GArray *read_full_table(const Image *image)
{
    GArray *candidates = g_array_new(false, false, sizeof(ElfSymbol));
    if (image->partner)
        elf_file_read_symbols(image->partner, SHT_SYMTAB, candidates);
    if (candidates->len == 0)
        elf_file_read_symbols(image->file, SHT_SYMTAB, candidates);
    if (image->mini)
        elf_file_read_symbols(image->mini, SHT_SYMTAB, candidates);
    return candidates;
}

GArray *image_all_symbols(const Image *image)
{
    if (image->map)
        return g_array_copy(image->map->symbols);
    GArray *candidates = read_full_table(image);
    elf_file_read_symbols(image->file, SHT_DYNSYM, candidates);
    return candidates;
}

// Fedora and Android strip a file, and keep the symbols of its functions inside it, compressed.
static void open_mini_debug_info(Image *image)
{
    const ElfSection *section = elf_file_find(image->file, ".gnu_debugdata");
    if (!section || elf_file_find(image->file, ".symtab") ||
        (image->partner && elf_file_find(image->partner, ".symtab")))
        return;
    image->mini = elf_file_open_packed(image->file, section, &image->mini_error);
}

static GArray *read_candidates(const Image *image)
{
    GArray *candidates = read_full_table(image);
    bool stripped = candidates->len == 0;
    elf_file_read_symbols(image->file, SHT_DYNSYM, candidates);
    // An exported label would reach over all the functions whose symbols are gone.
    for (guint i = candidates->len; stripped && i-- > 0;) {
        if (g_array_index(candidates, ElfSymbol, i).size == 0)
            g_array_remove_index_fast(candidates, i);
    }
    return candidates;
}

static bool read_code_and_symbols(Image *image, GError **error)
{
    open_mini_debug_info(image);
    g_autoptr(GArray) candidates = read_candidates(image);
    if (code_partner_needed(image->file))
        code_map_read_extents(&image->code, image->file, candidates);
    else if (!code_map_read(&image->code, image->file, candidates, error))
        return false;
    symbol_table_build(&image->symbols, candidates, &image->code);
    return true;
}

static char *digest_code(const CodeMap *code)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_MD5);
    for (size_t i = 0; i < code->count; i++) {
        const CodeRange *range = &code->ranges[i];
        g_checksum_update(digest, (const uint8_t *)&range->address, sizeof range->address);
        if (range->bytes)
            g_checksum_update(digest, range->bytes, (gssize)range->size);
    }
    return g_strdup(g_checksum_get_string(digest));
}

Image *image_open(const char *path, GError **error)
{
    return image_open_with(path, NULL, error);
}

static Image *image_new(void)
{
    Image *image = g_new0(Image, 1);
    g_mutex_init(&image->naming_lock);
    image->demangled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    image->aliases = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return image;
}

static bool read_elf(Image *image, SymbolTree *tree, GError **error)
{
    if (!image->partner && !has_dwarf(image->file))
        image->partner = debug_partner_open(image->file, tree, &image->stale_partner);
    if (!read_code_and_symbols(image, error))
        return false;
    if (elf_file_changed(image->file) || (image->partner && elf_file_changed(image->partner))) {
        error_set(error, ERROR_FAILED, "%s is still being written; try again when the build ends",
                  image->file->path);
        return false;
    }
    ElfFile *with_dwarf = image->partner ? image->partner : image->file;
    if (has_dwarf(with_dwarf))
        image->dwarf = dwarf_reader_new(with_dwarf, &image->code, &image->symbols);
    const char *build_id = image->file->build_id;
    image->fingerprint = build_id ? g_strdup(build_id) : digest_code(&image->code);
    return true;
}

Image *image_open_with(const char *path, SymbolTree *tree, GError **error)
{
    g_autoptr(Image) image = image_new();
    if (!symbol_map_open(path, &image->map, error))
        return NULL;
    if (image->map) {
        image->file = elf_file_new_empty(path);
        symbol_map_build(image->map, &image->code, &image->symbols);
        image->fingerprint = g_strdup(image->map->fingerprint);
        return g_steal_pointer(&image);
    }

    image->file = elf_file_open(path, error);
    if (!image->file)
        return NULL;
    ElfFile *code = code_partner_needed(image->file) ? code_partner_open(image->file) : NULL;
    if (code) {
        image->partner = image->file;
        image->file = code;
    }
    return read_elf(image, tree, error) ? g_steal_pointer(&image) : NULL;
}

static Image *join_in_order(const Image *with_debug, const Image *with_code)
{
    const ElfFile *debug = with_debug->partner ? with_debug->partner : with_debug->file;
    if (!code_partner_needed(debug) || !code_partner_matches(debug, with_code->file))
        return NULL;
    g_autoptr(Image) image = image_new();
    image->file = elf_file_open(with_code->file->path, NULL);
    image->partner = elf_file_open(debug->path, NULL);
    bool opened = image->file && image->partner && read_elf(image, NULL, NULL);
    return opened ? g_steal_pointer(&image) : NULL;
}

Image *image_join(const Image *one, const Image *other)
{
    // One file may be given twice, at two offsets.
    if (one->partner && other->partner)
        return NULL;
    Image *joined = join_in_order(one, other);
    return joined ? joined : join_in_order(other, one);
}

void image_free(Image *image)
{
    if (!image)
        return;
    g_hash_table_unref(image->demangled);
    g_hash_table_unref(image->aliases);
    dwarf_reader_free(image->dwarf);
    g_mutex_clear(&image->naming_lock);
    g_free(image->fingerprint);
    symbol_table_clear(&image->symbols);
    code_map_clear(&image->code);
    if (image->unmarked) {
        symbol_table_clear(&image->unmarked->labels);
        code_map_clear(&image->unmarked->sections);
        g_free(image->unmarked);
    }
    symbol_map_free(image->map);
    g_clear_error(&image->mini_error);
    elf_file_free(image->mini);
    g_free(image->stale_partner);
    elf_file_free(image->partner);
    elf_file_free(image->file);
    g_free(image);
}

const char *image_path(const Image *image)
{
    return image->file->path;
}

unsigned image_machine(const Image *image)
{
    return image->file->machine;
}

unsigned image_word_bytes(const Image *image)
{
    return image->file->word_bytes;
}

bool image_has_code(const Image *image)
{
    return image->code.ranges[0].bytes != NULL;
}

const SymbolMap *image_symbol_map(const Image *image)
{
    return image->map;
}

bool image_is_object(const Image *image)
{
    return image->file && image->file->type == ET_REL;
}

bool image_has_dwarf(const Image *image)
{
    return image->dwarf != NULL;
}

bool image_is_linux_module(const Image *image)
{
    return image_is_object(image) && object_is_linux_module(image->file);
}

const CodeMap *image_code_map(const Image *image)
{
    return &image->code;
}

const SymbolTable *image_symbols(const Image *image)
{
    return &image->symbols;
}

const char *image_fingerprint(const Image *image)
{
    return image->fingerprint;
}

static const Unmarked *unmarked_of(const Image *image)
{
    Unmarked **slot = (Unmarked **)&image->unmarked;
    if (g_once_init_enter(slot)) {
        Unmarked *unmarked = g_new0(Unmarked, 1);
        g_autoptr(GArray) candidates = read_candidates(image);
        code_map_read_unmarked(&unmarked->sections, image->file, candidates);
        symbol_table_build(&unmarked->labels, candidates, &unmarked->sections);
        g_once_init_leave(slot, unmarked);
    }
    return *slot;
}

const Symbol *image_unmarked_label(const Image *image, uint64_t address)
{
    if (code_map_find(&image->code, address) || !code_map_is_unmarked(image->file, address))
        return NULL;
    const Symbol *label = symbol_table_find(&unmarked_of(image)->labels, address);
    // What is longer is a file that was included, such as a kernel in its loader.
    if (!label || label->function_end - label->function_start > MAX_UNMARKED_FUNCTION_BYTES ||
        label_marks_end(label->name) || label_marks_section(label->name))
        return NULL;
    return label;
}

bool image_is_in_data(const Image *image, uint64_t address)
{
    for (size_t i = 0; i < image->file->section_count; i++) {
        const ElfSection *section = &image->file->sections[i];
        if ((section->flags & SHF_ALLOC) && address - section->address < section->size &&
            ((section->flags & SHF_WRITE) || strstr(section->name, "data")))
            return true;
    }
    return false;
}

const Symbol *image_find_symbol(const Image *image, uint64_t address)
{
    const Symbol *symbol = symbol_table_find(&image->symbols, address);
    return symbol ? symbol : image_unmarked_label(image, address);
}

const CodeRange *image_find_code(const Image *image, uint64_t address)
{
    return code_map_find(image_unmarked_label(image, address) ? &unmarked_of(image)->sections
                                                              : &image->code,
                         address);
}

bool image_function_range(Image *image, uint64_t address, uint64_t *start, uint64_t *end)
{
    const Symbol *symbol = image_find_symbol(image, address);
    if (!symbol)
        return false;
    *start = symbol->function_start;
    *end = symbol->function_end;
    return true;
}

bool image_is_entry_function(Image *image, uint64_t address)
{
    const Symbol *entry = symbol_table_find(&image->symbols, image->file->entry);
    return entry && !image->map && entry->function_start <= address &&
           address < entry->function_end;
}

uint64_t image_base(const Image *image)
{
    uint64_t lowest = image->code.ranges[0].address;
    for (size_t i = 0; i < image->file->section_count; i++) {
        const ElfSection *section = &image->file->sections[i];
        if ((section->flags & SHF_ALLOC) && section->size > 0)
            lowest = MIN(lowest, section->address);
    }
    return PAGE_START(lowest);
}

const uint8_t *image_code(Image *image, uint64_t address, size_t *size)
{
    const CodeRange *range = image_find_code(image, address);
    if (!range || !range->bytes)
        return NULL;
    *size = range->address + range->size - address;
    return range->bytes + (address - range->address);
}

const uint8_t *image_next_code(Image *image, uint64_t *address, size_t *size)
{
    const CodeRange *range = code_map_next(&image->code, *address);
    if (range)
        *address = MAX(*address, range->address);
    return image_code(image, *address, size);
}

const uint8_t *image_section(Image *image, const char *name, uint64_t *address, size_t *size)
{
    ElfFile *files[] = {image->file, image->partner, image->mini};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        const ElfSection *section = files[i] ? elf_file_find(files[i], name) : NULL;
        if (!section)
            continue;
        if (address)
            *address = section->address;
        return elf_file_contents(files[i], section, size);
    }
    return NULL;
}

static const char *demangled_name(Image *image, const char *symbol)
{
    char *name = g_hash_table_lookup(image->demangled, symbol);
    if (!name) {
        name = demangle_symbol(symbol);
        g_hash_table_insert(image->demangled, (void *)symbol, name);
    }
    return name;
}

const char *const *image_symbol_names(Image *image, uint64_t address)
{
    const Symbol *symbol = image_find_symbol(image, address);
    if (!symbol)
        return NULL;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&image->naming_lock);
    const char **names = g_hash_table_lookup(image->aliases, symbol);
    if (names)
        return names;
    bool is_marked = code_map_find(&image->code, address);
    size_t count = 0;
    const SymbolAlias *aliases = symbol_table_aliases(
        is_marked ? &image->symbols : &unmarked_of(image)->labels, symbol->origin, &count);
    names = g_new0(const char *, count + 2);
    names[0] = demangled_name(image, symbol->name);
    for (size_t i = 0; i < count; i++)
        names[i + 1] = demangled_name(image, aliases[i].name);
    g_hash_table_insert(image->aliases, (void *)symbol, (void *)names);
    return names;
}

void image_prepare_names(Image *image, const uint64_t *addresses, size_t count)
{
    g_mutex_lock(&image->naming_lock);
    if (image->dwarf)
        dwarf_reader_prepare(image->dwarf, addresses, count);
    g_mutex_unlock(&image->naming_lock);
}

uint32_t image_name(Image *image, uint64_t address, uint64_t *function_start,
                    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH])
{
    const Symbol *symbol = image_find_symbol(image, address);
    *function_start = symbol ? symbol->origin : 0;
    if (!symbol)
        return 0;

    g_mutex_lock(&image->naming_lock);
    uint32_t depth = image->dwarf ? dwarf_reader_lookup(image->dwarf, address, frames) : 0;
    if (depth == 0)
        frames[depth++] = (SourceFrame){0};
    if (!frames[depth - 1].function)
        frames[depth - 1].function = demangled_name(image, symbol->name);
    g_mutex_unlock(&image->naming_lock);
    return depth;
}

const char *image_function_name(Image *image, uint64_t address)
{
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    uint64_t start = 0;
    uint32_t depth = image_name(image, address, &start, frames);
    return depth ? frames[depth - 1].function : NULL;
}

GArray *image_find_inlined(Image *image, const char *name, bool whole)
{
    GArray *addresses = g_array_new(false, false, sizeof(uint64_t));
    g_mutex_lock(&image->naming_lock);
    if (image->dwarf)
        dwarf_reader_find_inlined(image->dwarf, name, whole, addresses);
    g_mutex_unlock(&image->naming_lock);
    return addresses;
}

static int compare_marks(const void *left, const void *right)
{
    const EncodingMark *a = left;
    const EncodingMark *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

GArray *image_encoding_marks(Image *image)
{
    GArray *marks = g_array_new(false, false, sizeof(EncodingMark));
    if (image_machine(image) != EM_ARM && image_machine(image) != EM_AARCH64)
        return marks;
    g_autoptr(GArray) symbols = read_full_table(image);
    for (guint i = 0; i < symbols->len; i++) {
        const ElfSymbol *symbol = &g_array_index(symbols, ElfSymbol, i);
        if (!symbol_mapping_kind(symbol->name) || !code_map_find(&image->code, symbol->address))
            continue;
        EncodingMark mark = {symbol->address, symbol_mapping_kind(symbol->name)};
        g_array_append_val(marks, mark);
    }
    g_array_sort(marks, compare_marks);
    return marks;
}

static void add_split_warning(Image *image, GPtrArray *warnings)
{
    g_autofree char *missing = image->dwarf ? dwarf_reader_missing_file(image->dwarf) : NULL;
    if (!missing)
        return;
    g_ptr_array_add(
        warnings,
        g_strdup_printf("%s has split DWARF, and %s is missing or from another build, so inlined "
                        "calls are missing and their lines count as the caller's; keep the .dwo "
                        "files (a .dwp package is not read), or build without split DWARF",
                        image_path(image), missing));
}

void image_add_warnings(Image *image, GPtrArray *warnings)
{
    const char *path = image_path(image);
    if (image->stale_partner)
        g_ptr_array_add(warnings, g_strdup_printf("%s is from another build than %s and was not "
                                                  "used; split the debug information off again",
                                                  image->stale_partner, path));
    if (image->mini_error)
        g_ptr_array_add(warnings, g_strdup_printf("the MiniDebugInfo of %s gives no names: %s",
                                                  path, image->mini_error->message));
    else if (image->symbols.count == 0)
        g_ptr_array_add(warnings, g_strdup_printf("%s has no symbols, so its functions have no "
                                                  "names; give the file as it was before `strip`",
                                                  path));
    g_mutex_lock(&image->naming_lock);
    add_split_warning(image, warnings);
    if (image->dwarf && dwarf_reader_lost_file(image->dwarf))
        g_ptr_array_add(warnings, g_strdup_printf("%s was overwritten while in use: function names "
                                                  "are right, but some lines and inlined calls are "
                                                  "missing",
                                                  image->partner ? image->partner->path : path));
    g_mutex_unlock(&image->naming_lock);
}
