// ORC in each of its layouts, and the thunks that it leaves out.
#include "arch/x86/orc.h"
#include "arch/x86/retpoline.h"
#include "rule_fixture.h"
#include "unwind_fixture.h"

#define TEXT_AT UINT64_C(0xffffffff81000000)
#define TABLE_AT UINT64_C(0xffffffff82000000)
#define STRIDE UINT64_C(16)
#define HEADER_BYTES 20

enum {
    LEAF,
    PUSHED,
    FRAMED,
    BARE,
    SWITCHED,
    REGISTERS,
    CPU_ONLY,
    LAST,
    UNKNOWN,
    SAVER, // as error_entry is
    PLAIN, // so that most entries are those of calls, as in a kernel
    COUNT
};

// One kernel's entries, but for their offsets.
typedef struct {
    const char *header;
    uint16_t words[COUNT];
} Kernel;

static const Kernel kernels[] = {
    {NULL, {0x005, 0x015, 0x014, 0x005, 0x009, 0x105, 0x205, 0x400, 0}},
    {"\xdb\x84\xae\xd4\x10\x3b\x31\xdd\x51\xe0\x17\xf8\xf7\x97\x83\xca\x98\x5c\x2c\x51",
     {0x005, 0x015, 0x014, 0x005, 0x009, 0x505, 0x605, 0x800, 0}},
    {"\xfe\x5d\x32\xbf\x58\x1b\xd6\x3b\x2c\xa9\xa5\xc6\x5b\xa5\xa6\x25\xea\xb3\xfe\x24",
     {0x205, 0x215, 0x214, 0x205, 0x209, 0xb05, 0xc05, 0x100, 0}},
    {"\x13\x7c\x36\xad\x76\x27\xc4\xdd\x55\x93\x21\x76\xbb\x0e\xcd\xbd\x50\x41\xfc\x82",
     {0x203, 0x283, 0x284, 0x203, 0x209, 0xb03, 0xc03, 0x100, 0}},
};

// The entries are written in descending order, as an unsorted table's may be.
static OrcTable *load(const Kernel *kernel, const char *header, size_t missing, GError **error)
{
    static const int16_t sp_offsets[COUNT] = {8, 16, 16, 8, 40, [SAVER] = 8};
    int32_t addresses[COUNT];
    int16_t entries[COUNT][3];
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t which = COUNT - 1 - i;
        addresses[i] = (int32_t)(TEXT_AT + which * STRIDE - (TABLE_AT + 4 * i));
        entries[i][0] = sp_offsets[which];
        entries[i][1] = -16;
        entries[i][2] = (int16_t)kernel->words[which == SAVER   ? REGISTERS
                                               : which == PLAIN ? LEAF
                                                                : which];
    }
    OrcSections sections = {cursor_over(addresses, sizeof addresses), TABLE_AT,
                            cursor_over(entries, sizeof entries - missing),
                            cursor_over(header, HEADER_BYTES)};
    return orc_table_new(&sections, error);
}

static Rule rule_at(const OrcTable *table, unsigned which)
{
    return orc_table_rule(table, TEXT_AT + which * STRIDE + 3, true);
}

static void check_rules(OrcTable *table)
{
    assert_non_null(table);
    ASSERT_PLACE(rule_at(table, LEAF).cfa, place_value(REG_SP, 8));
    ASSERT_PLACE(rule_at(table, LEAF).pc, place_saved(BASE_CFA, -8, 8));
    ASSERT_PLACE(rule_at(table, LEAF).registers[REG_FP], place_value(REG_FP, 0));
    ASSERT_PLACE(rule_at(table, PUSHED).registers[REG_FP], place_saved(BASE_CFA, -16, 8));
    ASSERT_PLACE(rule_at(table, FRAMED).cfa, place_value(REG_FP, 16));
    Place old_stack = {.base = REG_SP, .bytes = 8, .then_add = 40};
    ASSERT_PLACE(rule_at(table, SWITCHED).cfa, old_stack);
    assert_int_equal(rule_at(table, REGISTERS).kind, RULE_TRAP);
    ASSERT_PLACE(rule_at(table, REGISTERS).pc, place_saved(BASE_CFA, 128, 8));
    ASSERT_PLACE(rule_at(table, REGISTERS).registers[REG_FP], place_saved(BASE_CFA, 32, 8));
    ASSERT_PLACE(rule_at(table, CPU_ONLY).registers[REG_SP], place_saved(BASE_CFA, 24, 8));
    assert_int_equal(rule_at(table, SAVER).kind, RULE_CALL);
    ASSERT_PLACE(rule_at(table, SAVER).pc, place_saved(BASE_CFA, -8, 8));
    ASSERT_PLACE(rule_at(table, SAVER).registers[REG_FP], place_saved(BASE_CFA, 32, 8));
    assert_int_equal(rule_at(table, LAST).kind, RULE_END);
    assert_int_equal(rule_at(table, UNKNOWN).kind, RULE_NONE);
    assert_int_equal(orc_table_rule(table, TEXT_AT - 1, false).kind, RULE_NONE);
    orc_table_free(table);
}

static void test_every_layout(void **state)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kernels); i++)
        check_rules(load(&kernels[i], kernels[i].header, 0, NULL));
}

static void test_layouts_that_also_came_without_a_header(void **state)
{
    check_rules(load(&kernels[1], NULL, 0, NULL));
    check_rules(load(&kernels[2], NULL, 0, NULL));
}

static void test_other_layouts_are_refused(void **state)
{
    g_autoptr(GError) error = NULL;
    assert_null(load(&kernels[2], "a hash of the future", 0, &error));
    assert_non_null(strstr(error->message, "layout"));
    assert_null(load(&kernels[3], NULL, 0, NULL));
    assert_null(load(&kernels[3], kernels[2].header, 0, NULL));
    assert_null(load(&kernels[0], kernels[2].header, 0, NULL));
    assert_null(load(&kernels[0], NULL, 1, NULL));
}

static void test_the_old_end_mark_does_not_make_a_sample_whole(void **state)
{
    OrcTable *table = load(&kernels[0], NULL, 0, NULL);
    assert_int_equal(orc_table_rule(table, TEXT_AT + LAST * STRIDE, false).kind, RULE_NONE);
    orc_table_free(table);
}

static void test_a_retpoline(void **state)
{
    g_autoptr(FakeGuest) guest = fake_guest_new(ISA_X86_64);
    PUT_CODE(guest, 0, "\xe8\x01\0\0\0\xcc\x4c\x89\x1c\x24\xc3");
    ScanRequest request = {ISA_X86_64, &guest->memory, CODE, false, CODE, CODE + 32};
    ASSERT_PLACE(retpoline_rule(&request).pc, place_saved(REG_SP, 0, 8));
    request.address = CODE + 10;
    ASSERT_PLACE(retpoline_rule(&request).pc, place_saved(REG_SP, 8, 8));
    PUT_CODE(guest, 16, "\xe8\x01\0\0\0\xcc\x48\x89\x04\x24\xc3");
    request.address = CODE + 16;
    ASSERT_PLACE(retpoline_rule(&request).pc, place_saved(REG_SP, 0, 8));
    PUT_CODE(guest, 6, "\x90");
    assert_int_equal(retpoline_rule(&request).kind, RULE_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_layout),
        cmocka_unit_test(test_layouts_that_also_came_without_a_header),
        cmocka_unit_test(test_other_layouts_are_refused),
        cmocka_unit_test(test_the_old_end_mark_does_not_make_a_sample_whole),
        cmocka_unit_test(test_a_retpoline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
