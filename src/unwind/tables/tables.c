#include "unwind/tables/tables.h"

static Isa isa_of(Image *image)
{
    return elf_machine_isa(image_machine(image), image_word_bytes(image));
}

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

static Cursor section_cursor(Image *image, const char *name, uint64_t *address)
{
    size_t size = 0;
    const uint8_t *bytes = image_section(image, name, address, &size);
    return cursor_over(bytes, size);
}

void tables_read_orc(Tables *tables, Image *image)
{
    tables->orc_reader = rule_hooks(isa_of(image))->orc;
    if (!tables->orc_reader)
        return;
    OrcSections sections = {.entries = section_cursor(image, ".orc_unwind", NULL),
                            .header = section_cursor(image, ".orc_header", NULL)};
    sections.addresses = section_cursor(image, ".orc_unwind_ip", &sections.addresses_at);
    if (cursor_left(&sections.entries) == 0)
        return;
    tables->orc = tables->orc_reader->read(&sections, &tables->orc_refusal);
    g_prefix_error(&tables->orc_refusal, "the ORC table of %s ", image_path(image));
}

void tables_clear(Tables *tables)
{
    if (tables->orc)
        tables->orc_reader->release(tables->orc);
    g_clear_error(&tables->orc_refusal);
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

Rule tables_orc_rule(const Tables *tables, uint64_t address, bool is_no_thunk)
{
    return tables->orc_reader->rule(tables->orc, address, is_no_thunk);
}

bool tables_have_body_table(Image *image)
{
    const RuleHooks *hooks = rule_hooks(isa_of(image));
    return hooks->has_body_table && hooks->has_body_table(image);
}

bool tables_have_body_rule(Image *image, uint64_t address)
{
    const RuleHooks *hooks = rule_hooks(isa_of(image));
    Rule rule;
    return hooks->body_rule && hooks->body_rule(image, address, isa_of(image), &rule);
}
