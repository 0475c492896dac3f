#include "image/placer.h"

#include <inttypes.h>

#include "image/code_index.h"
#include "image/map_placer.h"
#include "image/page_match.h"

// How many equal bytes show a new offset to be no coincidence: anywhere, and where there is
// other reason to believe it.
#define AMPLE_EQUAL_BYTES 256
#define FAIR_EQUAL_BYTES 32

struct Placer {
    MapPlacer *by_symbols; // for a file without code bytes, in place of all the rest
    const Image *image;
    const CodeMap *code;
    CodeIndex *index;
    bool offset_given;
    uint64_t expected_offset; // the given one, else 0
    GPtrArray *loads;
    GHashTable *claims;   // CodePage to Claim
    GPtrArray *unclaimed; // CodePages that a load found later may yet explain
};

typedef struct {
    uint64_t offset;
    PageMatch match;
} Fit;

Placer *placer_new(const Image *image, const uint64_t *given_offset)
{
    Placer *placer = g_new0(Placer, 1);
    if (!image_has_code(image)) {
        placer->by_symbols = map_placer_new(image, given_offset);
        return placer;
    }
    placer->image = image;
    placer->code = image_code_map(image);
    placer->index = code_index_new(placer->code);
    placer->offset_given = given_offset != NULL;
    placer->expected_offset = given_offset ? *given_offset : 0;
    placer->loads = g_ptr_array_new_with_free_func(g_free);
    placer->claims = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    placer->unclaimed = g_ptr_array_new();
    return placer;
}

void placer_free(Placer *placer)
{
    if (placer->by_symbols) {
        map_placer_free(placer->by_symbols);
        g_free(placer);
        return;
    }
    g_ptr_array_unref(placer->unclaimed);
    g_hash_table_unref(placer->claims);
    g_ptr_array_unref(placer->loads);
    code_index_free(placer->index);
    g_free(placer);
}

static Load *find_load(const Placer *placer, uint64_t offset, uint64_t space)
{
    for (unsigned i = 0; i < placer->loads->len; i++) {
        Load *load = placer->loads->pdata[i];
        if (load->offset == offset && load->space == space)
            return load;
    }
    return NULL;
}

// Whether the page alone shows that the file, in some build, is loaded at this offset.
static bool is_convincing(const Placer *placer, const Fit *fit)
{
    const PageMatch *match = &fit->match;
    if (match->equal >= AMPLE_EQUAL_BYTES)
        return true;
    bool expected = fit->offset == placer->expected_offset;
    if (match->equal < FAIR_EQUAL_BYTES)
        return expected && match->different == 0;
    return expected || PAGE_OFFSET(fit->offset) == 0 ||
           match->equal >= placer->code->total_bytes / 4;
}

