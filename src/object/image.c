#include "object/image.h"

#include "arch/isa_tools.h"
#include "base/compare.h"
#include "object/assembly_labels.h"
#include "object/debuginfod.h"
#include "object/demangle.h"
#include "object/function_bounds.h"
#include "object/synthetic_name.h"

extern const ObjectFormat map_format;
extern const ObjectFormat pe_format;
extern const ObjectFormat elf_format;

// Tried in order. The last passes no file on: it explains why it refuses those that are left.
static const ObjectFormat *const formats[] = {&pe_format, &map_format, &elf_format};

#define MAX_UNMARKED_FUNCTION_BYTES (64U << 10)

// Labels in sections that are not executable. Only running it shows one to be code. Most are of
// data and never asked for, so they are read on first use.
typedef struct {
    CodeMap sections;
    SymbolTable labels;
} Unmarked;

struct Image {
    ObjectFile *file;
    Unmarked *unmarked;  // see unmarked_of()
    SymbolTable *listed; // see image_find_function()
    SymbolTable *decoded;
    _Atomic(Image *) fetched; // see image_with_names()
    atomic_bool fetched_wrong_file;
    char *fingerprint;

    // For the rest, and the file's debug information. Nothing that sampling calls takes it.
    GMutex naming_lock;
    GHashTable *demangled; // by a symbol's name, or by a Symbol that has none
    GHashTable *aliases;   // a Symbol to a NULL-ended list of demangled names
};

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

static Image *image_new(ObjectFile *file)
{
    if (!file)
        return NULL;
    Image *image = g_new0(Image, 1);
    image->file = file;
    image->fingerprint = file->build_id ? g_strdup(file->build_id) : digest_code(&file->code);
    g_mutex_init(&image->naming_lock);
    image->demangled = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    image->aliases = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return image;
}

Image *image_open_with(const char *path, const DebugSearch *search, GError **error)
{
    ObjectFile *file = NULL;
    for (size_t i = 0; !file && i < G_N_ELEMENTS(formats); i++) {
        if (!formats[i]->open(path, search, &file, error))
            return NULL;
    }
    return image_new(file);
}

bool image_file_is_linked(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (formats[i]->is_linked && formats[i]->is_linked(path))
            return true;
    }
    return false;
}

ObjectOutline *image_outline_open(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        ObjectOutline outline = {.format = formats[i]};
        if (formats[i]->open_outline && formats[i]->open_outline(path, &outline))
            return g_memdup2(&outline, sizeof outline);
    }
    return NULL;
}

void image_outline_free(ObjectOutline *outline)
{
    outline->format->close_outline(outline);
    g_free(outline);
}

Image *image_join(const Image *one, const Image *other)
{
    const ObjectFormat *format = one->file->format;
    if (!format->join || other->file->format != format)
        return NULL;
    ObjectFile *joined = format->join(one->file, other->file);
    return image_new(joined ? joined : format->join(other->file, one->file));
}

static void add_fetched_path(void *path, const char *build_id, const char *name, GPtrArray *paths)
{
    g_ptr_array_add(paths, g_strdup(path));
}

bool image_fetch_debug_file(Image *image, const atomic_bool *cancelled)
{
    const ObjectFile *file = image->file;
    g_autofree char *path =
        file->is_stripped && file->build_id ? debuginfod_fetch(file->build_id, cancelled) : NULL;
    if (!path)
        return false;
    g_autoptr(Image) joined =
        image_open_with(file->path, &(DebugSearch){add_fetched_path, path}, NULL);
    // If the file has since been deleted or rebuilt, the debug file alone has the names too.
    if (!joined || !g_str_equal(joined->fingerprint, image->fingerprint)) {
        image_free(joined);
        joined = image_open(path, NULL);
    }
    bool fits = joined && !joined->file->is_stripped &&
                g_str_equal(joined->fingerprint, image->fingerprint);
    image->fetched_wrong_file = !fits;
    if (fits)
        image->fetched = g_steal_pointer(&joined);
    return fits;
}

Image *image_with_names(Image *image)
{
    Image *fetched = image ? image->fetched : NULL;
    return fetched ? fetched : image;
}

static void free_table(SymbolTable *table)
{
    if (table)
        symbol_table_clear(table);
    g_free(table);
}

