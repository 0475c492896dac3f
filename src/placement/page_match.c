// A patch replaces a few instructions and leaves the rest where it was. A rebuild moves code, or
// rewrites long stretches of it. So the shape of the differences decides, not only their number.
#include "placement/page_match.h"

#include "arch/isa.h"

#define WORD_BYTES 8

// The most that patches change, and the least that another build still shares.
#define MAX_PATCHED_PERCENT 40
#define MIN_LIKENESS_PERCENT 35

#define CHANGED_WORD_BYTES 5 // a word with this many different bytes counts as changed
#define REWRITTEN_WORDS 6    // so many changed words in a row are no patch
#define MOVED_BYTES 32       // so many bytes that stand elsewhere nearby have moved
#define MOVE_REACH 512

#define SMALL_FILE_BYTES 65536
#define MIN_FUNCTION_BYTES 16 // shorter ones are too often alike to be judged alone
#define SWAP_REACH 32         // symbols on either side

// The part of a page that one of the file's code ranges covers.
typedef struct {
    const CodeRange *range;
    uint64_t address; // in the file
    size_t size;
    const uint8_t *running;
    const uint8_t *expected;
} Overlap;

static bool find_overlap(const CodeRange *range, const CodePage *page, uint64_t offset,
                         Overlap *overlap)
{
    // The differences wrap around, so that a page may begin below the file's address 0.
    uint64_t page_address = page->address - offset;
    uint64_t into_range = page_address - range->address;
    uint64_t into_page = range->address - page_address;
    if (into_range < range->size)
        into_page = 0;
    else if (into_page < PAGE_BYTES)
        into_range = 0;
    else
        return false;
    *overlap = (Overlap){.range = range,
                         .address = range->address + into_range,
                         .size = MIN(range->size - into_range, PAGE_BYTES - into_page),
                         .running = page->bytes + into_page,
                         .expected = range->bytes + into_range};
    return true;
}

static uint64_t load_word(const uint8_t *bytes)
{
    uint64_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return word;
}

// Zeros, traps and no-ops: room for alignment, for patches or for variables.
static bool is_padding(uint64_t word)
{
    return (uint32_t)word == word >> 32;
}

static unsigned count_nonzero_bytes(uint64_t word)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t top_bits = ((word & 0x7f * ones) + 0x7f * ones) | word;
    return ((top_bits >> 7) & ones) * ones >> 56;
}

static size_t count_wildcards(const Overlap *overlap, size_t at, size_t size)
{
    const CodeRange *range = overlap->range;
    if (!range->wildcards)
        return 0;
    uint64_t word = 0;
    memcpy(&word, range->wildcards + (overlap->expected - range->bytes) + at, size);
    return count_nonzero_bytes(word);
}

// Wildcards have been made equal by now, and are not counted.
static void count_bytes(const Overlap *overlap, PageMatch *match)
{
    size_t at = 0;
    for (; at + WORD_BYTES <= overlap->size; at += WORD_BYTES) {
        uint64_t expected = load_word(overlap->expected + at);
        if (is_padding(expected))
            continue;
        unsigned different = count_nonzero_bytes(expected ^ load_word(overlap->running + at));
        match->different += different;
        match->equal += WORD_BYTES - different - count_wildcards(overlap, at, WORD_BYTES);
    }
    for (; at < overlap->size; at++) {
        match->different += overlap->expected[at] != overlap->running[at];
        match->equal +=
            overlap->expected[at] == overlap->running[at] && !count_wildcards(overlap, at, 1);
    }
}

// Whether the running bytes at `at` stand a little earlier or later in the file.
static bool has_moved(const Overlap *overlap, size_t at)
{
    const uint8_t *running = overlap->running + at;
    if (is_padding(load_word(running)) || is_padding(load_word(running + WORD_BYTES)))
        return false;
    const CodeRange *range = overlap->range;
    uint64_t here = overlap->address + at - range->address;
    uint64_t from = here - MIN(here, MOVE_REACH);
    uint64_t to = MIN(here + MOVE_REACH, range->size);
    return memmem(range->bytes + from, to - from, running, MIN(MOVED_BYTES, overlap->size - at));
}

// Returns whether code has moved, and sets *rewritten if a long stretch has changed.
static bool has_moved_code(const Overlap *overlap, bool *rewritten)
{
    unsigned run = 0;
    for (size_t at = 0; at + WORD_BYTES <= overlap->size; at += WORD_BYTES) {
        uint64_t expected = load_word(overlap->expected + at);
        uint64_t changes = expected ^ load_word(overlap->running + at);
        bool changed = !is_padding(expected) && count_nonzero_bytes(changes) >= CHANGED_WORD_BYTES;
        run = changed ? run + 1 : 0;
        *rewritten |= run >= REWRITTEN_WORDS;
        if (run >= 2 && has_moved(overlap, at - WORD_BYTES))
            return true;
    }
    return false;
}

// A function that has moved keeps its bytes, but for displacements, which come out as those of the
// function whose place it took if the two have one shape.
static bool is_blend(const Overlap *function, const uint8_t *neighbour)
{
    for (size_t at = 0; at < function->size; at++) {
        if (function->running[at] != neighbour[at] &&
            function->running[at] != function->expected[at])
            return false;
    }
    return true;
}

static bool is_copy_of_neighbour(const Overlap *function, const SymbolTable *table, size_t index,
                                 bool blend_suffices)
{
    const CodeRange *range = function->range;
    size_t last = MIN(index + SWAP_REACH, table->count - 1);
    for (size_t i = index - MIN(index, SWAP_REACH); i <= last; i++) {
        const Symbol *other = &table->symbols[i];
        uint64_t into_range = other->start - range->address;
        if (other->end - other->start != function->size || into_range >= range->size)
            continue;
        const uint8_t *neighbour = range->bytes + into_range;
        if (blend_suffices ? is_blend(function, neighbour)
                           : memcmp(neighbour, function->running, function->size) == 0)
            return true;
    }
    return false;
}

