#include "placement/function_entry.h"

#include <elf.h>
#include <inttypes.h>

#include "arch/isa_tools.h"
#include "base/text.h"
#include "object/clones.h"
#include "object/demangle.h"
#include "object/image.h"

#define MAX_LISTED 8

typedef struct {
    uint32_t image_index;
    uint64_t address;
    uint64_t origin;
    bool is_part; // its function's own entry leads to it
} Found;

typedef struct {
    ImageSet *images;
    const char *name;
    char *file; // or NULL
    uint64_t address;
    bool by_address;
    bool in_dwarf; // which is slow, and so the second attempt
    GArray *found;
    GPtrArray *near_names;
} Search;

// `full` may have scopes before the name, and parameters after it.
static bool bears_name(const char *full, const char *name)
{
    for (const char *at = strstr(full, name); at; at = strstr(at + 1, name)) {
        char next = at[strlen(name)];
        if (memchr(full, '(', at - full) && !g_str_has_prefix(full, "(anonymous"))
            return false;
        // D's scopes end in a dot, and its functions always have their parameters.
        bool after_scope = at == full || at[-1] == ':' || at[-1] == ' ' || (at[-1] == '.' && next);
        if (after_scope && (!next || next == '(' || next == '<'))
            return true;
    }
    return false;
}

static bool is_near(const char *full, const char *name)
{
    size_t length = strlen(name);
    size_t full_length = strlen(full);
    if (strcasestr(full, name))
        return true;
    // Or a slip of up to two neighbouring letters.
    size_t same = 0;
    size_t shorter = MIN(length, full_length);
    while (same < shorter && full[same] == name[same])
        same++;
    for (size_t i = 1; same < shorter && full[full_length - i] == name[length - i]; i++)
        same++;
    return same > 2 && same + 2 >= MAX(length, full_length);
}

static SourceFrame describe(Image *image, uint64_t address)
{
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    uint64_t start;
    uint32_t depth = image_name(image, address, &start, frames);
    return depth ? frames[depth - 1] : (SourceFrame){.function = "?"};
}

static bool path_ends_with(const char *path, const char *end)
{
    if (!path || !g_str_has_suffix(path, end))
        return false;
    size_t rest = strlen(path) - strlen(end);
    return rest == 0 || path[rest - 1] == '/';
}

static void add_found(Search *search, uint32_t index, const RawSymbol *symbol)
{
    Image *image = image_set_image(search->images, index);
    if (search->file && !path_ends_with(image_path(image), search->file) &&
        !path_ends_with(describe(image, symbol->address).file, search->file))
        return;
    for (guint i = 0; i < search->found->len; i++) {
        const Found *other = &g_array_index(search->found, Found, i);
        if (other->image_index == index && other->address == symbol->address)
            return;
    }
    const Symbol *holder = symbol_table_find(image_symbols(image), symbol->address);
    const char *suffix = symbol->name + clone_base_length(symbol->name);
    Found found = {index, symbol->address, holder && *suffix ? holder->origin : symbol->address,
                   strstr(suffix, ".part") != NULL};
    if (!strstr(suffix, ".cold"))
        g_array_append_val(search->found, found);
}

// A name that only DWARF has, such as Pascal's MOVE, is part of the symbol in some case.
static bool has_source_name(Image *image, const RawSymbol *symbol, const char *name)
{
    const Symbol *holder = image_find_symbol(image, symbol->address);
    return holder && holder->function_start == symbol->address && strcasestr(symbol->name, name) &&
           g_str_equal(describe(image, symbol->address).function, name);
}

