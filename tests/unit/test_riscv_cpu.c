#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <glib.h>

#include "arch/riscv/riscv.h"
#include "qemu/kvm_limits.h"
#include "qemu/qmp/register_dump.h"

#define RAM 0x80000000U
#define POINTER 0x01
#define KERNEL_CODE 0x0b
#define USER_CODE 0x1b
#define SV39 " satp 8000000000080000 "
#define LEFT_MACHINE_MODE " mstatus 0 mepc 80200000 sepc 1234 "

static uint8_t ram[5 * PAGE_BYTES];

static bool read_ram(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    if (address - RAM > sizeof ram - size)
        return false;
    memcpy(buffer, ram + (address - RAM), size);
    return true;
}

static Memory physical = {read_ram};

// Maps one page, with a table a level from the start of RAM. Its leaf is at level `leaf`.
static void map(unsigned levels, unsigned leaf, uint64_t address, uint64_t frame, uint64_t flags)
{
    size_t bytes = levels == 2 ? 4 : 8;
    unsigned index_bits = levels == 2 ? 10 : 9;
    memset(ram, 0, sizeof ram);
    for (size_t table = 0, level = levels; level-- > leaf; table += PAGE_BYTES) {
        uint64_t entry =
            level == leaf ? frame >> 2 | flags : (RAM + table + PAGE_BYTES) >> 2 | POINTER;
        size_t index = (address >> (12 + level * index_bits)) % (1U << index_bits);
        memcpy(ram + table + index * bytes, &entry, bytes);
    }
}

static CpuState from_dump(const Arch *arch, const char *registers)
{
    g_autofree char *dump = g_strconcat("CPU#0\n ", registers, NULL);
    const char *rest = dump;
    uint32_t cpu;
    RawRegisters raw;
    CpuState state;
    assert_true(register_dump_next(arch, &rest, &cpu, &raw));
    assert_true(arch->interpret(&raw, &state));
    arch->infer_privilege(&raw, &physical, &state);
    return state;
}

static uint64_t translate(const Mmu *mmu, uint64_t address)
{
    uint64_t translated;
    return riscv_translate(mmu, &physical, address, &translated) ? translated : 0;
}

static void every_format_translates_small_and_large_pages(void **state)
{
    static const char *const dumps[] = {
        "priv S pc 0 satp 80080000", "priv S pc 0 satp 8000000000080000",
        "priv S pc 0 satp 9000000000080000", "priv S pc 0 satp a000000000080000"};
    for (unsigned levels = 2; levels <= 5; levels++) {
        Mmu mmu = from_dump(levels == 2 ? &arch_riscv32 : &arch_riscv64, dumps[levels - 2]).mmu;
        uint64_t address = levels == 2 ? 0xc0012345 : UINT64_C(0xffffffc040012345);
        assert_true(mmu.enabled);
        map(levels, 0, address, 0x300007000, KERNEL_CODE);
        assert_int_equal(translate(&mmu, address), 0x300007345);
        assert_int_equal(translate(&mmu, address + PAGE_BYTES), 0);
        assert_int_equal(translate(&mmu, address ^ UINT64_C(1) << 62), 0);
        map(levels, 1, address, 0x90000000, KERNEL_CODE);
        assert_int_equal(translate(&mmu, address), 0x90012345);
        map(levels, 1, address, 0x90001000, KERNEL_CODE);
        assert_int_equal(translate(&mmu, address), 0);
        map(levels, 0, address, RAM, POINTER);
        assert_int_equal(translate(&mmu, address), 0);
    }
}

static void a_contiguous_entry_maps_64_kib(void **state)
{
    Mmu mmu = from_dump(&arch_riscv64, "priv S pc 0" SV39).mmu;
    map(3, 0, 0x13000, 0x90008000, UINT64_C(1) << 63 | KERNEL_CODE);
    assert_int_equal(translate(&mmu, 0x13456), 0x90003456);
}

static void machine_mode_does_not_translate_and_has_its_own_trap_registers(void **state)
{
    CpuState cpu = from_dump(&arch_riscv64, "priv M pc 1000" SV39 LEFT_MACHINE_MODE);
    assert_false(cpu.mmu.enabled);
    assert_int_equal(cpu.registers[REG_TRAP_PC], 0x80200000);
    cpu = from_dump(&arch_riscv64, "priv U pc 1000" SV39 LEFT_MACHINE_MODE);
    assert_true(cpu.mmu.enabled && cpu.user);
    assert_int_equal(cpu.registers[REG_TRAP_PC], 0x1234);
}

static void a_privilege_that_is_not_shown_is_inferred(void **state)
{
    map(3, 0, 0x1000, RAM, USER_CODE);
    assert_true(from_dump(&arch_riscv64, "pc 1000" SV39 LEFT_MACHINE_MODE).user);
    map(3, 0, 0x1000, RAM, KERNEL_CODE);
    CpuState cpu = from_dump(&arch_riscv64, "pc 1000" SV39 LEFT_MACHINE_MODE);
    assert_true(cpu.mmu.enabled && !cpu.user);
    // Firmware, entered from user mode and from the supervisor.
    assert_false(from_dump(&arch_riscv64, "pc 80000000" SV39 LEFT_MACHINE_MODE).mmu.enabled);
    assert_false(from_dump(&arch_riscv64, "pc 1000 mstatus 800 mepc 4 sepc 4" SV39).mmu.enabled);
}

static void a_hypervisors_guest_is_not_translated_by_one_stage(void **state)
{
    map(3, 0, 0x1000, RAM, KERNEL_CODE);
    CpuState cpu = from_dump(&arch_riscv64, "V = 1 pc 1000" SV39 LEFT_MACHINE_MODE);
    assert_false(cpu.mmu_known);
    assert_int_equal(translate(&cpu.mmu, 0x1000), 0);
}

// Under KVM, 7.2 always shows machine mode and 10.0 supervisor mode; neither fetches mepc.
static void under_kvm_the_page_tells_the_privilege(void **state)
{
    static const char *const shown[] = {"priv M", "priv S", ""};
    for (unsigned i = 0; i < 2 * G_N_ELEMENTS(shown); i++) {
        bool user = i & 1;
        map(3, 0, 0x12000, RAM, user ? USER_CODE : KERNEL_CODE);
        g_autofree char *dump =
            g_strconcat("CPU#0\n ", shown[i / 2], " pc 12345 mstatus 0 mepc 0 sepc 0" SV39, NULL);
        const char *rest = dump;
        RawRegisters raw;
        CpuState cpu;
        assert_true(register_dump_next(&arch_riscv64, &rest, &(uint32_t){0}, &raw));
        assert_true(arch_riscv64.interpret(&raw, &cpu));
        Guest guest = {.version = {10, 0}, .accelerator = ACCELERATOR_KVM};
        kvm_correct_privilege(&guest, &arch_riscv64, &raw, &physical, &cpu);
        assert_int_equal(cpu.user, user);
        assert_true(cpu.mmu.enabled);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(under_kvm_the_page_tells_the_privilege),
        cmocka_unit_test(every_format_translates_small_and_large_pages),
        cmocka_unit_test(a_contiguous_entry_maps_64_kib),
        cmocka_unit_test(machine_mode_does_not_translate_and_has_its_own_trap_registers),
        cmocka_unit_test(a_privilege_that_is_not_shown_is_inferred),
        cmocka_unit_test(a_hypervisors_guest_is_not_translated_by_one_stage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
