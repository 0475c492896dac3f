#include "placement/signature.h"

#define PROBE_BYTES 32
#define PROBE_PATCHED_BYTES 12
#define TELLING_BYTES 32 // fewer are too often the same in unrelated code

void surroundings_read(Surroundings *surroundings, const CodeRange *range, uint64_t address)
{
    uint64_t at = address - range->address;
    uint32_t before = surroundings->before = MIN(at, PAGE_BYTES);
    uint32_t after = surroundings->after = MIN(range->size - at, PAGE_BYTES);
    memcpy(surroundings->bytes + PAGE_BYTES - before, range->bytes + at - before, before + after);
    surroundings->has_wildcards = range->wildcards != NULL;
    if (range->wildcards)
        memcpy(surroundings->wildcards + PAGE_BYTES - before, range->wildcards + at - before,
               before + after);
}

bool signature_may_begin(const Signature *signature, const uint8_t *code, size_t size)
{
    const Surroundings *own = &signature->own;
    unsigned different = 0;
    size = MIN(size, MIN(own->after, PROBE_BYTES));
    for (size_t i = 0; i < size && different <= PROBE_PATCHED_BYTES; i++)
        different += code[i] != own->bytes[PAGE_BYTES + i] && !own->wildcards[PAGE_BYTES + i];
    return different <= PROBE_PATCHED_BYTES;
}

static PageMatch compare(const Surroundings *expected, const CodePage *page, uint32_t at)
{
    uint32_t first = PAGE_BYTES - MIN(expected->before, PAGE_BYTES);
    CodeRange range = {first, PAGE_BYTES - first + MIN(expected->after, PAGE_BYTES),
                       expected->bytes + first,
                       expected->has_wildcards ? (uint8_t *)expected->wildcards + first : NULL};
    return page_match(&(CodeMap){&range, 1, range.size}, &(SymbolTable){0}, page,
                      (uint64_t)at - PAGE_BYTES);
}

static int score(PageMatch match)
{
    return (int)match.equal - (int)match.different;
}

Likeness signature_judge(const Signature *signature, const uint8_t *page, uint32_t at)
{
    if (signature->own.after == 0)
        return LIKENESS_UNSURE;
    CodePage running = {.isa = signature->isa};
    uint8_t bytes[PAGE_BYTES]; // the guest may write to the page meanwhile
    running.bytes = memcpy(bytes, page, PAGE_BYTES);
    PageMatch own = compare(&signature->own, &running, at);
    // Now and then a patch is long enough to look like another build's code.
    if (own.verdict != MATCH_SAME)
        return own.equal >= 4 * own.different ? LIKENESS_UNSURE : LIKENESS_OTHER;

    bool sure = own.equal >= TELLING_BYTES && signature->rival_count <= SIGNATURE_MAX_RIVALS;
    for (uint32_t i = 0; i < MIN(signature->rival_count, SIGNATURE_MAX_RIVALS); i++) {
        int rival_score = score(compare(&signature->rivals[i], &running, at));
        if (rival_score > score(own))
            return LIKENESS_OTHER;
        sure &= rival_score < score(own);
    }
    return sure ? LIKENESS_SAME : LIKENESS_UNSURE;
}
