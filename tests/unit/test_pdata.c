// The unwind codes of PE files. Each case is a prologue, with the codes that LLVM makes for it.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "arch/arm/xdata.h"
#include "arch/x86/unwind_info.h"

#define BASE 0x10000
#define START 0x100
#define CODES_AT 8

#define BYTES(text) text, sizeof(text) - 1

static Rule rule_at(unsigned machine, uint32_t packed, const char *codes, size_t size,
                    unsigned offset)
{
    uint8_t image[64] = {0};
    memcpy(image + CODES_AT, codes, size);
    bool x86 = machine == EM_X86_64;
    uint32_t entry[] = {START, x86 ? START + 0x40 : packed ? packed : CODES_AT, CODES_AT};
    Pdata pdata = {machine, BASE, cursor_over(image, sizeof image),
                   cursor_over(entry, x86 ? 12 : 8)};
    Rule rule;
    bool (*find)(const Pdata *, uint64_t, Rule *) = x86 ? unwind_info_rule : xdata_rule;
    assert_false(find(&pdata, BASE + START - 1, &rule));
    assert_false(find(&pdata, BASE + START + 0x60, &rule));
    assert_true(find(&pdata, BASE + START + offset, &rule));
    return rule;
}

static void assert_place(Place place, Register base, int64_t offset, unsigned bytes)
{
    assert_int_equal(place.base, base);
    assert_int_equal(place.offset, offset);
    assert_int_equal(place.bytes, bytes);
}

// push rbp; sub rsp, 48; lea rbp, [rsp + 32]
static void x86_goes_by_as_much_of_the_prologue_as_has_run(void **state)
{
    static const char codes[] = "\x01\x0a\x03\x25\x0a\x03\x05\x52\x01\x50";
    assert_place(rule_at(EM_X86_64, 0, BYTES(codes), 0).cfa, REG_SP, 8, 0);
    assert_place(rule_at(EM_X86_64, 0, BYTES(codes), 1).cfa, REG_SP, 16, 0);
    assert_place(rule_at(EM_X86_64, 0, BYTES(codes), 5).cfa, REG_SP, 64, 0);
    Rule body = rule_at(EM_X86_64, 0, BYTES(codes), 20);
    assert_place(body.cfa, REG_FP, 32, 0);
    assert_place(body.registers[REG_FP], REG_FP, 16, 8);
}

// The part at hand stores rbp at rsp + 16, and is chained to one that did sub rsp, 3032.
static void x86_follows_a_chain(void **state)
{
    static const char codes[] = "\x21\x05\x02\x00\x05\x54\x02\x00"
                                "\0\0\0\0\0\0\0\0\x1c\0\0\0"
                                "\x01\x07\x02\x00\x07\x01\x7b\x01";
    Rule rule = rule_at(EM_X86_64, 0, BYTES(codes), 6);
    assert_place(rule.cfa, REG_SP, 3040, 0);
    assert_place(rule.registers[REG_FP], REG_SP, 16, 8);
}

static void aarch64_has_codes_or_counts(void **state)
{
    // str x19, [sp, #-32]!; stp fp, lr, [sp, #8]; add fp, sp, #8
    Rule rule = rule_at(EM_AARCH64, 0, BYTES("\x13\x00\x20\x10\xe2\x01\x41\xd4\x03\xe4"), 20);
    assert_place(rule.cfa, REG_FP, 24, 0);
    assert_place(rule.pc, REG_FP, 8, 8);
    assert_place(rule.registers[REG_FP], REG_FP, 0, 8);
    // stp fp, lr, [sp, #-16]!; sub sp, sp, #3008
    rule = rule_at(EM_AARCH64, 0, BYTES("\x0d\x00\x20\x08\xc0\xbc\x81\xe4"), 20);
    assert_place(rule.cfa, REG_SP, 3024, 0);
    assert_place(rule.pc, REG_SP, 3016, 8);
    // stp x19, x20, [sp, #-32]!; str lr, [sp, #16]
    rule = rule_at(EM_AARCH64, 1 | 17 << 2 | 2 << 16 | 1 << 21 | 2 << 23, BYTES(""), 20);
    assert_place(rule.cfa, REG_SP, 32, 0);
    assert_place(rule.pc, REG_SP, 16, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_goes_by_as_much_of_the_prologue_as_has_run),
        cmocka_unit_test(x86_follows_a_chain),
        cmocka_unit_test(aarch64_has_codes_or_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
