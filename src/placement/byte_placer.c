// Places a file by comparing its code bytes with those of the pages that ran. A CodeIndex suggests
// offsets for a page, and page_match() judges the page at each.
#include <inttypes.h>

#include "placement/code_index.h"
#include "placement/page_match.h"
#include "placement/placer_method.h"

// How many equal bytes show a new offset to be no coincidence: anywhere, and where there is
// other reason to believe it.
#define AMPLE_EQUAL_BYTES 256
#define FAIR_EQUAL_BYTES 32

// Limits on what a new page is compared with. Processes inherit each other's address spaces, so
// without bounds each page would cost more than the one before. A page that shows its own offset
// needs neither.
#define KERNEL_MAPPINGS 256
#define KERNEL_UNMATCHED 8192
#define PROGRAM_MAPPINGS 8
#define PROGRAM_UNMATCHED 256

#define GLANCE_BYTES 16

// One address space.
typedef struct {
    uint64_t id;
    GPtrArray *mappings;  // oldest first
    GPtrArray *unmatched; // CodePages that a mapping found later may yet explain, oldest first
} Space;

typedef struct {
    Placer base;
    const CodeMap *code;
    CodeIndex *index;
    GHashTable *spaces; // a set of Spaces, by id
    GHashTable *hits;   // CodePage to PageHit
} BytePlacer;

typedef struct {
    uint64_t offset;
    PageMatch match;
} Fit;

static void space_free(void *data)
{
    Space *space = data;
    g_ptr_array_unref(space->mappings);
    g_ptr_array_unref(space->unmatched);
    g_free(space);
}

static void mapping_free(void *mapping)
{
    g_ptr_array_unref(((Mapping *)mapping)->pages);
    g_free(mapping);
}

static void *create(Placer base)
{
    BytePlacer *placer = g_new0(BytePlacer, 1);
    placer->base = base;
    placer->code = image_code_map(base.image);
    placer->index = code_index_new(placer->code);
    placer->base.mappings = g_ptr_array_new_with_free_func(mapping_free);
    placer->hits = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    placer->spaces = g_hash_table_new_full(g_int64_hash, g_int64_equal, space_free, NULL);
    return placer;
}

static void free_placer(void *state)
{
    BytePlacer *placer = state;
    g_hash_table_unref(placer->spaces);
    g_hash_table_unref(placer->hits);
    g_ptr_array_unref(placer->base.mappings);
    code_index_free(placer->index);
    g_free(placer);
}

// NULL until it has had a page.
static Space *find_space(const BytePlacer *placer, uint64_t id)
{
    return g_hash_table_lookup(placer->spaces, &id);
}

static Space *open_space(BytePlacer *placer, uint64_t id)
{
    Space *space = find_space(placer, id);
    if (!space) {
        space = g_new(Space, 1);
        *space = (Space){id, g_ptr_array_new(), g_ptr_array_new()};
        g_hash_table_add(placer->spaces, space);
    }
    return space;
}

static Mapping *find_mapping(const BytePlacer *placer, uint64_t offset, uint64_t space_id)
{
    const Space *space = find_space(placer, space_id);
    for (unsigned i = 0; space && i < space->mappings->len; i++) {
        Mapping *mapping = space->mappings->pdata[i];
        if (mapping->offset == offset)
            return mapping;
    }
    return NULL;
}

// In a full space the mapping with the fewest pages gives way. It keeps its hits.
static Mapping *add_mapping(BytePlacer *placer, Space *space, uint64_t offset)
{
    Mapping **mappings = (Mapping **)space->mappings->pdata;
    if (space->mappings->len == (space->id ? PROGRAM_MAPPINGS : KERNEL_MAPPINGS)) {
        unsigned least = 0;
        for (unsigned i = 1; i < space->mappings->len; i++)
            least = mappings[i]->matching_pages < mappings[least]->matching_pages ? i : least;
        g_ptr_array_remove_index(space->mappings, least);
    }
    Mapping *mapping = g_new(Mapping, 1);
    *mapping = (Mapping){.offset = offset, .space = space->id, .pages = g_ptr_array_new()};
    g_ptr_array_add(placer->base.mappings, mapping);
    g_ptr_array_add(space->mappings, mapping);
    return mapping;
}

static void add_unmatched(Space *space, const CodePage *page)
{
    unsigned kept = space->id ? PROGRAM_UNMATCHED : KERNEL_UNMATCHED;
    if (space->unmatched->len == 2 * kept)
        g_ptr_array_remove_range(space->unmatched, 0, kept);
    g_ptr_array_add(space->unmatched, (void *)page);
}

