#include "placement/placer.h"

#include <inttypes.h>

#include "placement/code_index.h"
#include "placement/map_placer.h"
#include "placement/page_match.h"

// How many equal bytes show a new offset to be no coincidence: anywhere, and where there is
// other reason to believe it.
#define AMPLE_EQUAL_BYTES 256
#define FAIR_EQUAL_BYTES 32

// What a new page is held against. Processes inherit each other's address spaces, so without bounds
// each page would cost more than the one before. A page that shows its own offset needs neither.
#define KERNEL_LOADS 256
#define KERNEL_UNCLAIMED 8192
#define PROGRAM_LOADS 8
#define PROGRAM_UNCLAIMED 256

#define GLANCE_BYTES 16

// One address space.
typedef struct {
    uint64_t id;
    GPtrArray *loads;     // oldest first
    GPtrArray *unclaimed; // CodePages that a load found later may yet explain, oldest first
} Space;

struct Placer {
    MapPlacer *by_symbols; // for a file without code bytes, in place of all the rest
    const Image *image;
    const CodeMap *code;
    CodeIndex *index;
    bool offset_given;
    uint64_t expected_offset; // the given one, else 0
    GPtrArray *loads;         // owns all, of every space
    GHashTable *spaces;       // a set of Spaces, by id
    GHashTable *claims;       // CodePage to PageHit
};

typedef struct {
    uint64_t offset;
    PageMatch match;
} Fit;

static void space_free(void *data)
{
    Space *space = data;
    g_ptr_array_unref(space->loads);
    g_ptr_array_unref(space->unclaimed);
    g_free(space);
}

static void load_free(void *load)
{
    g_ptr_array_unref(((Mapping *)load)->pages);
    g_free(load);
}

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
    placer->loads = g_ptr_array_new_with_free_func(load_free);
    placer->claims = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    placer->spaces = g_hash_table_new_full(g_int64_hash, g_int64_equal, space_free, NULL);
    return placer;
}

void placer_free(Placer *placer)
{
    if (placer->by_symbols) {
        map_placer_free(placer->by_symbols);
        g_free(placer);
        return;
    }
    g_hash_table_unref(placer->spaces);
    g_hash_table_unref(placer->claims);
    g_ptr_array_unref(placer->loads);
    code_index_free(placer->index);
    g_free(placer);
}

// NULL until it has had a page.
static Space *find_space(const Placer *placer, uint64_t id)
{
    return g_hash_table_lookup(placer->spaces, &id);
}

static Space *open_space(Placer *placer, uint64_t id)
{
    Space *space = find_space(placer, id);
    if (!space) {
        space = g_new(Space, 1);
        *space = (Space){id, g_ptr_array_new(), g_ptr_array_new()};
        g_hash_table_add(placer->spaces, space);
    }
    return space;
}

static Mapping *find_load(const Placer *placer, uint64_t offset, uint64_t space_id)
{
    const Space *space = find_space(placer, space_id);
    for (unsigned i = 0; space && i < space->loads->len; i++) {
        Mapping *load = space->loads->pdata[i];
        if (load->offset == offset)
            return load;
    }
    return NULL;
}

// In a full space the load with the fewest pages gives way. It keeps its claims.
static Mapping *add_load(Placer *placer, Space *space, uint64_t offset)
{
    Mapping **loads = (Mapping **)space->loads->pdata;
    if (space->loads->len == (space->id ? PROGRAM_LOADS : KERNEL_LOADS)) {
        unsigned least = 0;
        for (unsigned i = 1; i < space->loads->len; i++)
            least = loads[i]->matching_pages < loads[least]->matching_pages ? i : least;
        g_ptr_array_remove_index(space->loads, least);
    }
    Mapping *load = g_new(Mapping, 1);
    *load = (Mapping){.offset = offset, .space = space->id, .pages = g_ptr_array_new()};
    g_ptr_array_add(placer->loads, load);
    g_ptr_array_add(space->loads, load);
    return load;
}