static void free_alone(Image *image)
{
    if (!image)
        return;
    free_table(image->listed);
    free_table(image->decoded);
    g_hash_table_unref(image->demangled);
    g_hash_table_unref(image->aliases);
    g_mutex_clear(&image->naming_lock);
    g_free(image->fingerprint);
    if (image->unmarked) {
        symbol_table_clear(&image->unmarked->labels);
        code_map_clear(&image->unmarked->sections);
        g_free(image->unmarked);
    }
    image->file->format->free(image->file);
    g_free(image);
}

void image_free(Image *image)
{
    if (image)
        free_alone(image->fetched);
    free_alone(image);
}

const char *image_path(const Image *image)
{
    return image->file->path;
}

unsigned image_machine(const Image *image)
{
    return image->file->code.machine;
}

unsigned image_word_bytes(const Image *image)
{
    return image->file->code.word_bytes;
}

bool image_has_code(const Image *image)
{
    return image->file->code.ranges[0].bytes != NULL;
}

bool image_has_sections(const Image *image)
{
    return image->file->format->section != NULL;
}

bool image_is_object(const Image *image)
{
    return image->file->is_relocatable;
}

bool image_has_dwarf(const Image *image)
{
    return image->file->has_debug_info;
}

bool image_is_linux_module(const Image *image)
{
    return image->file->is_linux_module;
}

void image_core_range(const Image *image, uint64_t *start, uint64_t *end)
{
    const ObjectFile *file = image->file;
    const CodeRange *last = &file->code.ranges[file->code.count - 1];
    bool has_core = file->core_start < file->core_end;
    *start = has_core ? file->core_start : file->code.ranges[0].address;
    *end = has_core ? file->core_end : last->address + last->size;
}

GArray *image_all_symbols(const Image *image)
{
    return image->file->format->symbols(image->file);
}

ObjectFile *image_file(const Image *image)
{
    return image->file;
}

const CodeMap *image_code_map(const Image *image)
{
    return &image->file->code;
}

const SymbolTable *image_symbols(const Image *image)
{
    return &image->file->symbols;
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
        image->file->format->read_unmarked(image->file, &unmarked->sections, &unmarked->labels);
        g_once_init_leave(slot, unmarked);
    }
    return *slot;
}

const Symbol *image_unmarked_label(const Image *image, uint64_t address)
{
    const ObjectFormat *format = image->file->format;
    if (code_map_find(&image->file->code, address) || !format->is_unmarked ||
        !format->is_unmarked(image->file, address))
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
    const ObjectFormat *format = image->file->format;
    return format->is_in_data && format->is_in_data(image->file, address);
}

const Symbol *image_find_symbol(const Image *image, uint64_t address)
{
    const Symbol *symbol = symbol_table_find(&image->file->symbols, address);
    return symbol ? symbol : image_unmarked_label(image, address);
}

const Symbol *image_find_function(Image *image, uint64_t address)
{
    const Symbol *symbol = image_find_symbol(image, address);
    if (symbol || !code_map_find(&image->file->code, address))
        return symbol;
    if (g_once_init_enter(&image->listed)) {
        SymbolTable *listed = g_new(SymbolTable, 1);
        function_bounds_from_tables(image->file, listed);
        g_once_init_leave(&image->listed, listed);
    }
    symbol = symbol_table_find(image->listed, address);
    if (symbol)
        return symbol;
    if (g_once_init_enter(&image->decoded)) {
        SymbolTable *decoded = g_new(SymbolTable, 1);
        function_bounds_from_code(image->file, image->listed, decoded);
        g_once_init_leave(&image->decoded, decoded);
    }
    return symbol_table_find(image->decoded, address);
}