static bool is_mostly_different(const Overlap *part)
{
    PageMatch match = {0};
    count_bytes(part, &match);
    return match.different > match.equal && match.different >= MIN_FUNCTION_BYTES / 2;
}

// Functions of one shape that have traded places differ in a few bytes only, as if patched.
// A small file offers little other evidence, so its functions are judged more strictly.
static bool has_replaced_function(const Overlap *overlap, const SymbolTable *table, bool small_file)
{
    for (size_t i = symbol_table_next(table, overlap->address); i < table->count; i++) {
        const Symbol *symbol = &table->symbols[i];
        if (symbol->end > overlap->address + overlap->size)
            break;
        if (symbol->start < overlap->address || symbol->end - symbol->start < MIN_FUNCTION_BYTES)
            continue;
        uint64_t at = symbol->start - overlap->address;
        Overlap function = {.range = overlap->range,
                            .size = symbol->end - symbol->start,
                            .running = overlap->running + at,
                            .expected = overlap->expected + at};
        if (memcmp(function.running, function.expected, function.size) == 0)
            continue;
        if (is_copy_of_neighbour(&function, table, i, small_file) ||
            (small_file && is_mostly_different(&function)))
            return true;
    }
    return false;
}

static PageMatch compare(const CodeMap *code, const SymbolTable *symbols, const CodePage *page,
                         uint64_t offset)
{
    PageMatch match = {.verdict = MATCH_NONE};
    Overlap overlap;
    for (size_t i = 0; i < code->count; i++) {
        if (find_overlap(&code->ranges[i], page, offset, &overlap))
            count_bytes(&overlap, &match);
    }
    uint32_t compared = match.equal + match.different;
    if (compared == 0 || match.equal * 100 < compared * MIN_LIKENESS_PERCENT)
        return match;

    bool rewritten = match.different * 100 > compared * MAX_PATCHED_PERCENT;
    bool small_file = code->total_bytes < SMALL_FILE_BYTES;
    bool moved = false;
    for (size_t i = 0; i < code->count && match.different > 0 && !moved; i++) {
        if (find_overlap(&code->ranges[i], page, offset, &overlap))
            moved = has_moved_code(&overlap, &rewritten) ||
                    has_replaced_function(&overlap, symbols, small_file);
    }
    match.verdict = moved || rewritten ? MATCH_OTHER_BUILD : MATCH_SAME;
    match.may_be_patched = rewritten && !moved && !small_file;
    return match;
}

// A branch may also be given a new target, as a return is with another thunk. Its function then
// can come out equal to a neighbour of the same shape, as if the two had traded places.
static void restore_branches(const IsaInfo *info, const Overlap *overlap, uint8_t *running,
                             bool targets_too)
{
    for (size_t at = 0; at < overlap->size; at++) {
        if (targets_too || running[at] != overlap->expected[at])
            memcpy(running + at, overlap->expected + at,
                   info->patched_branch_bytes(overlap->expected + at, overlap->size - at,
                                              running[at]));
    }
}

typedef struct {
    CodePage page;
    uint8_t bytes[PAGE_BYTES];
} PageCopy;

static const CodePage *copy_page(PageCopy *copy, const CodePage *page)
{
    copy->page = *page;
    copy->page.bytes = memcpy(copy->bytes, page->bytes, PAGE_BYTES);
    return &copy->page;
}

// Returns `page`, or else `copy` with the file's bytes put back where the loader writes.
static const CodePage *undo_relocations(const CodeMap *code, const CodePage *page, uint64_t offset,
                                        PageCopy *copy)
{
    Overlap overlap;
    for (size_t i = 0; i < code->count; i++) {
        const CodeRange *range = &code->ranges[i];
        if (!range->wildcards || !find_overlap(range, page, offset, &overlap))
            continue;
        const uint8_t *wildcards = range->wildcards + (overlap.expected - range->bytes);
        uint8_t *running = copy->bytes + (overlap.running - page->bytes);
        if (page != &copy->page)
            page = copy_page(copy, page);
        for (size_t at = 0; at < overlap.size; at++)
            running[at] = wildcards[at] ? overlap.expected[at] : running[at];
    }
    return page;
}

PageMatch page_match(const CodeMap *code, const SymbolTable *symbols, const CodePage *page,
                     uint64_t offset)
{
    PageCopy unrelocated;
    page = undo_relocations(code, page, offset, &unrelocated);
    PageMatch match = compare(code, symbols, page, offset);
    const IsaInfo *info = isa_info(page->isa);
    if (match.verdict != MATCH_OTHER_BUILD || !info->patched_branch_bytes)
        return match;

    // A kernel may patch the call that begins each function and the jump that ends it, and a row of
    // tiny functions has little else. Such a page is judged again with its branches put back.
    PageCopy restored;
    page = copy_page(&restored, page);
    Overlap overlap;
    for (size_t i = 0; i < code->count; i++) {
        if (find_overlap(&code->ranges[i], page, offset, &overlap))
            restore_branches(info, &overlap, restored.bytes + (overlap.running - restored.bytes),
                             code->total_bytes >= SMALL_FILE_BYTES);
    }
    PageMatch again = compare(code, symbols, page, offset);
    match.may_be_patched |= again.may_be_patched;
    if (again.verdict == MATCH_SAME)
        match.verdict = MATCH_SAME;
    return match;
}