// Whether the page alone shows that the file, in some build, is loaded at this offset.
static bool is_convincing(const BytePlacer *placer, const Fit *fit)
{
    const PageMatch *match = &fit->match;
    if (match->equal >= AMPLE_EQUAL_BYTES)
        return true;
    bool expected = fit->offset == placer->base.expected_offset;
    if (match->equal < FAIR_EQUAL_BYTES)
        return expected && match->different == 0;
    return expected || PAGE_OFFSET(fit->offset) == 0 ||
           match->equal >= placer->code->total_bytes / 4;
}

// A program does not patch itself, and programs that share a library's code differ in little
// more than its displacements. A kernel's own user-mode code is judged as the kernel is.
static bool is_program(const BytePlacer *placer, uint64_t offset, uint64_t space)
{
    return space != 0 && !find_mapping(placer, offset, 0);
}

// A label in a section that is not executable is code if it ran. Variables may share its page, so
// only its own bytes are compared, and all of them must be equal.
static PageMatch match_unmarked_label(const Image *image, const CodePage *page, uint64_t offset)
{
    uint64_t pc = page->address + page->first_pc - offset;
    const Symbol *label = image_unmarked_label(image, pc);
    if (!label)
        return (PageMatch){MATCH_NONE};
    uint64_t before = MIN(pc - label->start, page->first_pc);
    size_t size = before + MIN(label->end - pc, PAGE_BYTES - page->first_pc);
    const CodeRange *range = image_find_code(image, pc);
    const uint8_t *expected = range->bytes + (pc - before - range->address);
    bool is_filler = memcmp(expected, expected + 1, size - 1) == 0;
    if (is_filler || memcmp(expected, page->bytes + page->first_pc - before, size) != 0)
        return (PageMatch){MATCH_NONE};
    return (PageMatch){MATCH_SAME, .equal = size};
}

static PageMatch match_page(const BytePlacer *placer, const CodePage *page, uint64_t offset)
{
    PageMatch match = page_match(placer->code, image_symbols(placer->base.image), page, offset);
    return match.verdict != MATCH_NONE ? match
                                       : match_unmarked_label(placer->base.image, page, offset);
}

// Replaces *best if the page fits better at this offset.
static void try_offset(const BytePlacer *placer, const CodePage *page, uint64_t offset, Fit *best)
{
    if (best->match.verdict != MATCH_NONE && best->offset == offset)
        return;
    Fit fit = {offset, match_page(placer, page, offset)};
    if (fit.match.verdict == MATCH_NONE)
        return;
    if (!is_convincing(placer, &fit) && !find_mapping(placer, offset, page->space))
        return;
    if (best->match.verdict == MATCH_NONE || fit.match.equal > best->match.equal)
        *best = fit;
}

static Fit find_best_fit(const BytePlacer *placer, const Space *space, const CodePage *page)
{
    Fit best = {0};
    for (unsigned i = 0; i < space->mappings->len; i++)
        try_offset(placer, page, ((const Mapping *)space->mappings->pdata[i])->offset, &best);
    if (best.match.verdict == MATCH_SAME && (!page->space || best.match.different == 0))
        return best;

    if (!find_mapping(placer, placer->base.expected_offset, page->space))
        try_offset(placer, page, placer->base.expected_offset, &best);
    uint64_t offsets[CODE_INDEX_MAX_SUGGESTIONS];
    unsigned count = code_index_suggest(placer->index, page, offsets);
    for (unsigned i = 0; i < count; i++) {
        if (code_map_find(placer->code, page->address + page->first_pc - offsets[i]) ||
            best.match.verdict == MATCH_NONE)
            try_offset(placer, page, offsets[i], &best);
    }
    return best;
}

// Whether the file has the page's code a second time, a whole number of pages away.
static bool is_repeated(const BytePlacer *placer, const CodePage *page, uint64_t offset)
{
    uint64_t pc = page->address + page->first_pc;
    for (size_t i = 0; i < placer->code->count; i++) {
        const CodeRange *range = &placer->code->ranges[i];
        for (uint64_t at = PAGE_OFFSET(pc - offset - range->address); at < range->size;
             at += PAGE_BYTES) {
            uint64_t other = pc - (range->address + at);
            size_t size = MIN(GLANCE_BYTES, MIN(range->size - at, PAGE_BYTES - page->first_pc));
            if (other == offset ||
                memcmp(range->bytes + at, page->bytes + page->first_pc, size) != 0)
                continue;
            PageMatch match = match_page(placer, page, other);
            if (match.verdict == MATCH_SAME && match.different == 0)
                return true;
        }
    }
    return false;
}