const CodeRange *image_find_code(const Image *image, uint64_t address)
{
    return code_map_find(image_unmarked_label(image, address) ? &unmarked_of(image)->sections
                                                              : &image->file->code,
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
    const Symbol *entry = symbol_table_find(&image->file->symbols, image->file->entry);
    return entry && entry->function_start <= address && address < entry->function_end;
}

uint64_t image_base(const Image *image)
{
    return PAGE_START(image->file->lowest_address);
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
    const CodeRange *range = code_map_next(&image->file->code, *address);
    if (!range)
        return NULL;
    *address = MAX(*address, range->address);
    return image_code(image, *address, size);
}

const uint8_t *image_section(Image *image, const char *name, uint64_t *address, size_t *size)
{
    const ObjectFormat *format = image->file->format;
    return format->section ? format->section(image->file, name, address, size) : NULL;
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

static const char *name_of(Image *image, const Symbol *symbol)
{
    if (symbol->name)
        return demangled_name(image, symbol->name);
    char *name = g_hash_table_lookup(image->demangled, symbol);
    if (!name) {
        name = synthetic_name(image->file->path, symbol->origin);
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
    bool is_marked = code_map_find(&image->file->code, address);
    size_t count = 0;
    const SymbolAlias *aliases = symbol_table_aliases(
        is_marked ? &image->file->symbols : &unmarked_of(image)->labels, symbol->origin, &count);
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
    if (image->file->has_debug_info)
        image->file->format->prepare_frames(image->file, addresses, count);
    g_mutex_unlock(&image->naming_lock);
}

uint32_t image_name(Image *image, uint64_t address, uint64_t *function_start,
                    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH])
{
    const Symbol *symbol = image_find_function(image, address);
    *function_start = symbol ? symbol->origin : 0;
    if (!symbol)
        return 0;

    g_mutex_lock(&image->naming_lock);
    ObjectFile *file = image->file;
    uint32_t depth =
        file->has_debug_info && symbol->name ? file->format->find_frames(file, address, frames) : 0;
    if (depth == 0)
        frames[depth++] = (SourceFrame){0};
    if (!frames[depth - 1].function)
        frames[depth - 1].function = name_of(image, symbol);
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
    if (image->file->has_debug_info)
        image->file->format->find_inlined(image->file, name, whole, addresses);
    g_mutex_unlock(&image->naming_lock);
    return addresses;
}

GArray *image_list_lines(Image *image)
{
    GArray *addresses = g_array_new(false, false, sizeof(uint64_t));
    g_mutex_lock(&image->naming_lock);
    if (image->file->has_debug_info)
        image->file->format->list_lines(image->file, addresses);
    g_mutex_unlock(&image->naming_lock);
    return addresses;
}

void image_visit_types(Image *image, TypeVisitor visit, void *context)
{
    const ObjectFormat *format = image->file->format;
    g_mutex_lock(&image->naming_lock);
    if (!format->visit_types || !format->visit_types(image->file, visit, context))
        visit(context, NULL);
    g_mutex_unlock(&image->naming_lock);
}

GArray *image_encoding_marks(Image *image)
{
    GArray *marks = g_array_new(false, false, sizeof(EncodingMark));
    const ElfMachine *machine = elf_machine_find(image_machine(image));
    if (!machine || !machine->has_mapping_symbols)
        return marks;
    g_autoptr(GArray) symbols = image_all_symbols(image);
    for (guint i = 0; i < symbols->len; i++) {
        const RawSymbol *symbol = &g_array_index(symbols, RawSymbol, i);
        if (!symbol_mapping_kind(symbol->name) ||
            !code_map_find(&image->file->code, symbol->address))
            continue;
        EncodingMark mark = {symbol->address, symbol_mapping_kind(symbol->name)};
        g_array_append_val(marks, mark);
    }
    g_array_sort(marks, compare_leading_u64);
    return marks;
}

void image_add_fetch_warnings(const Image *image, GPtrArray *warnings)
{
    const char *failure = image->file->is_stripped ? debuginfod_failure() : NULL;
    if (failure && !g_ptr_array_find_with_equal_func(warnings, failure, g_str_equal, NULL))
        g_ptr_array_add(warnings, g_strdup(failure));
    if (image->fetched_wrong_file)
        g_ptr_array_add(warnings,
                        g_strdup_printf("what debuginfod gave for %s is no debug file of that "
                                        "build, and was not used; delete %s from its cache",
                                        image->file->path, image->fingerprint));
}

void image_add_warnings(Image *image, GPtrArray *warnings)
{
    image = image_with_names(image);
    ObjectFile *file = image->file;
    g_mutex_lock(&image->naming_lock);
    bool explained = file->format->add_warnings && file->format->add_warnings(file, warnings);
    g_mutex_unlock(&image->naming_lock);
    if (!explained && file->symbols.count == 0)
        g_ptr_array_add(warnings, g_strdup_printf("%s has no symbols, so its functions have no "
                                                  "names; give the file as it was before `strip`",
                                                  file->path));
}
