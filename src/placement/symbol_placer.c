// Places a file that has symbols but no code bytes. At the right offset, the calls in a page go to
// the starts of symbols, and symbols start where the page's code allows; symbol_fit.h weighs that.
#include <inttypes.h>

#include "placement/placer_method.h"
#include "placement/symbol_fit.h"

// Evidence is a natural logarithm of odds. An offset that was searched for, among a million or so,
// needs more of it than the file's own addresses do.
#define EVIDENCE_TO_CONSIDER 6.0
#define EVIDENCE_UNMOVED 10.0
#define EVIDENCE_SEARCHED 30.0
#define MARGIN_OVER_RIVALS 10.0

#define FEW_SYMBOLS 4096 // with no more, every page can afford the search at all offsets

// An offset under consideration.
typedef struct {
    Mapping mapping;
    PageHit hit; // the same for all its pages. It counts no equal bytes, so a file with code wins
    bool paged;
    double evidence;       // of the pages that fit
    GHashTable *pages;     // those
    GHashTable *addresses; // theirs
} Candidate;

typedef struct {
    Placer base; // its mappings are Candidates
    SymbolFitter *fitter;
    uint64_t core_start; // modules lie outside, and move on their own from boot to boot
    uint64_t core_end;
    GPtrArray *shapes;
    unsigned searches;
} SymbolPlacer;

static void candidate_free(void *data)
{
    Candidate *candidate = data;
    g_ptr_array_unref(candidate->mapping.pages);
    g_hash_table_unref(candidate->pages);
    g_hash_table_unref(candidate->addresses);
    g_free(candidate);
}

static void *create(Placer base)
{
    base.mappings = g_ptr_array_new_with_free_func(candidate_free);
    SymbolPlacer *placer = g_new(SymbolPlacer, 1);
    *placer = (SymbolPlacer){
        .base = base,
        .fitter = symbol_fitter_new(image_code_map(base.image), image_symbols(base.image)),
        .shapes = g_ptr_array_new_with_free_func((GDestroyNotify)page_shape_free),
    };
    image_core_range(base.image, &placer->core_start, &placer->core_end);
    return placer;
}

static void free_placer(void *state)
{
    SymbolPlacer *placer = state;
    g_ptr_array_unref(placer->base.mappings);
    g_ptr_array_unref(placer->shapes);
    symbol_fitter_free(placer->fitter);
    g_free(placer);
}

static const PageHit *find_hit(const void *state, const CodePage *page)
{
    const SymbolPlacer *placer = state;
    for (unsigned i = 0; i < placer->base.mappings->len; i++) {
        const Candidate *candidate = placer->base.mappings->pdata[i];
        if (candidate->mapping.trusted && g_hash_table_contains(candidate->pages, page))
            return &candidate->hit;
    }
    return NULL;
}

static bool saw_its_code(const void *state)
{
    return largest_mapping(state, true) != NULL;
}

// Firmware may have run, unpaged, at the addresses where a kernel runs later.
static bool shares_addresses(const Candidate *candidate, const CodePage *page)
{
    return candidate->mapping.space == page->space && candidate->paged == page->paged;
}

static void count_page(const SymbolPlacer *placer, Candidate *candidate, const PageShape *shape)
{
    uint64_t offset = candidate->mapping.offset;
    if (!shares_addresses(candidate, shape->page))
        return;
    SymbolFit fit = symbol_fitter_weigh(placer->fitter, shape, offset);
    uint64_t base = shape->page->address - offset;
    bool in_core = base < placer->core_end && base + PAGE_BYTES > placer->core_start;
    if (!fit.in_text || (!in_core && offset != 0 && fit.evidence < EVIDENCE_UNMOVED))
        return;
    if (fit.contradicts) {
        candidate->mapping.other_build_pages += in_core;
        return;
    }
    candidate->mapping.matching_pages++;
    // A page that was patched comes again, and proves nothing new.
    if (g_hash_table_add(candidate->addresses, (void *)&shape->page->address))
        candidate->evidence += fit.evidence;
    g_hash_table_add(candidate->pages, (void *)shape->page);
    g_ptr_array_add(candidate->mapping.pages, (void *)shape->page);
}

static void consider(SymbolPlacer *placer, const CodePage *page, uint64_t offset)
{
    for (unsigned i = 0; i < placer->base.mappings->len; i++) {
        const Candidate *known = placer->base.mappings->pdata[i];
        if (known->mapping.offset == offset && shares_addresses(known, page))
            return;
    }
    Candidate *candidate = g_new(Candidate, 1);
    *candidate =
        (Candidate){.mapping = {.offset = offset, .space = page->space, .pages = g_ptr_array_new()},
                    .hit = {.mapping = &candidate->mapping},
                    .paged = page->paged,
                    .pages = g_hash_table_new(NULL, NULL),
                    .addresses = g_hash_table_new(g_int64_hash, g_int64_equal)};
    g_ptr_array_add(placer->base.mappings, candidate);
    for (unsigned i = 0; i < placer->shapes->len; i++)
        count_page(placer, candidate, placer->shapes->pdata[i]);
}

// Returns whether an offset was found that the page all but proves.
static bool search(SymbolPlacer *placer, const PageShape *shape, bool whole_pages)
{
    uint64_t offsets[SYMBOL_FIT_SUGGESTIONS];
    unsigned count = symbol_fitter_suggest(placer->fitter, shape, whole_pages, offsets);
    bool found = false;
    for (unsigned i = 0; i < count; i++) {
        SymbolFit fit = symbol_fitter_weigh(placer->fitter, shape, offsets[i]);
        if (fit.evidence < (fit.contradicts ? EVIDENCE_SEARCHED : EVIDENCE_TO_CONSIDER))
            continue;
        consider(placer, shape->page, offsets[i]);
        found |= fit.evidence >= EVIDENCE_SEARCHED;
    }
    return found;
}

