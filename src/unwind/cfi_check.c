#include "unwind/cfi_check.h"

#include <string.h>

// In terms of a register, unless the anchor is loaded from memory.
static Place resolve(const Rule *rule, Place place)
{
    if (place.base == BASE_ANCHOR && !rule->anchor.bytes) {
        place.base = rule->anchor.base;
        place.offset = (int64_t)((uint64_t)place.offset + (uint64_t)rule->anchor.offset);
    }
    return place;
}

static bool same_place(Place a, Place b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static bool agree_on(const Rule *a, const Rule *b, Register reg)
{
    return same_place(resolve(a, a->registers[reg]), resolve(b, b->registers[reg]));
}

static bool agree(const Rule *a, const Rule *b, const IsaInfo *info)
{
    return same_place(resolve(a, a->pc), resolve(b, b->pc)) && agree_on(a, b, REG_SP) &&
           agree_on(a, b, info->record_register);
}

static bool claims_no_frame(const Rule *rule, const IsaInfo *info)
{
    return same_place(rule->anchor, place_value(REG_SP, info->calls_push ? info->word_bytes : 0));
}

static Rule with_flags(Rule rule, uint32_t flags)
{
    rule.flags |= flags;
    return rule;
}

Rule cfi_check(const Rule *stated, const ScanRequest *request, const ScanExit *exit)
{
    const IsaInfo *info = isa_info(request->isa);
    if (stated->kind != RULE_CALL)
        return *stated;
    Rule standing = with_flags(*stated, exit->rule.flags & RULE_HAS_RECORD);
    bool frameless = claims_no_frame(stated, info);
    if ((!exit->certain && !frameless) ||
        (exit->rule.kind == RULE_CALL && agree(stated, &exit->rule, info)))
        return standing;

    // The way in decides between the two: even a way out without calls may be one that never runs.
    Rule from_entry;
    bool built_frame = false;
    bool entered = scan_from_entry(request, &from_entry, &built_frame);
    if (entered && agree(stated, &from_entry, info))
        return standing;
    if (exit->certain)
        return with_flags(exit->rule, RULE_FROM_TABLE);
    return entered && built_frame ? with_flags(from_entry, RULE_FROM_TABLE) : standing;
}