static void add_unclaimed(Space *space, const CodePage *page)
{
    unsigned kept = space->id ? PROGRAM_UNCLAIMED : KERNEL_UNCLAIMED;
    if (space->unclaimed->len == 2 * kept)
        g_ptr_array_remove_range(space->unclaimed, 0, kept);
    g_ptr_array_add(space->unclaimed, (void *)page);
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

static Fit find_best_fit(const Placer *placer, const Space *space, const CodePage *page)
{
    Fit best = {0};
    for (unsigned i = 0; i < space->loads->len; i++)
        try_offset(placer, page, ((const Mapping *)space->loads->pdata[i])->offset, &best);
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

// Whether the file has the page's code a second time, a whole number of pages away.
static bool is_repeated(const Placer *placer, const CodePage *page, uint64_t offset)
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

static void count_page(Placer *placer, Mapping *load, const CodePage *page, const PageMatch *match)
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
    // Its frames may have come from either place.
    if (page->floating && is_repeated(placer, page, load->offset))
        return;
    g_ptr_array_add(load->pages, (void *)page);
    PageHit *claim = g_new(PageHit, 1);
    *claim = (PageHit){load, match->equal, match->different};
    g_hash_table_insert(placer->claims, (void *)page, claim);
}

// Pages with little code, or many patches, cannot show their offset but can confirm it.
static void claim_earlier_pages(Placer *placer, Space *space, Mapping *load)
{
    unsigned left = 0;
    for (unsigned i = 0; i < space->unclaimed->len; i++) {
        const CodePage *page = space->unclaimed->pdata[i];
        PageMatch match = match_page(placer, page, load->offset);
        if (match.verdict == MATCH_NONE)
            space->unclaimed->pdata[left++] = (void *)page;
        else
            count_page(placer, load, page, &match);
    }
    g_ptr_array_set_size(space->unclaimed, (gint)left);
}

// When a function grows, all that follows it moves. The file then seems to be loaded twice, a few
// bytes apart, which no loader does.
static bool are_rivals(const Placer *placer, const Mapping *a, const Mapping *b)
{
    uint64_t distance = MIN(a->offset - b->offset, b->offset - a->offset);
    return PAGE_OFFSET(distance) != 0 && distance < placer->code->total_bytes;
}

static uint32_t count_doubts(const Placer *placer, const Mapping *load)
{
    uint32_t doubts = load->other_build_pages;
    const GPtrArray *loads = find_space(placer, load->space)->loads;
    for (unsigned i = 0; i < loads->len; i++) {
        const Mapping *other = loads->pdata[i];
        if (are_rivals(placer, load, other))
            doubts += other->matching_pages + other->other_build_pages + other->rewritten_pages;
    }
    return doubts;
}

static void judge(const Placer *placer, Mapping *load, GPtrArray *changed)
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
    if (load->trusted != was_trusted)
        g_ptr_array_extend(changed, load->pages, NULL, NULL);
}

void placer_add_page(Placer *placer, const CodePage *page, GPtrArray *changed)
{
    if (placer->by_symbols) {
        map_placer_add_page(placer->by_symbols, page, changed);
        return;
    }
    Space *space = open_space(placer, page->space);
    Fit fit = find_best_fit(placer, space, page);
    if (fit.match.verdict == MATCH_NONE) {
        add_unclaimed(space, page);
        return;
    }

    Mapping *load = find_load(placer, fit.offset, page->space);
    if (!load) {
        load = add_load(placer, space, fit.offset);
        claim_earlier_pages(placer, space, load);
    }
    count_page(placer, load, page, &fit.match);
    if (load->trusted)
        g_ptr_array_add(changed, (void *)page);

    judge(placer, load, changed);
    for (unsigned i = 0; i < space->loads->len; i++) {
        if (are_rivals(placer, load, space->loads->pdata[i]))
            judge(placer, space->loads->pdata[i], changed);
    }
}

const PageHit *placer_claim(const Placer *placer, const CodePage *page)
{
    if (placer->by_symbols)
        return map_placer_claim(placer->by_symbols, page);
    const PageHit *claim = g_hash_table_lookup(placer->claims, page);
    return claim && claim->load->trusted ? claim : NULL;
}

static const Mapping *largest_load(const Placer *placer, bool trusted)
{
    const Mapping *largest = NULL;
    for (unsigned i = 0; i < placer->loads->len; i++) {
        const Mapping *load = placer->loads->pdata[i];
        // A tie goes to the later one, which outlasts an early boot mapping.
        if (load->trusted == trusted &&
            (!largest || load->matching_pages >= largest->matching_pages))
            largest = load;
    }
    return largest;
}

const Mapping *placer_main_load(const Placer *placer)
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
static bool shows_another_build(const Placer *placer, const Mapping *load)
{
    uint32_t doubts = count_doubts(placer, load);
    uint32_t unlike = 0;
    const GPtrArray *unclaimed = find_space(placer, load->space)->unclaimed;
    for (unsigned i = 0; i < unclaimed->len; i++) {
        const CodePage *page = unclaimed->pdata[i];
        unlike +=
            code_map_find(placer->code, page->address + page->first_pc - load->offset) != NULL;
    }
    return doubts > 0 && doubts + load->matching_pages + load->rewritten_pages >= unlike;
}

char *placer_warning(const Placer *placer)
{
    if (placer->by_symbols)
        return map_placer_warning(placer->by_symbols);
    const char *path = image_path(placer->image);
    const Mapping *trusted = largest_load(placer, true);
    const Mapping *refused = largest_load(placer, false);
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
