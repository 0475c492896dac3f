// DWARF CFI, on sections put together here.
#include <glib.h>

#include "rule_fixture.h"
#include "unwind/tables/cfi.h"

#define START 0x1000
#define SECTION_AT 0x8000
#define TEXT(literal) (const uint8_t *)(literal), sizeof(literal) - 1

// Each is a CIE from its version on.
#define X86_64_CIE "\x01\0\x01\x78\x10\x0c\x07\x08\x90\x01"
#define I386_CIE "\x01\0\x01\x7c\x08\x0c\x04\x04\x88\x01"
#define A64_CIE "\x01\0\x04\x78\x1e\x0c\x1f\x00"
#define ARM_CIE "\x04\0\x04\0\x02\x7c\x0e\x0c\x0d\x00"
#define RISCV_CIE "\x03\0\x01\x7c\x01\x0c\x02\x00"

static void add_number(GByteArray *bytes, uint64_t value, unsigned size)
{
    g_byte_array_append(bytes, (const uint8_t *)&value, size);
}

static GByteArray *section_new(uint32_t id, const uint8_t *cie, size_t size)
{
    GByteArray *bytes = g_byte_array_new();
    add_number(bytes, 4 + size, 4);
    add_number(bytes, id, 4);
    return g_byte_array_append(bytes, cie, size);
}

static void add_fde(GByteArray *bytes, unsigned word, uint64_t start, uint64_t length,
                    const uint8_t *program, size_t size)
{
    add_number(bytes, 4 + 2 * word + size, 4);
    add_number(bytes, 0, 4);
    add_number(bytes, start, word);
    add_number(bytes, length, word);
    g_byte_array_append(bytes, program, size);
}

static Rule look_up(const GByteArray *bytes, CfiSection section, Isa isa, uint64_t address)
{
    // A copy of the exact size, so that the sanitizer sees any read past it.
    g_autofree uint8_t *copy = g_memdup2(bytes->data, bytes->len);
    section.bytes = copy;
    section.size = bytes->len;
    CfiTable *table = cfi_table_new(&section);
    Rule rule = table ? cfi_table_rule(table, isa, address) : rule_new(RULE_NONE, isa);
    cfi_table_free(table);
    return rule;
}

static Rule rule_in(Isa isa, const uint8_t *cie, size_t cie_size, const uint8_t *program,
                    size_t size, uint64_t offset)
{
    unsigned word = isa_info(isa)->word_bytes;
    g_autoptr(GByteArray) bytes = section_new(UINT32_MAX, cie, cie_size);
    add_fde(bytes, word, START, 0x100, program, size);
    return look_up(bytes, (CfiSection){.word_bytes = word}, isa, START + offset);
}
#define RULE(isa, cie, program, offset) rule_in(isa, TEXT(cie), TEXT(program), offset)

