#include "placement/ambiguous_match.h"

// Without a build id, files that differ only in names or relocations share a fingerprint too.
bool ambiguous_match_is_copy(const Image *a, const Image *b)
{
    return g_str_equal(image_fingerprint(a), image_fingerprint(b)) &&
           image_symbols(a)->count != image_symbols(b)->count;
}

static const char *name_at(AmbiguousMatch alternative, uint64_t address)
{
    const Symbol *symbol =
        symbol_table_find(image_symbols(alternative.image), address - alternative.offset);
    return symbol ? symbol->name : NULL;
}

bool ambiguous_match_agrees_at(AmbiguousMatch a, AmbiguousMatch b, uint64_t address)
{
    return g_strcmp0(name_at(a, address), name_at(b, address)) == 0;
}

static bool agrees_with_symbols_of(AmbiguousMatch alternative, AmbiguousMatch other,
                                   const CodePage *page)
{
    const SymbolTable *table = image_symbols(alternative.image);
    uint64_t end = page->address + PAGE_BYTES - alternative.offset;
    uint64_t start = end - MIN(end, PAGE_BYTES);
    for (size_t i = symbol_table_next(table, start);
         i < table->count && table->symbols[i].start < end; i++) {
        if (!ambiguous_match_agrees_at(alternative, other,
                                       MAX(table->symbols[i].start, start) + alternative.offset))
            return false;
    }
    return true;
}

bool ambiguous_match_agrees_on_page(AmbiguousMatch a, AmbiguousMatch b, const CodePage *page)
{
    return agrees_with_symbols_of(a, b, page) && agrees_with_symbols_of(b, a, page);
}

static bool is_same_frame(const SourceFrame *a, const SourceFrame *b)
{
    return a->line == b->line && g_strcmp0(a->file, b->file) == 0 &&
           g_strcmp0(a->function, b->function) == 0;
}

uint32_t ambiguous_match_keep_shared(const Image *image, AmbiguousMatch alternative,
                                     uint64_t address, SourceFrame *frames, uint32_t depth)
{
    // A copy that was stripped of its DWARF contradicts nothing.
    if (!image_has_dwarf(alternative.image) &&
        g_str_equal(image_fingerprint(image), image_fingerprint(alternative.image)))
        return depth;
    SourceFrame theirs[IMAGE_MAX_INLINE_DEPTH];
    uint64_t start = 0;
    bool same =
        image_name(alternative.image, address - alternative.offset, &start, theirs) == depth;
    for (uint32_t i = 0; same && i < depth; i++)
        same = is_same_frame(&frames[i], &theirs[i]);
    if (same || depth == 0)
        return depth;
    frames[0] = (SourceFrame){.function = frames[depth - 1].function};
    return 1;
}

void ambiguous_match_add_warning(const Image *a, const Image *b, GPtrArray *warnings)
{
    g_autofree char *warning =
        g_strdup_printf("%s and %s match some of the code that ran equally well, so it has no "
                        "names where theirs differ; if only one of them ran, give it with -k",
                        image_path(a), image_path(b));
    if (!g_ptr_array_find_with_equal_func(warnings, warning, g_str_equal, NULL))
        g_ptr_array_add(warnings, g_steal_pointer(&warning));
}