static void search_image(Search *search, uint32_t index)
{
    Image *image = image_set_image(search->images, index);
    g_autoptr(GArray) symbols = image_all_symbols(image);
    for (guint i = 0; i < symbols->len; i++) {
        const RawSymbol *symbol = &g_array_index(symbols, RawSymbol, i);
        bool is_marked = code_map_find(image_code_map(image), symbol->address);
        bool is_asked_for = search->by_address ? symbol->address == search->address
                                               : g_str_equal(symbol->name, search->name);
        if (!is_marked && !(is_asked_for && image_unmarked_label(image, symbol->address)))
            continue;
        g_autofree char *full = demangle_symbol(symbol->name);
        if (is_asked_for || (!search->by_address && bears_name(full, search->name)) ||
            (search->in_dwarf && has_source_name(image, symbol, search->name)))
            add_found(search, index, symbol);
        else if (is_near(full, search->name) &&
                 !g_ptr_array_find_with_equal_func(search->near_names, full, g_str_equal, NULL) &&
                 search->near_names->len < MAX_LISTED)
            g_ptr_array_add(search->near_names, g_steal_pointer(&full));
    }
}

static bool debug_information_names(ImageSet *images, const char *name)
{
    g_autoptr(GString) string = g_string_append(g_string_new_len("", 1), name);
    for (uint32_t i = 0; i < image_set_count(images); i++) {
        uint64_t address;
        size_t size;
        const uint8_t *all =
            image_section(image_set_image(images, i), ".debug_str", &address, &size);
        if (all && memmem(all, size, string->str, string->len + 1))
            return true;
    }
    return false;
}

static bool fail_as_unknown(const Search *search, const char *text, GError **error)
{
    if (image_set_count(search->images) == 0)
        return error_set(error, ERROR_FAILED,
                         "no file is known in which to find %s; give one with -k FILE", text);
    g_autoptr(GString) message = g_string_new(NULL);
    if (!search->file && debug_information_names(search->images, search->name))
        g_string_printf(message,
                        "%s has no code of its own, as when it is inlined everywhere; name its "
                        "caller, or declare it noinline",
                        text);
    else
        g_string_printf(message, "there is no function %s in %s%s", text,
                        image_path(image_set_image(search->images, 0)),
                        image_set_count(search->images) > 1 ? " or the other files" : "");
    for (guint i = 0; i < search->near_names->len; i++)
        g_string_append_printf(message, "%s%s", i ? ", " : "; near names: ",
                               (const char *)search->near_names->pdata[i]);
    return error_set(error, ERROR_FAILED, "%s", message->str);
}

static bool fail_as_ambiguous(const Search *search, const char *text, GError **error)
{
    g_autoptr(GString) choices = g_string_new(NULL);
    for (guint i = 0; i < MIN(search->found->len, MAX_LISTED); i++) {
        const Found *found = &g_array_index(search->found, Found, i);
        Image *image = image_set_image(search->images, found->image_index);
        SourceFrame place = describe(image, found->address);
        g_autofree char *function = text_printable(place.function);
        g_autofree char *file = text_printable(place.file ? place.file : image_path(image));
        g_string_append_printf(choices, "\n  0x%" PRIx64 "  %s in %s", found->address, function,
                               file);
    }
    return error_set(error, ERROR_FAILED,
                     "%u functions are called %s; choose one as FILE:NAME, or by its address:%s",
                     search->found->len, text, choices->str);
}

static bool choose(const Search *search, const char *text, FunctionEntries *entries, GError **error)
{
    const Found *found = (const Found *)search->found->data;
    if (search->found->len == 0)
        return fail_as_unknown(search, text, error);
    bool only_parts = true;
    for (guint i = 0; i < search->found->len; i++) {
        if (found[i].image_index != found->image_index || found[i].origin != found->origin ||
            i >= FUNCTION_MAX_ENTRIES)
            return fail_as_ambiguous(search, text, error);
        only_parts &= found[i].is_part;
    }
    *entries = (FunctionEntries){.image_index = found->image_index};
    for (guint i = 0; i < search->found->len; i++) {
        if (only_parts || !found[i].is_part)
            entries->addresses[entries->count++] = found[i].address;
    }
    return true;
}

