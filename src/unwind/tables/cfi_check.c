#include "unwind/tables/cfi_check.h"

#include <string.h>

static bool same_place(Place a, Place b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static bool agree_on(const Rule *a, const Rule *b, Register reg)
{
    return same_place(rule_resolve(a, a->registers[reg]), rule_resolve(b, b->registers[reg]));
}

static bool agree(const Rule *a, const Rule *b, const IsaInfo *info)
{
    return same_place(rule_resolve(a, a->pc), rule_resolve(b, b->pc)) && agree_on(a, b, REG_SP) &&
           agree_on(a, b, info->record_register) && agree_on(a, b, REG_TRAP_SP);
}

static bool claims_no_frame(const Rule *rule, const IsaInfo *info)
{
    return same_place(rule->cfa, place_value(REG_SP, info->calls_push ? info->word_bytes : 0));
}

// Tables leave out the scratch registers, in which a caller of its own helper may keep its link.
static Rule with_spare_registers(Rule rule, const ScanExit *exit)
{
    for (Register reg = 0; reg < REG_COUNT && exit->certain; reg++) {
        if (rule.registers[reg].base == BASE_NONE &&
            same_place(exit->rule.registers[reg], place_value(reg, 0)))
            rule.registers[reg] = place_value(reg, 0);
    }
    return rule;
}

static bool is_copy(Place place, Register reg)
{
    return place.base < REG_COUNT && place.base != reg &&
           (place.bytes ? place.base == REG_SP || place.base == REG_FP : !place.offset) &&
           !place.then_add;
}

// A handler that lets other traps happen keeps its own trap's pc and status, and puts them back
// before it returns. No table tells of that, and the CPU's registers may be another trap's by now.
static Rule with_kept_trap(Rule rule, const ScanExit *exit)
{
    Place pc = rule_resolve(&exit->rule, exit->rule.registers[REG_TRAP_PC]);
    Place status = rule_resolve(&exit->rule, exit->rule.registers[REG_TRAP_STATUS]);
    if (exit->rule.kind == RULE_CALL && is_copy(pc, REG_TRAP_PC) &&
        is_copy(status, REG_TRAP_STATUS)) {
        rule.registers[REG_TRAP_PC] = pc;
        rule.registers[REG_TRAP_STATUS] = status;
    }
    return rule;
}

static Rule choose(const Rule *stated, const ScanRequest *request, const ScanExit *exit)
{
    const IsaInfo *info = isa_info(request->isa);
    if (stated->kind != RULE_CALL)
        return *stated;
    // A helper that returns by another register may build its caller's frame. That caller is
    // unwound as if the helper had finished, which no table describes.
    if (exit->certain && !exit->rule.pc.bytes && exit->rule.pc.base != REG_LR)
        return exit->rule;
    if (stated->pc.base == REG_ALT && !stated->pc.bytes && !info->calls_push && !info->banking &&
        exit->rule.kind == RULE_NONE && !request->is_return)
        return exit->rule;
    if (exit->rule.kind == RULE_CALL && agree(stated, &exit->rule, info))
        return with_spare_registers(*stated, exit);
    if (!exit->certain && !claims_no_frame(stated, info))
        return *stated;

    // The way in decides between the two: even a way out without calls may be one that never runs.
    ScanEntry entry = scan_from_entry(request);
    if (entry.rule.kind == RULE_CALL && agree(stated, &entry.rule, info))
        return exit->switches ? entry.rule : *stated;
    if (exit->certain)
        return exit->rule;
    if (entry.built_frame)
        return entry.rule;
    // The code has changed stacks or overwritten its link register, and the table does not say so.
    bool lost_link =
        request->is_return && stated->pc.base == REG_LR && entry.rule.kind == RULE_NONE;
    return entry.lost_stack || exit->switches || lost_link ? exit->rule : *stated;
}

Rule cfi_check(const Rule *stated, const ScanRequest *request, const ScanExit *exit)
{
    Rule rule = choose(stated, request, exit);
    return rule.kind == RULE_CALL ? with_kept_trap(rule, exit) : rule;
}
