#include "unwind/tables/tables.h"

#include <elf.h>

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
    if (image_machine(image) != EM_X86_64)
        return;
    OrcSections sections = {.entries = section_cursor(image, ".orc_unwind", NULL),
                            .header = section_cursor(image, ".orc_header", NULL)};
    sections.addresses = section_cursor(image, ".orc_unwind_ip", &sections.addresses_at);
    if (cursor_left(&sections.entries) == 0)
        return;
    tables->orc = orc_table_new(&sections, &tables->orc_refusal);
    g_prefix_error(&tables->orc_refusal, "the ORC table of %s ", image_path(image));
}

void tables_clear(Tables *tables)
{
    orc_table_free(tables->orc);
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
