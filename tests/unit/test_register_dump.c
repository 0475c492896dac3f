#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "qemu/qmp/register_dump.h"

enum {
    PC,
    SP,
    CS,
    CS_BASE,
    HALTED,
    COUNT
};

static const RegisterName names[COUNT] = {
    [PC] = {.dump_keys = {"RIP", "pc"}}, [SP] = {.dump_keys = {"SP", "x2/sp"}},
    [CS] = {.dump_keys = {"CS"}},        [CS_BASE] = {.dump_keys = {"CS"}, .dump_field = 1},
    [HALTED] = {.dump_keys = {"HLT"}},
};
static const Arch arch = {.registers = names, .register_count = COUNT};

static void reads_each_vcpu_by_key(void **state)
{
    const char *text = "\r\nCPU#0\r\nRSP=11 FCS=7 RIP=ffffffff81000010 [--P-] HLT=1\r\n"
                       "CS =0010 00000000000f0000 ffffffff CS64 [-RA]\r\n SP=20\r\n"
                       "\r\nCPU#12\r\nRIP=5";
    uint32_t cpu;
    RawRegisters raw;
    assert_true(register_dump_next(&arch, &text, &cpu, &raw));
    assert_int_equal(cpu, 0);
    const uint64_t expected[COUNT] = {0xffffffff81000010, 0x20, 0x10, 0xf0000, 1};
    assert_memory_equal(raw.values, expected, sizeof expected);
    assert_true(register_dump_next(&arch, &text, &cpu, &raw));
    assert_int_equal(cpu, 12);
    assert_int_equal(raw.known, 1U << PC);
    assert_int_equal(raw.values[PC], 5);
    assert_false(register_dump_next(&arch, &text, &cpu, &raw));
}

static void reads_keys_without_an_equals_sign(void **state)
{
    const char *text = "CPU#0\n mepc     0000000000000007\n pc       0000000080000010\n"
                       " x1/ra    0000000000000001 x2/sp    0000000080200000\n";
    uint32_t cpu;
    RawRegisters raw;
    assert_true(register_dump_next(&arch, &text, &cpu, &raw));
    assert_int_equal(raw.values[PC], 0x80000010);
    assert_int_equal(raw.values[SP], 0x80200000);
}

static void leaves_out_what_is_not_a_number(void **state)
{
    const char *text = "CPU#0\nRIP=10000000000000000 SP=12zz HLT=\n1 CS =8\n44";
    uint32_t cpu;
    RawRegisters raw;
    assert_true(register_dump_next(&arch, &text, &cpu, &raw));
    assert_int_equal(raw.known, 1U << CS);
}

static void reads_memory(void **state)
{
    const char *text = "0000000000001000: 0x0807060504030201 0x0000000000000009\r\n"
                       "0000000000001010: Cannot access memory\r\n";
    uint8_t bytes[24];
    assert_true(register_dump_memory(text, bytes, 16));
    assert_memory_equal(bytes, "\1\2\3\4\5\6\7\10\11\0", 10);
    assert_false(register_dump_memory(text, bytes, 24));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_vcpu_by_key),
        cmocka_unit_test(reads_keys_without_an_equals_sign),
        cmocka_unit_test(leaves_out_what_is_not_a_number),
        cmocka_unit_test(reads_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
