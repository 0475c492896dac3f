#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "arch/arm/arm_cpu.h"
#include "qemu/qmp/register_dump.h"

#define UNMAPPED UINT64_MAX
#define BIT(number) (UINT64_C(1) << (number))

typedef struct {
    const char *name;
    uint64_t value;
} Named;

static uint8_t ram[0x50000];

static bool read_ram(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    if (address > sizeof ram - size)
        return false;
    memcpy(buffer, ram + address, size);
    return true;
}

static int clear_ram(void **state)
{
    memset(ram, 0, sizeof ram);
    return 0;
}

static void put_long(size_t table, size_t index, uint64_t entry)
{
    memcpy(ram + table + 8 * index, &entry, sizeof entry);
}

static void put_short(size_t table, size_t index, uint32_t entry)
{
    memcpy(ram + table + 4 * index, &entry, sizeof entry);
}

static uint64_t translate(const Mmu *mmu, uint64_t address)
{
    Memory memory = {read_ram};
    uint64_t result;
    return arm_translate(mmu, &memory, address, &result) ? result : UNMAPPED;
}

static CpuState interpret_named(const Arch *arch, const Named *values)
{
    RawRegisters raw = {0};
    for (; values->name; values++) {
        unsigned i = 0;
        while (!arch->registers[i].names[0] ||
               strcmp(arch->registers[i].names[0], values->name) != 0)
            assert_true(++i < arch->register_count);
        raw_registers_set(&raw, i, values->value);
    }
    CpuState state;
    assert_true(arch->interpret(&raw, &state));
    return state;
}

#define INTERPRET(arch, ...) \
    interpret_named(&(arch), (const Named[]){{"pc", 4}, {"sp", 16}, __VA_ARGS__, {NULL}})

static CpuState interpret_dump(const Arch *arch, const char *text)
{
    uint32_t cpu;
    RawRegisters raw;
    CpuState state;
    assert_true(register_dump_next(arch, &text, &cpu, &raw));
    assert_true(arch->interpret(&raw, &state));
    return state;
}

static void walks_4k_pages_and_blocks_in_both_ranges(void **state)
{
    Mmu mmu = {true, ARM_PAGING_64_TWO_RANGES, {0x1000, 0x2000}, 0x80190010};
    put_long(0x1000, 1, 0x2003);
    put_long(0x2000, 2, 0x3003);
    put_long(0x3000, 3, 0x4003);
    put_long(0x3000, 4, 0x0060000040200701);
    put_long(0x4000, 4, 0x0060000012345703);
    put_long(0x4000, 5, 0x12346701); // no block at the last level
    assert_int_equal(translate(&mmu, 0x8080604abc), 0x12345abc);
    assert_int_equal(translate(&mmu, 0x8080605abc), UNMAPPED);
    assert_int_equal(translate(&mmu, 0xffffff8080812345), 0x40212345);
    assert_int_equal(translate(&mmu, 0xffffff0080812345), UNMAPPED);
    assert_int_equal(translate(&mmu, 0x5a00008080604abc), UNMAPPED);
    mmu.control |= BIT(37);
    assert_int_equal(translate(&mmu, 0x5a00008080604abc), 0x12345abc);
    assert_int_equal(translate(&mmu, 0x5affff8080812345), UNMAPPED);
    mmu.control |= BIT(7);
    assert_int_equal(translate(&mmu, 0x8080604abc), UNMAPPED);
}

static void walks_16k_and_64k_granules(void **state)
{
    // Two levels each: 36 bits of 16 KiB pages below, 42 bits of 64 KiB pages above.
    Mmu mmu = {true, ARM_PAGING_64_TWO_RANGES, {0x4000, 0x10000}, 0xc016801c};
    put_long(0x4000, 1, 0x8003);
    put_long(0x8000, 0x7ff, 0x5554403);
    put_long(0x10000, 1, 0x20003);
    put_long(0x20000, 0x1fff, 0x7771403);
    assert_int_equal(translate(&mmu, 0x3fff123), 0x5557123);
    assert_int_equal(translate(&mmu, 0xfffffc003fffe123), 0x100000777e123);
    mmu.format = ARM_PAGING_64_ONE_RANGE;
    assert_int_equal(translate(&mmu, 0x3fff123), 0x5557123);
    assert_int_equal(translate(&mmu, 0xfffffc003fffe123), UNMAPPED);
}

static void walks_five_levels_of_lpa2(void **state)
{
    Mmu mmu = {true, ARM_PAGING_64_TWO_RANGES, {0x1080}, 12 | BIT(59)};
    put_long(0x1080, 9, 0x2003);
    put_long(0x2000, 0, 0x3003);
    put_long(0x3000, 0, 0x40000501);
    assert_int_equal(translate(&mmu, 0x9000000001234), 0x4000040001234);
}

static void applies_a_hypervisors_tables(void **state)
{
    // 40 bits from level 1, so two tables side by side.
    Mmu mmu = {true, ARM_PAGING_64_TWO_RANGES, {0x40001000}, 25, 0x8000, 24 | 1 << 6};
    put_long(0x8000, 1, 0x401);
    put_long(0x8000, 513, 0xc0000401);
    put_long(0x1000, 0, 0x8040000401);
    assert_int_equal(translate(&mmu, 0x1234), 0xc0001234);
    mmu.format = ARM_PAGING_64_STAGE_2;
    assert_int_equal(translate(&mmu, 0x1234), UNMAPPED);
    assert_int_equal(translate(&mmu, 0x40001234), 0x1234);
}

