#include "placement/map_placer.h"

#include <inttypes.h>

#include "placement/symbol_fit.h"

// Evidence is a natural logarithm of odds. An offset that was searched for, among a million or so,
// needs more of it than the file's own addresses do.
#define EVIDENCE_TO_CONSIDER 6.0
#define EVIDENCE_UNMOVED 10.0
#define EVIDENCE_SEARCHED 30.0
#define LEAD_OVER_RIVALS 10.0

#define FEW_SYMBOLS 4096 // with no more, every page can afford the search at all offsets

// An offset under consideration.
typedef struct {
    Mapping load;
    PageHit claim; // the same for all its pages. It counts no equal bytes, so a file with code wins
    bool paged;
    double evidence;       // of the pages that fit
    GHashTable *pages;     // those
    GHashTable *addresses; // theirs
} Candidate;

struct MapPlacer {
    const Image *image;
    SymbolFitter *fitter;
    bool offset_given;
    uint64_t expected_offset; // the given one, else 0
    uint64_t core_start;      // modules lie outside, and move on their own from boot to boot
    uint64_t core_end;
    GPtrArray *shapes;
    GPtrArray *candidates;
    unsigned searches;
};

static void candidate_free(void *data)
{
    Candidate *candidate = data;
    g_ptr_array_unref(candidate->load.pages);
    g_hash_table_unref(candidate->pages);
    g_hash_table_unref(candidate->addresses);
    g_free(candidate);
}

MapPlacer *map_placer_new(const Image *image, const uint64_t *given_offset)
{
    MapPlacer *placer = g_new(MapPlacer, 1);
    *placer = (MapPlacer){
        .image = image,
        .fitter = symbol_fitter_new(image_code_map(image), image_symbols(image)),
        .offset_given = given_offset != NULL,
        .expected_offset = given_offset ? *given_offset : 0,
        .shapes = g_ptr_array_new_with_free_func((GDestroyNotify)page_shape_free),
        .candidates = g_ptr_array_new_with_free_func(candidate_free),
    };
    image_core_range(image, &placer->core_start, &placer->core_end);
    return placer;
}

void map_placer_free(MapPlacer *placer)
{
    g_ptr_array_unref(placer->candidates);
    g_ptr_array_unref(placer->shapes);
    symbol_fitter_free(placer->fitter);
    g_free(placer);
}

// Firmware may have run, unpaged, at the addresses where a kernel runs later.
static bool shares_addresses(const Candidate *candidate, const CodePage *page)
{
    return candidate->load.space == page->space && candidate->paged == page->paged;
}

static void count_page(const MapPlacer *placer, Candidate *candidate, const PageShape *shape)
{
    uint64_t offset = candidate->load.offset;
    if (!shares_addresses(candidate, shape->page))
        return;
    SymbolFit fit = symbol_fitter_weigh(placer->fitter, shape, offset);
    uint64_t base = shape->page->address - offset;
    bool in_core = base < placer->core_end && base + PAGE_BYTES > placer->core_start;
    if (!fit.in_text || (!in_core && offset != 0 && fit.evidence < EVIDENCE_UNMOVED))
        return;
    if (fit.contradicts) {
        candidate->load.other_build_pages += in_core;
        return;
    }
    candidate->load.matching_pages++;
    // A page that was patched comes again, and proves nothing new.
    if (g_hash_table_add(candidate->addresses, (void *)&shape->page->address))
        candidate->evidence += fit.evidence;
    g_hash_table_add(candidate->pages, (void *)shape->page);
    g_ptr_array_add(candidate->load.pages, (void *)shape->page);
}

static void consider(MapPlacer *placer, const CodePage *page, uint64_t offset)
{
    for (unsigned i = 0; i < placer->candidates->len; i++) {
        const Candidate *known = placer->candidates->pdata[i];
        if (known->load.offset == offset && shares_addresses(known, page))
            return;
    }
    Candidate *candidate = g_new(Candidate, 1);
    *candidate =
        (Candidate){.load = {.offset = offset, .space = page->space, .pages = g_ptr_array_new()},
                    .claim = {.load = &candidate->load},
                    .paged = page->paged,
                    .pages = g_hash_table_new(NULL, NULL),
                    .addresses = g_hash_table_new(g_int64_hash, g_int64_equal)};
    g_ptr_array_add(placer->candidates, candidate);
    for (unsigned i = 0; i < placer->shapes->len; i++)
        count_page(placer, candidate, placer->shapes->pdata[i]);
}

// Returns whether an offset was found that the page all but proves.
static bool search(MapPlacer *placer, const PageShape *shape, bool whole_pages)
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
static bool can_search_everywhere(MapPlacer *placer, const CodePage *page)
{
    if (image_symbols(placer->image)->count <= FEW_SYMBOLS)
        return true;
    if (page->user || map_placer_main_load(placer))
        return false;
    placer->searches++;
    return placer->searches <= 4 || placer->searches % 8 == 0;
}

