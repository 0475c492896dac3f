#include "image/page_match.h"

PageMatch page_match(const CodeMap *code, const SymbolTable *symbols, const CodePage *page,
                     uint64_t offset)
{
    PageMatch match = {0};
    for (unsigned at = 0; at < PAGE_BYTES; at++) {
        uint64_t address = page->address + at - offset;
        const CodeRange *range = code_map_find(code, address);
        if (!range)
            continue;
        if (range->bytes[address - range->address] == page->bytes[at])
            match.equal++;
        else
            match.different++;
    }
    if (match.equal > 2 * match.different)
        match.verdict = MATCH_SAME;
    return match;
}
