#include "unwind/tables.h"

static CfiTable *read_cfi(Image *image, const char *name, bool is_eh_frame)
{
    CfiSection section = {.is_eh_frame = is_eh_frame, .word_bytes = image_word_bytes(image)};
    section.bytes = image_section(image, name, &section.address, &section.size);
    if (!section.bytes)
        return NULL;
    uint64_t start;
    image_function_range(image, 0, &start, &section.end_of_code_at_zero);
    return cfi_table_new(&section);
}

void tables_read_cfi(Tables *tables, Image *image)
{
    tables->eh_frame = read_cfi(image, ".eh_frame", true);
    tables->debug_frame = read_cfi(image, ".debug_frame", false);
    if (!tables->debug_frame)
        tables->debug_frame = read_cfi(image, ".zdebug_frame", false);
}

void tables_clear(Tables *tables)
{
    cfi_table_free(tables->eh_frame);
    cfi_table_free(tables->debug_frame);
}

Rule tables_cfi_rule(const Tables *tables, Isa isa, uint64_t address)
{
    Rule rule = rule_new(RULE_NONE, isa);
    if (tables->eh_frame)
        rule = cfi_table_rule(tables->eh_frame, isa, address);
    if (rule.kind == RULE_NONE && tables->debug_frame)
        rule = cfi_table_rule(tables->debug_frame, isa, address);
    return rule;
}