static bool is_given(const MapPlacer *placer, const Candidate *candidate)
{
    return placer->offset_given && candidate->load.offset == placer->expected_offset;
}

// Functions of one size, such as a table of stubs, fit at several offsets.
static bool leads_rivals(const MapPlacer *placer, const Candidate *candidate)
{
    double lead =
        candidate->load.offset == placer->expected_offset ? -LEAD_OVER_RIVALS : LEAD_OVER_RIVALS;
    for (unsigned i = 0; i < placer->candidates->len; i++) {
        const Candidate *other = placer->candidates->pdata[i];
        uint64_t distance = other->load.offset - candidate->load.offset;
        if (other == candidate || other->load.space != candidate->load.space ||
            other->paged != candidate->paged || other->load.matching_pages == 0 ||
            MIN(distance, -distance) >= image_code_map(placer->image)->total_bytes)
            continue;
        if (candidate->evidence < other->evidence + lead)
            return false;
    }
    return true;
}

static bool is_proven(const MapPlacer *placer, const Candidate *candidate)
{
    double needed = candidate->load.offset == 0 ? EVIDENCE_UNMOVED : EVIDENCE_SEARCHED;
    if (is_given(placer, candidate))
        needed = 0;
    return candidate->load.matching_pages > 0 && !candidate->load.stale &&
           candidate->evidence >= needed && leads_rivals(placer, candidate);
}

static void judge(MapPlacer *placer, GPtrArray *changed)
{
    for (unsigned i = 0; i < placer->candidates->len; i++) {
        Candidate *candidate = placer->candidates->pdata[i];
        Mapping *load = &candidate->load;
        load->stale = load->matching_pages < (uint64_t)load->other_build_pages * MATCHES_PER_DOUBT;
        bool trusted =
            (!placer->offset_given || is_given(placer, candidate)) && is_proven(placer, candidate);
        if (trusted != load->trusted)
            g_ptr_array_extend(changed, load->pages, NULL, NULL);
        load->trusted = trusted;
    }
}

void map_placer_add_page(MapPlacer *placer, const CodePage *page, GPtrArray *changed)
{
    PageShape *shape = page_shape_new(page);
    g_ptr_array_add(placer->shapes, shape);
    for (unsigned i = 0; i < placer->candidates->len; i++)
        count_page(placer, placer->candidates->pdata[i], shape);
    if (map_placer_claim(placer, page)) {
        g_ptr_array_add(changed, (void *)page);
    } else {
        if (symbol_fitter_weigh(placer->fitter, shape, placer->expected_offset).in_text)
            consider(placer, page, placer->expected_offset);
        if (!search(placer, shape, true) && can_search_everywhere(placer, page))
            search(placer, shape, false);
    }
    judge(placer, changed);
}

const PageHit *map_placer_claim(const MapPlacer *placer, const CodePage *page)
{
    for (unsigned i = 0; i < placer->candidates->len; i++) {
        const Candidate *candidate = placer->candidates->pdata[i];
        if (candidate->load.trusted && g_hash_table_contains(candidate->pages, page))
            return &candidate->claim;
    }
    return NULL;
}

const Mapping *map_placer_main_load(const MapPlacer *placer)
{
    const Mapping *largest = NULL;
    for (unsigned i = 0; i < placer->candidates->len; i++) {
        const Mapping *load = &((const Candidate *)placer->candidates->pdata[i])->load;
        if (load->trusted && (!largest || load->matching_pages >= largest->matching_pages))
            largest = load;
    }
    return largest;
}

static char *explain_refusal(const MapPlacer *placer, const char *path)
{
    bool contradicted = false;
    for (unsigned i = 0; i < placer->candidates->len; i++) {
        const Candidate *candidate = placer->candidates->pdata[i];
        if (is_proven(placer, candidate))
            return g_strdup_printf("%s does not match the code that ran at offset 0x%" PRIx64
                                   ", so it gives no names; it ran at offset 0x%" PRIx64
                                   ", which qprof finds if you give none",
                                   path, placer->expected_offset, candidate->load.offset);
        contradicted |= candidate->load.stale;
    }
    if (contradicted || placer->offset_given)
        return g_strdup_printf("%s does not match the code that ran, so it gives no names: its "
                               "symbols look like those of another build or program; make it "
                               "again from the file that was booted",
                               path);
    return g_strdup_printf("%s could not be placed, so it gives no names: it is another program's, "
                           "or too little of its code ran to tell; give the ELF file with the "
                           "code, or the load offset as %s@OFFSET",
                           path, path);
}

char *map_placer_warning(const MapPlacer *placer)
{
    const char *path = image_path(placer->image);
    const Mapping *load = map_placer_main_load(placer);
    if (!load)
        return explain_refusal(placer, path);
    if (load->other_build_pages == 0)
        return NULL;
    return g_strdup_printf("%s may be of another build than the one that ran: %" PRIu32
                           " of the code pages seen did not fit it, and have no names",
                           path, load->other_build_pages);
}
