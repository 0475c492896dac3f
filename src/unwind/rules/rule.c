#include "unwind/rules/rule.h"

Rule rule_new(RuleKind kind, Isa isa)
{
    const IsaInfo *info = isa_info(isa);
    Rule rule = {.kind = kind, .cfa = PLACE_NONE, .pc = PLACE_NONE, .status = PLACE_NONE};
    for (unsigned reg = 0; reg < REG_COUNT; reg++) {
        unsigned machine = isa_machine_register(info, reg);
        bool general = machine < MACHINE_ZERO;
        bool kept = general ? info->kept_by_calls >> machine & 1
                            : machine != MACHINE_UNKNOWN && kind != RULE_TRAP;
        rule.registers[reg] = kept && reg != REG_SP ? place_value(reg, 0) : PLACE_NONE;
    }
    return rule;
}

void rule_lose_saved_registers(Rule *rule, Isa isa)
{
    for (unsigned number = 0; number < isa_info(isa)->general_count; number++)
        rule->registers[REG_GENERAL + number] = PLACE_NONE;
}

Rule rule_just_called(Isa isa)
{
    const IsaInfo *info = isa_info(isa);
    Rule rule = rule_new(RULE_CALL, isa);
    rule.flags = RULE_ASSUMED;
    rule.pc = info->calls_push ? place_saved(REG_SP, 0, info->word_bytes) : place_value(REG_LR, 0);
    rule.registers[REG_SP] = place_value(REG_SP, info->calls_push ? info->word_bytes : 0);
    return rule;
}

Rule rule_frame_record(Isa isa)
{
    const IsaInfo *info = isa_info(isa);
    Register record = info->record_register;
    Rule rule = rule_new(RULE_CALL, isa);
    rule.pc = place_saved(record, info->record_return, info->word_bytes);
    rule.registers[record] = place_saved(record, info->record_link, info->word_bytes);
    rule_lose_saved_registers(&rule, isa);
    if (info->record_caller_sp >= 0)
        rule.registers[REG_SP] = place_value(record, info->record_caller_sp);
    return rule;
}

bool rule_saves_record(const Rule *rule, const IsaInfo *info)
{
    Place link = rule->registers[info->record_register];
    return link.bytes && rule->pc.bytes && link.base == rule->pc.base &&
           (uint64_t)link.offset - (uint64_t)info->record_link ==
               (uint64_t)rule->pc.offset - (uint64_t)info->record_return;
}

Place rule_resolve(const Rule *rule, Place place)
{
    if (place.base == BASE_CFA && !rule->cfa.bytes) {
        place.base = rule->cfa.base;
        place.offset = (int64_t)((uint64_t)place.offset + (uint64_t)rule->cfa.offset);
    }
    return place;
}