static void walks_short_descriptors(void **state)
{
    Mmu mmu = {true, ARM_PAGING_32_SHORT, {0x2000, 0x4000}, 1};
    put_short(0x2000, 1, 0x8401);
    put_short(0x8400, 2, 0x12345033);
    put_short(0x8400, 0x13, 0x55550031);
    put_short(0x4000, 0xc00, 0x40100c02);
    put_short(0x4000, 0xd03, 0x77140c02);
    assert_int_equal(translate(&mmu, 0x102abc), 0x12345abc);
    assert_int_equal(translate(&mmu, 0x113abc), 0x55553abc);
    assert_int_equal(translate(&mmu, 0x103abc), UNMAPPED);
    assert_int_equal(translate(&mmu, 0xc0012345), 0x40112345);
    assert_int_equal(translate(&mmu, 0xd0312345), 0x177312345);
    assert_int_equal(translate(&mmu, 0x1c0012345), UNMAPPED);
    mmu.format = ARM_PAGING_32_V5;
    put_short(0x2000, 2, 0x9013);
    put_short(0x9000, 6, 0x66666ff2);
    assert_int_equal(translate(&mmu, 0x201abc), 0x66666abc);
}

static void walks_lpae_with_a_split(void **state)
{
    Mmu mmu = {true, ARM_PAGING_32_LONG, {0x1020, 0x2000}, 0x80020000};
    put_long(0x1020, 2, 0x140000401);
    put_long(0x2000, 1, 0x3003);
    put_long(0x3000, 2, 0x212345403);
    assert_int_equal(translate(&mmu, 0x80001234), 0x140001234);
    assert_int_equal(translate(&mmu, 0xc0202abc), 0x212345abc);
    assert_int_equal(translate(&mmu, 0x40000000), UNMAPPED);
}

static void follows_the_exception_level(void **state)
{
#define AT(pstate, hcr)                                                           \
    INTERPRET(arch_aarch64, {"cpsr", pstate}, {"HCR_EL2", hcr}, {"SCTLR_EL1", 1}, \
              {"SCTLR_EL2", 1}, {"SCTLR_EL3", 1}, {"TTBR0_EL1", 0x7000000001001}, \
              {"TTBR0_EL2", 0x2000}, {"TTBR0_EL3", 0x3000}, {"ELR_EL2", 0x22}, {"SPSR_EL1", 0x10})
    assert_true(AT(0, 0).user);
    assert_int_equal(AT(0, 0).space, 0x1000);
    assert_int_equal(AT(0, BIT(34)).space, 0x1000);
    assert_int_equal(AT(0, BIT(34) | BIT(27)).space, 0x2000);
    assert_false(AT(5, 0).user);
    assert_true(AT(5, 0).maybe_stale);
    assert_false(AT(9, 0).maybe_stale);
    assert_int_equal(AT(9, 0).registers[REG_TRAP_PC], 0x22);
    assert_int_equal(AT(9, 0).mmu.format, ARM_PAGING_64_ONE_RANGE);
    assert_int_equal(AT(9, BIT(34)).mmu.format, ARM_PAGING_64_TWO_RANGES);
    assert_int_equal(AT(13, 0).mmu.root[0], 0x3000);
}

static void follows_the_security_state(void **state)
{
#define IN(mode, scr)                                                                       \
    INTERPRET(arch_arm, {"cpsr", mode}, {"SCR", scr}, {"SCTLR_EL1", 1}, {"SCTLR_EL1_S", 1}, \
              {"TTBR0", 0x406a}, {"TTBR0_S", 0x8000}, {"HTTBR", 0xc000}, {"ID_MMFR0", 5})
    assert_int_equal(IN(0x13, 1).mmu.root[0], 0x4000);
    assert_int_equal(IN(0x13, 1).mmu.format, ARM_PAGING_32_SHORT);
    assert_int_equal(IN(0x13, 0).mmu.root[0], 0x8000);
    assert_int_equal(IN(0x16, 1).mmu.root[0], 0x8000);
    assert_int_equal(IN(0x1a, 1).mmu.root[0], 0xc000);
    assert_false(INTERPRET(arch_arm, {"cpsr", 0x13}, {"SCTLR_EL1", 1}).mmu.enabled);
}

static void reads_dumps(void **state)
{
    CpuState cpu = interpret_dump(&arch_aarch64, "CPU#0 R07=7 R13=100 R15=8002\nPSR=30 T usr32");
    assert_true(cpu.user && cpu.isa == ISA_THUMB && cpu.pc == 0x8002 && !cpu.mmu_known);
    cpu = interpret_dump(&arch_aarch64, "CPU#1 PC=400 X29=0 X30=0 SP=0\nPSTATE=400003c5 EL1h");
    assert_true(!cpu.user && cpu.isa == ISA_A64 && cpu.interrupts_masked && !cpu.halted_known);
    assert_true(interpret_dump(&arch_arm, "CPU#0 R15=2\nXPSR=1000000 T unpriv-thread").user);
    assert_false(interpret_dump(&arch_arm, "CPU#0 R15=2\nXPSR=1000000 T priv-thread").user);
    assert_false(INTERPRET(arch_arm, {"xpsr", 0x100000f}, {"control", 1}).user);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(walks_4k_pages_and_blocks_in_both_ranges, clear_ram),
        cmocka_unit_test_setup(walks_16k_and_64k_granules, clear_ram),
        cmocka_unit_test_setup(walks_five_levels_of_lpa2, clear_ram),
        cmocka_unit_test_setup(applies_a_hypervisors_tables, clear_ram),
        cmocka_unit_test_setup(walks_short_descriptors, clear_ram),
        cmocka_unit_test_setup(walks_lpae_with_a_split, clear_ram),
        cmocka_unit_test(follows_the_exception_level),
        cmocka_unit_test(follows_the_security_state),
        cmocka_unit_test(reads_dumps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
