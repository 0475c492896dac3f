#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "unwind/stack_copy.h"

#define SP 0x4f80

typedef struct {
    Memory memory;
    uint8_t filling;
} FilledMemory;

static bool read_filled(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    memset(buffer, ((FilledMemory *)memory)->filling, size);
    return true;
}

static uint64_t byte_at(CopiedStack *copy, uint64_t address)
{
    uint64_t byte = 0;
    assert_true(memory_read_word(&copy->memory, address, 1, &byte));
    return byte;
}

// A kernel with its own page table may map something else where its program's stack lies.
static void one_address_keeps_its_bytes_in_each_space(void **state)
{
    static uint8_t pieces[8192];
    FilledMemory guest = {{read_filled}, 1};
    StackCopy copy = {&guest.memory, pieces, sizeof pieces, 1024};
    stack_copy_add(&copy, SP);
    stack_copy_change_space(&copy);
    guest.filling = 2;
    stack_copy_add(&copy, SP);
    stack_copy_add(&copy, SP + 0x10000);

    CopiedStack kernel = copied_stack_open(pieces, (size_t)(copy.end - pieces));
    CopiedStack program = copied_stack_next_space(&kernel);
    CopiedStack none = copied_stack_next_space(&program);
    uint8_t byte;
    assert_int_equal(byte_at(&kernel, SP), 1);
    assert_int_equal(byte_at(&program, SP), 2);
    assert_int_equal(byte_at(&program, SP + 0x10000), 2);
    assert_int_equal(memory_read(&kernel.memory, SP + 0x10000, &byte, 1), 0);
    assert_int_equal(memory_read(&none.memory, SP, &byte, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_address_keeps_its_bytes_in_each_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