static void count_page(BytePlacer *placer, Mapping *mapping, const CodePage *page,
                       const PageMatch *match)
{
    if (match->verdict == MATCH_OTHER_BUILD && match->may_be_patched &&
        !is_program(placer, mapping->offset, mapping->space)) {
        mapping->rewritten_pages++;
        return;
    }
    if (match->verdict == MATCH_OTHER_BUILD ||
        (match->different > 0 && is_program(placer, mapping->offset, mapping->space))) {
        mapping->other_build_pages++;
        return;
    }
    mapping->matching_pages++;
    // Its frames may have come from either place.
    if (page->floating && is_repeated(placer, page, mapping->offset))
        return;
    g_ptr_array_add(mapping->pages, (void *)page);
    PageHit *hit = g_new(PageHit, 1);
    *hit = (PageHit){mapping, match->equal, match->different};
    g_hash_table_insert(placer->hits, (void *)page, hit);
}

// Pages with little code, or many patches, cannot show their offset but can confirm it.
static void match_earlier_pages(BytePlacer *placer, Space *space, Mapping *mapping)
{
    unsigned left = 0;
    for (unsigned i = 0; i < space->unmatched->len; i++) {
        const CodePage *page = space->unmatched->pdata[i];
        PageMatch match = match_page(placer, page, mapping->offset);
        if (match.verdict == MATCH_NONE)
            space->unmatched->pdata[left++] = (void *)page;
        else
            count_page(placer, mapping, page, &match);
    }
    g_ptr_array_set_size(space->unmatched, (gint)left);
}

// When a function grows, all that follows it moves. The file then seems to be loaded twice, a few
// bytes apart, which no loader does.
static bool are_rivals(const BytePlacer *placer, const Mapping *a, const Mapping *b)
{
    uint64_t distance = MIN(a->offset - b->offset, b->offset - a->offset);
    return PAGE_OFFSET(distance) != 0 && distance < placer->code->total_bytes;
}

static uint32_t count_doubts(const BytePlacer *placer, const Mapping *mapping)
{
    uint32_t doubts = mapping->other_build_pages;
    const GPtrArray *mappings = find_space(placer, mapping->space)->mappings;
    for (unsigned i = 0; i < mappings->len; i++) {
        const Mapping *other = mappings->pdata[i];
        if (are_rivals(placer, mapping, other))
            doubts += other->matching_pages + other->other_build_pages + other->rewritten_pages;
    }
    return doubts;
}

static void judge(const BytePlacer *placer, Mapping *mapping, GPtrArray *changed)
{
    bool was_trusted = mapping->trusted;
    // A program's equal pages are proof enough: the others may be those of the next process to
    // get its page tables.
    mapping->stale = is_program(placer, mapping->offset, mapping->space)
                         ? mapping->matching_pages == 0
                         : mapping->matching_pages <
                                   (uint64_t)count_doubts(placer, mapping) * MATCHES_PER_DOUBT ||
                               mapping->matching_pages < mapping->rewritten_pages;
    mapping->trusted = !mapping->stale && (!placer->base.offset_given ||
                                           mapping->offset == placer->base.expected_offset);
    if (mapping->trusted != was_trusted)
        g_ptr_array_extend(changed, mapping->pages, NULL, NULL);
}

static void add_page(void *state, const CodePage *page, GPtrArray *changed)
{
    BytePlacer *placer = state;
    Space *space = open_space(placer, page->space);
    Fit fit = find_best_fit(placer, space, page);
    if (fit.match.verdict == MATCH_NONE) {
        add_unmatched(space, page);
        return;
    }

    Mapping *mapping = find_mapping(placer, fit.offset, page->space);
    if (!mapping) {
        mapping = add_mapping(placer, space, fit.offset);
        match_earlier_pages(placer, space, mapping);
    }
    count_page(placer, mapping, page, &fit.match);
    if (mapping->trusted)
        g_ptr_array_add(changed, (void *)page);

    judge(placer, mapping, changed);
    for (unsigned i = 0; i < space->mappings->len; i++) {
        if (are_rivals(placer, mapping, space->mappings->pdata[i]))
            judge(placer, space->mappings->pdata[i], changed);
    }
}