// Sampling waits for this, so a large map tries it on ever fewer pages.
static bool can_search_everywhere(SymbolPlacer *placer, const CodePage *page)
{
    if (image_symbols(placer->base.image)->count <= FEW_SYMBOLS)
        return true;
    if (page->user || largest_mapping(&placer->base, true))
        return false;
    placer->searches++;
    return placer->searches <= 4 || placer->searches % 8 == 0;
}

static bool is_given(const SymbolPlacer *placer, const Candidate *candidate)
{
    return placer->base.offset_given && candidate->mapping.offset == placer->base.expected_offset;
}

// Functions of one size, such as a table of stubs, fit at several offsets.
static bool beats_rivals(const SymbolPlacer *placer, const Candidate *candidate)
{
    double margin = candidate->mapping.offset == placer->base.expected_offset ? -MARGIN_OVER_RIVALS
                                                                              : MARGIN_OVER_RIVALS;
    for (unsigned i = 0; i < placer->base.mappings->len; i++) {
        const Candidate *other = placer->base.mappings->pdata[i];
        uint64_t distance = other->mapping.offset - candidate->mapping.offset;
        if (other == candidate || other->mapping.space != candidate->mapping.space ||
            other->paged != candidate->paged || other->mapping.matching_pages == 0 ||
            MIN(distance, -distance) >= image_code_map(placer->base.image)->total_bytes)
            continue;
        if (candidate->evidence < other->evidence + margin)
            return false;
    }
    return true;
}

static bool is_proven(const SymbolPlacer *placer, const Candidate *candidate)
{
    double needed = candidate->mapping.offset == 0 ? EVIDENCE_UNMOVED : EVIDENCE_SEARCHED;
    if (is_given(placer, candidate))
        needed = 0;
    return candidate->mapping.matching_pages > 0 && !candidate->mapping.stale &&
           candidate->evidence >= needed && beats_rivals(placer, candidate);
}

static void judge(SymbolPlacer *placer, GPtrArray *changed)
{
    for (unsigned i = 0; i < placer->base.mappings->len; i++) {
        Candidate *candidate = placer->base.mappings->pdata[i];
        Mapping *mapping = &candidate->mapping;
        mapping->stale =
            mapping->matching_pages < (uint64_t)mapping->other_build_pages * MATCHES_PER_DOUBT;
        bool trusted = (!placer->base.offset_given || is_given(placer, candidate)) &&
                       is_proven(placer, candidate);
        if (trusted != mapping->trusted)
            g_ptr_array_extend(changed, mapping->pages, NULL, NULL);
        mapping->trusted = trusted;
    }
}

static void add_page(void *state, const CodePage *page, GPtrArray *changed)
{
    SymbolPlacer *placer = state;
    PageShape *shape = page_shape_new(page);
    g_ptr_array_add(placer->shapes, shape);
    for (unsigned i = 0; i < placer->base.mappings->len; i++)
        count_page(placer, placer->base.mappings->pdata[i], shape);
    if (find_hit(placer, page)) {
        g_ptr_array_add(changed, (void *)page);
    } else {
        if (symbol_fitter_weigh(placer->fitter, shape, placer->base.expected_offset).in_text)
            consider(placer, page, placer->base.expected_offset);
        if (!search(placer, shape, true) && can_search_everywhere(placer, page))
            search(placer, shape, false);
    }
    judge(placer, changed);
}

static char *explain_refusal(const SymbolPlacer *placer, const char *path)
{
    bool contradicted = false;
    for (unsigned i = 0; i < placer->base.mappings->len; i++) {
        const Candidate *candidate = placer->base.mappings->pdata[i];
        if (is_proven(placer, candidate))
            return g_strdup_printf("%s does not match the code that ran at offset 0x%" PRIx64
                                   ", so it gives no names; it ran at offset 0x%" PRIx64
                                   ", which qprof finds if you give none",
                                   path, placer->base.expected_offset, candidate->mapping.offset);
        contradicted |= candidate->mapping.stale;
    }
    if (contradicted || placer->base.offset_given)
        return g_strdup_printf("%s does not match the code that ran, so it gives no names: its "
                               "symbols look like those of another build or program; make it "
                               "again from the file that was booted",
                               path);
    return g_strdup_printf("%s could not be placed, so it gives no names: it is another program's, "
                           "or too little of its code ran to tell; give the ELF file with the "
                           "code, or the load offset as %s@OFFSET",
                           path, path);
}

static char *warning(const void *state, const GPtrArray *unnamed)
{
    const SymbolPlacer *placer = state;
    const char *path = image_path(placer->base.image);
    const Mapping *mapping = largest_mapping(&placer->base, true);
    if (!mapping)
        return explain_refusal(placer, path);
    if (mapping->other_build_pages == 0)
        return NULL;
    return g_strdup_printf("%s may be of another build than the one that ran: %" PRIu32
                           " of the code pages seen did not fit it, and have no names",
                           path, mapping->other_build_pages);
}

const PlacerMethod symbol_placer = {
    .create = create,
    .free = free_placer,
    .add_page = add_page,
    .find_hit = find_hit,
    .saw_its_code = saw_its_code,
    .warning = warning,
};