static void test_rows_follow_the_address(void **state)
{
#define FRAMED "\x41\x0e\x10\x86\x02\x43\x0d\x06\x4a\x0a\x0c\x07\x08\xc6\x41\x0b"
    const struct {
        uint64_t offset;
        Place cfa;
        bool saved;
    } rows[] = {
        {0, place_value(REG_SP, 8), false},  {1, place_value(REG_SP, 16), true},
        {13, place_value(REG_FP, 16), true}, {14, place_value(REG_SP, 8), false},
        {15, place_value(REG_FP, 16), true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        Rule rule = RULE(ISA_X86_64, X86_64_CIE, FRAMED, rows[i].offset);
        ASSERT_PLACE(rule.cfa, rows[i].cfa);
        ASSERT_PLACE(rule.pc, place_saved(BASE_CFA, -8, 8));
        ASSERT_PLACE(rule.registers[REG_FP],
                     rows[i].saved ? place_saved(BASE_CFA, -16, 8) : place_value(REG_FP, 0));
    }
    assert_int_equal(RULE(ISA_X86_64, X86_64_CIE, FRAMED, 0x100).kind, RULE_NONE);
}

static void test_link_registers(void **state)
{
    // It signs its return address, then saves it.
#define SIGNING "\x41\x2d\x41\x0e\x20\x9d\x04\x9e\x03"
    ASSERT_PLACE(RULE(ISA_A64, A64_CIE, SIGNING, 4).pc, place_value(REG_LR, 0));
    Rule rule = RULE(ISA_A64, A64_CIE, SIGNING, 8);
    ASSERT_PLACE(rule.pc, place_saved(BASE_CFA, -24, 8));
    ASSERT_PLACE(rule.registers[REG_FP], place_saved(BASE_CFA, -32, 8));

    rule = RULE(ISA_THUMB, ARM_CIE, "\x0c\x07\x08\x8e\x01\x87\x02", 0);
    ASSERT_PLACE(rule.cfa, place_value(REG_ALT, 8));
    ASSERT_PLACE(rule.pc, place_saved(BASE_CFA, -4, 4));

    rule = RULE(ISA_RV32, RISCV_CIE, "\x0e\x10\x81\x01\x88\x02", 0);
    ASSERT_PLACE(rule.cfa, place_value(REG_SP, 16));
    ASSERT_PLACE(rule.registers[REG_FP], place_saved(BASE_CFA, -8, 4));
}

static void test_a_realigned_stack(void **state)
{
    Rule rule = RULE(ISA_X86_32, I386_CIE, "\x10\x05\x02\x75\x00\x0f\x03\x75\x78\x06", 0);
    ASSERT_PLACE(rule.cfa, place_saved(REG_FP, -8, 4));
    ASSERT_PLACE(rule.registers[REG_FP], place_saved(REG_FP, 0, 4));
}

static void test_the_plt(void **state)
{
#define PLT "\x0f\x0b\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22"
    ASSERT_PLACE(RULE(ISA_X86_64, X86_64_CIE, PLT, 0x16).cfa, place_value(REG_SP, 8));
    ASSERT_PLACE(RULE(ISA_X86_64, X86_64_CIE, PLT, 0x1b).cfa, place_value(REG_SP, 16));
}

static void test_an_undefined_return_address_ends_the_stack(void **state)
{
    assert_int_equal(RULE(ISA_X86_64, X86_64_CIE, "\x07\x10", 0).kind, RULE_END);
    assert_int_equal(RULE(ISA_RV64, RISCV_CIE, "\x07\x01", 0).kind, RULE_END);
}

static void test_what_cannot_be_followed_gives_no_rule(void **state)
{
    assert_int_equal(RULE(ISA_X86_64, X86_64_CIE, "\x0d\x11", 0).kind, RULE_NONE); // from xmm0
    assert_int_equal(RULE(ISA_X86_64, X86_64_CIE, "\x0b", 0).kind, RULE_NONE);
    assert_int_equal(RULE(ISA_X86_64, X86_64_CIE, "\x3f\x00", 0).kind, RULE_NONE);
    assert_int_equal(RULE(ISA_X86_64, X86_64_CIE, "\x0f\x01\x22", 0).kind, RULE_NONE);
    assert_int_equal(RULE(ISA_X86_64, I386_CIE, "", 0).kind, RULE_NONE);
}

static GByteArray *signal_frame_section(void)
{
    GByteArray *bytes = section_new(0, TEXT("\x01zRS\0\x01\x78\x10\x01\x1b"));
    const uint8_t program[] = "\0\x0f\x04\x77\xa0\x01\x06\x10\x10\x03\x77\xa8\x01";
    add_number(bytes, 12 + sizeof program, 4);
    add_number(bytes, bytes->len, 4);
    add_number(bytes, (uint64_t)START - SECTION_AT - bytes->len, 4);
    add_number(bytes, 16, 4);
    return g_byte_array_append(bytes, program, sizeof program);
}

static const CfiSection eh_frame = {.address = SECTION_AT, .is_eh_frame = true, .word_bytes = 8};

static void test_a_signal_frame_in_eh_frame(void **state)
{
    g_autoptr(GByteArray) bytes = signal_frame_section();
    Rule rule = look_up(bytes, eh_frame, ISA_X86_64, START);
    assert_int_equal(rule.kind, RULE_TRAP);
    ASSERT_PLACE(rule.cfa, place_saved(REG_SP, 160, 8));
    ASSERT_PLACE(rule.pc, place_saved(REG_SP, 168, 8));
}

static void test_a_section_cut_short_gives_no_rule(void **state)
{
    g_autoptr(GByteArray) bytes = signal_frame_section();
    while (bytes->len > 0) {
        g_byte_array_set_size(bytes, bytes->len - 1);
        assert_int_equal(look_up(bytes, eh_frame, ISA_X86_64, START).kind, RULE_NONE);
    }
}

static void test_discarded_functions_at_zero(void **state)
{
    g_autoptr(GByteArray) bytes = section_new(UINT32_MAX, TEXT(X86_64_CIE));
    add_fde(bytes, 8, 0, 0x20, TEXT("\x0e\x20"));
    add_fde(bytes, 8, 0, 0x80, TEXT("\x0e\x40"));
    CfiSection section = {.word_bytes = 8, .end_of_code_at_zero = 0x20};
    ASSERT_PLACE(look_up(bytes, section, ISA_X86_64, 4).cfa, place_value(REG_SP, 0x20));
    assert_int_equal(look_up(bytes, section, ISA_X86_64, 0x30).kind, RULE_NONE);
    add_fde(bytes, 8, 0, 0x20, TEXT("\x0e\x60"));
    assert_int_equal(look_up(bytes, section, ISA_X86_64, 4).kind, RULE_NONE);
}

static void test_a_64_bit_kernel_in_an_elf32_file(void **state)
{
    g_autoptr(GByteArray) bytes = section_new(UINT32_MAX, TEXT(X86_64_CIE));
    add_fde(bytes, 8, START, 0x20, TEXT("\x0e\x20"));
    ASSERT_PLACE(look_up(bytes, (CfiSection){.word_bytes = 4}, ISA_X86_64, START).cfa,
                 place_value(REG_SP, 0x20));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_follow_the_address),
        cmocka_unit_test(test_link_registers),
        cmocka_unit_test(test_a_realigned_stack),
        cmocka_unit_test(test_the_plt),
        cmocka_unit_test(test_an_undefined_return_address_ends_the_stack),
        cmocka_unit_test(test_what_cannot_be_followed_gives_no_rule),
        cmocka_unit_test(test_a_signal_frame_in_eh_frame),
        cmocka_unit_test(test_a_section_cut_short_gives_no_rule),
        cmocka_unit_test(test_discarded_functions_at_zero),
        cmocka_unit_test(test_a_64_bit_kernel_in_an_elf32_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
