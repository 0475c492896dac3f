#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "arch/x86/x86.h"

#define KERNEL_ROOT 0
#define PROGRAM_ROOT PAGE_BYTES
#define PROGRAM_PC UINT64_C(0x556000001000)
#define KERNEL_PC UINT64_C(0xffffffff81c01199)
#define STACK_ENTRY 255
#define NO_EXECUTE (UINT64_C(1) << 63)

static uint64_t roots[2][512];

static bool read_roots(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    assert_true(address + size <= sizeof roots);
    memcpy(buffer, (const char *)roots + address, size);
    return true;
}

// The two roots share the tables of a program's code and of its stack.
static uint64_t space_of(uint64_t kernels_bits, uint64_t pc, bool user)
{
    roots[1][PROGRAM_PC >> 39] = 0x5007;
    roots[0][PROGRAM_PC >> 39] = 0x5007 | kernels_bits;
    roots[1][STACK_ENTRY] = 0x6007;
    roots[0][STACK_ENTRY] = 0x6007 | kernels_bits;
    CpuState state = {.pc = pc, .user = user, .space = PROGRAM_ROOT};
    state.mmu = (Mmu){.enabled = true, .format = X86_PAGING_4_LEVEL, .root = {PROGRAM_ROOT}};
    x86_undo_isolation(&(Memory){read_roots}, &state);
    assert_int_equal(state.space, state.mmu.root[0]);
    return state.space;
}

// Within a trap's entry or return, QEMU changes the mode and the pc one after the other.
static void twins_are_one_space_in_any_mode_at_any_pc(void **unused)
{
    for (int user = 0; user < 2; user++) {
        assert_int_equal(space_of(NO_EXECUTE, PROGRAM_PC, user), KERNEL_ROOT);
        assert_int_equal(space_of(NO_EXECUTE, KERNEL_PC, user), KERNEL_ROOT);
    }
}

static void neighbours_that_only_share_tables_stay_apart(void **unused)
{
    assert_int_equal(space_of(0, PROGRAM_PC, true), PROGRAM_ROOT);
    assert_int_equal(space_of(0, KERNEL_PC, false), PROGRAM_ROOT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(twins_are_one_space_in_any_mode_at_any_pc),
        cmocka_unit_test(neighbours_that_only_share_tables_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