static const PageHit *find_hit(const void *state, const CodePage *page)
{
    const BytePlacer *placer = state;
    const PageHit *hit = g_hash_table_lookup(placer->hits, page);
    return hit && hit->mapping->trusted ? hit : NULL;
}

static bool saw_its_code(const void *state)
{
    const BytePlacer *placer = state;
    return placer->base.mappings->len > 0;
}

// How many of these CodePages ran where the mapping has the file's code.
static uint32_t count_covered(const BytePlacer *placer, const Mapping *mapping,
                              const GPtrArray *pages)
{
    uint32_t count = 0;
    for (unsigned i = 0; i < pages->len; i++) {
        const CodePage *page = pages->pdata[i];
        count += page->space == mapping->space &&
                 code_map_find(placer->code, page->address + page->first_pc - mapping->offset);
    }
    return count;
}

// Whether code has moved, in a program that is otherwise this one. Another program may share a
// library with it, as a kernel's decompressor does, but then most of its pages are unlike the file.
static bool shows_another_build(const BytePlacer *placer, const Mapping *mapping)
{
    uint32_t doubts = count_doubts(placer, mapping);
    uint32_t unlike = count_covered(placer, mapping, find_space(placer, mapping->space)->unmatched);
    return doubts > 0 && doubts + mapping->matching_pages + mapping->rewritten_pages >= unlike;
}

static char *warning(const void *state, const GPtrArray *unnamed)
{
    const BytePlacer *placer = state;
    const char *path = image_path(placer->base.image);
    const Mapping *trusted = largest_mapping(&placer->base, true);
    const Mapping *refused = largest_mapping(&placer->base, false);
    if (trusted) {
        uint32_t doubts = count_doubts(placer, trusted);
        if (refused && refused->stale && refused->matching_pages > trusted->matching_pages)
            doubts += refused->matching_pages;
        // Static programs share their library's pages, so this may be another program's process.
        // A page that the other's file names is no reason to doubt this one.
        if (trusted->space)
            doubts = MIN(doubts, count_covered(placer, trusted, unnamed));
        if (doubts == 0 && trusted->rewritten_pages == 0)
            return NULL;
        if (doubts == 0)
            return g_strdup_printf("%s differs too much from %" PRIu32 " of the code pages seen "
                                   "to name them; no code has moved, so the guest may have "
                                   "rewritten them itself",
                                   path, trusted->rewritten_pages);
        // Programs follow each other in one address space, and may share a library's code.
        if (trusted->space)
            return g_strdup_printf("%s does not fit %" PRIu32 " of the code pages seen at its "
                                   "addresses; they are another program's, or it is another build "
                                   "than the one that ran",
                                   path, doubts);
        return g_strdup_printf("%s may be another build than the one that ran: %" PRIu32
                               " of the code pages seen did not fit it, and have no names",
                               path, doubts);
    }
    if (image_is_object(placer->base.image) && !image_is_linux_module(placer->base.image))
        return g_strdup_printf("%s is an object file that is not linked, and does not match the "
                               "code that ran; give the linked kernel",
                               path);
    if (!refused && image_is_linux_module(placer->base.image))
        return g_strdup_printf("the module %s matches none of the code that ran, so it gives no "
                               "names; either no sample fell in it, or another build is loaded",
                               path);
    if (!refused)
        return g_strdup_printf("%s matches none of the code that ran, so it gives no names; check "
                               "that it is the file, and the build, that the guest runs",
                               path);
    if (refused->stale && !shows_another_build(placer, refused))
        return g_strdup_printf("%s is only partly like the code that ran, so it gives no names; "
                               "check that it is the file that was booted, and that the guest "
                               "ran it during the recording",
                               path);
    if (refused->stale && refused->space)
        return g_strdup_printf(
            "%s does not match the code that ran, so it gives no names; either "
            "it only shares code with a program that ran, or it is another build",
            path);
    if (refused->stale)
        return g_strdup_printf("%s does not match the code that ran, so it gives no names: it "
                               "looks like another build of it; give the file that was booted",
                               path);
    return g_strdup_printf("%s does not match the code that ran at offset 0x%" PRIx64 ", so it "
                           "gives no names; it ran at offset 0x%" PRIx64 ", which qprof finds if "
                           "you give none",
                           path, placer->base.expected_offset, refused->offset);
}

const PlacerMethod byte_placer = {
    .create = create,
    .free = free_placer,
    .add_page = add_page,
    .find_hit = find_hit,
    .saw_its_code = saw_its_code,
    .warning = warning,
};
