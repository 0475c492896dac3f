#include "unwind/rule.h"

Rule rule_new(RuleKind kind, Isa isa)
{
    const IsaInfo *info = isa_info(isa);
    Rule rule = {.kind = kind, .anchor = PLACE_NONE, .pc = PLACE_NONE, .status = PLACE_NONE};
    for (unsigned reg = 0; reg < REG_GENERAL; reg++) {
        unsigned machine = info->machine[reg];
        bool general = machine < MACHINE_ZERO;
        bool kept = general ? info->kept_by_calls >> machine & 1
                            : machine != MACHINE_UNKNOWN && kind != RULE_TRAP;
        rule.registers[reg] = kept && reg != REG_SP ? place_value(reg, 0) : PLACE_NONE;
    }
    return rule;
}

Rule rule_frame_record(Isa isa)
{
    const IsaInfo *info = isa_info(isa);
    Register record = info->record_register;
    Rule rule = rule_new(RULE_CALL, isa);
    rule.pc = place_saved(record, info->record_return, info->word_bytes);
    rule.registers[record] = place_saved(record, info->record_link, info->word_bytes);
    if (info->record_caller_sp >= 0)
        rule.registers[REG_SP] = place_value(record, info->record_caller_sp);
    return rule;
}