bool function_entries_find(ImageSet *images, const char *text, FunctionEntries *entries,
                           GError **error)
{
    const char *colon = strchr(text, ':');
    bool has_file = colon && colon[1] != ':';
    g_autofree char *file = has_file ? g_strndup(text, colon - text) : NULL;
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(Found));
    g_autoptr(GPtrArray) near_names = g_ptr_array_new_with_free_func(g_free);
    Search search = {images, has_file ? colon + 1 : text, file, .found = found,
                     .near_names = near_names};
    if (!*search.name)
        return error_set(error, ERROR_USAGE, "give the name of a function");
    search.by_address =
        g_str_has_prefix(search.name, "0x") &&
        g_ascii_string_to_unsigned(search.name + 2, 16, 0, UINT64_MAX, &search.address, NULL);
    for (uint32_t i = 0; i < image_set_count(images); i++)
        search_image(&search, i);
    search.in_dwarf = found->len == 0 && !search.by_address;
    for (uint32_t i = 0; search.in_dwarf && i < image_set_count(images); i++)
        search_image(&search, i);
    return choose(&search, text, entries, error);
}

// Judges a place in a file as if it ran, at index `at` of its page.
static Likeness judge_place(const Signature *signature, const CodeRange *range, uint64_t address,
                            uint32_t at)
{
    uint8_t page[PAGE_BYTES] = {0};
    uint64_t into_range = address - range->address;
    uint64_t before = MIN(at, into_range);
    memcpy(page + at - before, range->bytes + into_range - before,
           before + MIN(PAGE_BYTES - at, range->size - into_range));
    return signature_judge(signature, page, at);
}

static bool is_itself(const Signature *signature, bool own_image, uint64_t address)
{
    return own_image && address == signature->address;
}

// Rivals lie at the same place in another page.
static void add_rivals(Signature *signature, const Signature *alone, const Image *image,
                       bool own_image)
{
    const CodeMap *code = image_code_map(image);
    uint32_t at = PAGE_OFFSET(alone->address);
    for (const CodeRange *range = code->ranges; range < code->ranges + code->count; range++) {
        for (uint64_t step = PAGE_OFFSET(at - range->address); step < range->size;
             step += PAGE_BYTES) {
            uint64_t address = range->address + step;
            if (is_itself(alone, own_image, address) ||
                judge_place(alone, range, address, at) != LIKENESS_SAME)
                continue;
            if (signature->rival_count++ < SIGNATURE_MAX_RIVALS)
                surroundings_read(&signature->rivals[signature->rival_count - 1], range, address);
        }
    }
}

static bool has_shifted_look_alike(const Signature *alone, const Image *image, bool own_image)
{
    const SymbolTable *table = image_symbols(image);
    for (size_t i = 0; i < table->count; i++) {
        uint64_t address = table->symbols[i].start;
        const CodeRange *range = code_map_find(image_code_map(image), address);
        if (!range || is_itself(alone, own_image, address))
            continue;
        uint64_t into_range = address - range->address;
        if (signature_may_begin(alone, range->bytes + into_range, range->size - into_range) &&
            judge_place(alone, range, address, PAGE_OFFSET(address)) == LIKENESS_SAME)
            return true;
    }
    return false;
}

bool function_entry_sign(ImageSet *images, uint32_t image_index, uint64_t address,
                         Signature *signature)
{
    const Image *own = image_set_image(images, image_index);
    signature->address = address;
    if (!image_has_code(own))
        return false;
    const CodeRange *range = image_find_code(own, address);
    signature->isa = elf_machine_isa(image_machine(own), image_code_map(own)->word_bytes);
    signature->distinct = true;
    surroundings_read(&signature->own, range, address);
    g_autofree Signature *alone = g_memdup2(signature, sizeof *signature);
    for (uint32_t i = 0; i < image_set_count(images); i++) {
        const Image *image = image_set_image(images, i);
        if (!image_has_code(image))
            continue;
        add_rivals(signature, alone, image, image == own);
        signature->distinct &= !has_shifted_look_alike(alone, image, image == own);
    }
    return judge_place(signature, range, address, PAGE_OFFSET(address)) == LIKENESS_SAME;
}