// A program does not patch itself, and programs that share a library's code differ in little
// more than its displacements. A kernel's own user-mode code is judged as the kernel is.
static bool is_program(const Placer *placer, uint64_t offset, uint64_t space)
{
    return space != 0 && !find_load(placer, offset, 0);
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

static PageMatch match_page(const Placer *placer, const CodePage *page, uint64_t offset)
{
    PageMatch match = page_match(placer->code, image_symbols(placer->image), page, offset);
    return match.verdict != MATCH_NONE ? match : match_unmarked_label(placer->image, page, offset);
}

// Replaces *best if the page fits better at this offset.
static void try_offset(const Placer *placer, const CodePage *page, uint64_t offset, Fit *best)
{
    if (best->match.verdict != MATCH_NONE && best->offset == offset)
        return;
    Fit fit = {offset, match_page(placer, page, offset)};
    if (fit.match.verdict == MATCH_NONE)
        return;
    if (!is_convincing(placer, &fit) && !find_load(placer, offset, page->space))
        return;
    if (best->match.verdict == MATCH_NONE || fit.match.equal > best->match.equal)
        *best = fit;
}

static Fit find_best_fit(const Placer *placer, const CodePage *page)
{
    Fit best = {0};
    for (unsigned i = 0; i < placer->loads->len; i++) {
        const Load *load = placer->loads->pdata[i];
        if (load->space == page->space)
            try_offset(placer, page, load->offset, &best);
    }
    if (best.match.verdict == MATCH_SAME && (!page->space || best.match.different == 0))
        return best;

    if (!find_load(placer, placer->expected_offset, page->space))
        try_offset(placer, page, placer->expected_offset, &best);
    uint64_t offsets[CODE_INDEX_MAX_SUGGESTIONS];
    unsigned count = code_index_suggest(placer->index, page, offsets);
    for (unsigned i = 0; i < count; i++) {
        if (code_map_find(placer->code, page->address + page->first_pc - offsets[i]) ||
            best.match.verdict == MATCH_NONE)
            try_offset(placer, page, offsets[i], &best);
    }
    return best;
}

static void count_page(Placer *placer, Load *load, const CodePage *page, const PageMatch *match)
{
    if (match->verdict == MATCH_OTHER_BUILD && match->may_be_patched &&
        !is_program(placer, load->offset, load->space)) {
        load->rewritten_pages++;
        return;
    }
    if (match->verdict == MATCH_OTHER_BUILD ||
        (match->different > 0 && is_program(placer, load->offset, load->space))) {
        load->other_build_pages++;
        return;
    }
    load->matching_pages++;
    Claim *claim = g_new(Claim, 1);
    *claim = (Claim){load, match->equal, match->different};
    g_hash_table_insert(placer->claims, (void *)page, claim);
}

// Pages with little code, or many patches, cannot show their offset but can confirm it.
static bool claim_earlier_pages(Placer *placer, Load *load)
{
    bool claimed = false;
    for (unsigned i = placer->unclaimed->len; i-- > 0;) {
        const CodePage *page = placer->unclaimed->pdata[i];
        if (page->space != load->space)
            continue;
        PageMatch match = match_page(placer, page, load->offset);
        if (match.verdict == MATCH_NONE)
            continue;
        count_page(placer, load, page, &match);
        g_ptr_array_remove_index_fast(placer->unclaimed, i);
        claimed = true;
    }
    return claimed;
}

// When a function grows, all that follows it moves. The file then seems to be loaded twice, a few
// bytes apart, which no loader does.
static bool are_rivals(const Placer *placer, const Load *a, const Load *b)
{
    uint64_t distance = MIN(a->offset - b->offset, b->offset - a->offset);
    return a->space == b->space && PAGE_OFFSET(distance) != 0 &&
           distance < placer->code->total_bytes;
}

static uint32_t count_doubts(const Placer *placer, const Load *load)
{
    uint32_t doubts = load->other_build_pages;
    for (unsigned i = 0; i < placer->loads->len; i++) {
        const Load *other = placer->loads->pdata[i];
        if (are_rivals(placer, load, other))
            doubts += other->matching_pages + other->other_build_pages + other->rewritten_pages;
    }
    return doubts;
}

// Returns whether the load gained or lost trust.
static bool judge(const Placer *placer, Load *load)
{
    bool was_trusted = load->trusted;
    // A program's equal pages speak for themselves: the others may be those of the next process to
    // get its page tables.
    load->stale =
        is_program(placer, load->offset, load->space)
            ? load->matching_pages == 0
            : load->matching_pages < (uint64_t)count_doubts(placer, load) * MATCHES_PER_DOUBT ||
                  load->matching_pages < load->rewritten_pages;
    load->trusted =
        !load->stale && (!placer->offset_given || load->offset == placer->expected_offset);
    return load->trusted != was_trusted;
}

bool placer_add_page(Placer *placer, const CodePage *page)
{
    if (placer->by_symbols)
        return map_placer_add_page(placer->by_symbols, page);
    Fit fit = find_best_fit(placer, page);
    if (fit.match.verdict == MATCH_NONE) {
        g_ptr_array_add(placer->unclaimed, (void *)page);
        return false;
    }

    Load *load = find_load(placer, fit.offset, page->space);
    bool has_earlier_pages = true;
    if (!load) {
        load = g_new(Load, 1);
        *load = (Load){.offset = fit.offset, .space = page->space};
        g_ptr_array_add(placer->loads, load);
        has_earlier_pages = claim_earlier_pages(placer, load);
    }
    count_page(placer, load, page, &fit.match);

    bool changed = judge(placer, load) && has_earlier_pages;
    for (unsigned i = 0; i < placer->loads->len; i++) {
        if (are_rivals(placer, load, placer->loads->pdata[i]))
            changed |= judge(placer, placer->loads->pdata[i]);
    }
    return changed;
}

const Claim *placer_claim(const Placer *placer, const CodePage *page)
{
    if (placer->by_symbols)
        return map_placer_claim(placer->by_symbols, page);
    const Claim *claim = g_hash_table_lookup(placer->claims, page);
    return claim && claim->load->trusted ? claim : NULL;
}

static const Load *largest_load(const Placer *placer, bool trusted)
{
    const Load *largest = NULL;
    for (unsigned i = 0; i < placer->loads->len; i++) {
        const Load *load = placer->loads->pdata[i];
        // A tie goes to the later one, which outlasts an early boot mapping.
        if (load->trusted == trusted &&
            (!largest || load->matching_pages >= largest->matching_pages))
            largest = load;
    }
    return largest;
}

const Load *placer_main_load(const Placer *placer)
{
    if (placer->by_symbols)
        return map_placer_main_load(placer->by_symbols);
    return largest_load(placer, true);
}

bool placer_saw_its_code(const Placer *placer)
{
    if (placer->by_symbols)
        return placer_main_load(placer) != NULL;
    return placer->loads->len > 0;
}

// Whether code has moved, in a program that is otherwise this one. Another program may share a
// library with it, as a kernel's decompressor does, but then most of its pages are unlike the file.
static bool shows_another_build(const Placer *placer, const Load *load)
{
    uint32_t doubts = count_doubts(placer, load);
    uint32_t unlike = 0;
    for (unsigned i = 0; i < placer->unclaimed->len; i++) {
        const CodePage *page = placer->unclaimed->pdata[i];
        unlike += page->space == load->space &&
                  code_map_find(placer->code, page->address + page->first_pc - load->offset);
    }
    return doubts > 0 && doubts + load->matching_pages + load->rewritten_pages >= unlike;
}

char *placer_warning(const Placer *placer)
{
    if (placer->by_symbols)
        return map_placer_warning(placer->by_symbols);
    const char *path = image_path(placer->image);
    const Load *trusted = largest_load(placer, true);
    const Load *refused = largest_load(placer, false);
    if (trusted) {
        uint32_t doubts = count_doubts(placer, trusted);
        if (refused && refused->stale && refused->matching_pages > trusted->matching_pages)
            doubts += refused->matching_pages;
        if (doubts == 0 && trusted->rewritten_pages == 0)
            return NULL;
        if (doubts == 0)
            return g_strdup_printf("%s differs too much from %" PRIu32 " of the code pages seen "
                                   "to name them; no code has moved, so the guest may have "
                                   "rewritten them itself",
                                   path, trusted->rewritten_pages);
        return g_strdup_printf("%s may be another build than the one that ran: %" PRIu32
                               " of the code pages seen did not fit it, and have no names",
                               path, doubts);
    }
    if (image_is_object(placer->image) && !image_is_linux_module(placer->image))
        return g_strdup_printf("%s is an object file that is not linked, and does not match the "
                               "code that ran; give the linked kernel",
                               path);
    if (!refused && image_is_linux_module(placer->image))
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
    if (refused->stale)
        return g_strdup_printf("%s does not match the code that ran, so it gives no names: it "
                               "looks like another build of it; give the file that was booted",
                               path);
    return g_strdup_printf("%s does not match the code that ran at offset 0x%" PRIx64 ", so it "
                           "gives no names; it ran at offset 0x%" PRIx64 ", which qprof finds if "
                           "you give none",
                           path, placer->expected_offset, refused->offset);
}
