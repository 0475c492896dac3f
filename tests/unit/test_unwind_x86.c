#include "unwind_fixture.h"

// main, at 0x100, has made its record at 0x800 on the stack, and calls 0x200 from 0x104.
#define MAIN_RECORD (STACK + 0x800)
#define IN_MAIN 0x109

static FakeGuest *guest_with_main(void)
{
    FakeGuest *guest = fake_guest_new(ISA_X86_64);
    PUT_CODE(guest, 0x100, "\x55\x48\x89\xe5\xe8\xf7\x00\x00\x00\x5d\xc3");
    PUT_STACK(guest, 0x7f0, MAIN_RECORD, CODE + IN_MAIN, 0, 0);
    return guest;
}

static void every_instruction_of_a_function_has_its_caller_once(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    // endbr64; push rbp; xor eax,eax; mov rbp,rsp; sub rsp,32; nop; leave; ret
    PUT_CODE(guest, 0x200, "\xf3\x0f\x1e\xfa\x55\x31\xc0\x48\x89\xe5\x48\x83\xec\x20\x90\xc9\xc3");
    static const struct {
        uint64_t pc, sp, fp;
    } points[] = {{0x200, 0x7f8, 0x800}, {0x204, 0x7f8, 0x800}, {0x205, 0x7f0, 0x800},
                  {0x207, 0x7f0, 0x800}, {0x20a, 0x7f0, 0x7f0}, {0x20e, 0x7d0, 0x7f0},
                  {0x20f, 0x7d0, 0x7f0}, {0x210, 0x7f8, 0x800}};
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        fake_walk(guest, CODE + points[i].pc, STACK + points[i].sp, STACK + points[i].fp, 0);
        EXPECT_STACK(guest, STACK_WHOLE, points[i].pc, IN_MAIN);
    }
}

static void a_leaf_without_a_record_keeps_its_caller(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    // mov ch,1 is not a write to rbp; dec ecx; jnz back; ret
    PUT_CODE(guest, 0x200, "\xb5\x01\xff\xc9\x75\xfa\xc3");
    fake_walk(guest, CODE + 0x200, STACK + 0x7f8, MAIN_RECORD, 0);
    EXPECT_STACK(guest, STACK_WHOLE, 0x200, IN_MAIN);
}

static void a_call_that_never_returns_does_not_borrow_the_next_function(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    // push rbp; mov rbp,rsp; push rax; call 0x300; and at once the next function, a bare ret
    PUT_CODE(guest, 0x200, "\x55\x48\x89\xe5\x50\xe8\xf6\x00\x00\x00\xc3");
    PUT_CODE(guest, 0x300, "\x90\xc3");
    PUT_STACK(guest, 0x7e0, CODE + 0x20a, CODE + 0x20a);
    fake_walk(guest, CODE + 0x300, STACK + 0x7e0, STACK + 0x7f0, 0);
    EXPECT_STACK(guest, STACK_WHOLE, 0x300, 0x20a, IN_MAIN);
}

static void a_word_that_follows_no_call_is_no_caller(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    PUT_CODE(guest, 0x200, "\xc3");
    PUT_STACK(guest, 0x7f8, CODE + 0x101);
    fake_walk(guest, CODE + 0x200, STACK + 0x7f8, MAIN_RECORD, 0);
    EXPECT_STACK(guest, STACK_CUT_BAD_CALLER, 0x200);
}

static void bad_chains_end_with_their_reason(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    PUT_STACK(guest, 0x7f0, STACK + 0x7f0, CODE + 0x205);
    PUT_CODE(guest, 0x200, "\xe8\xfb\xff\xff\xff\xeb\xf9");
    fake_walk(guest, CODE + 0x200, STACK + 0x7e0, STACK + 0x7f0, 0);
    EXPECT_STACK(guest, STACK_CUT_LOOP, 0x200, 0x205);
    fake_walk(guest, CODE + 0x200, STACK + 0x7e0, 0x999000, 0);
    EXPECT_STACK(guest, STACK_CUT_UNREADABLE, 0x200);
}

static void a_trap_leads_into_the_interrupted_function(void **state)
{
    // The stub pushes rax, calls 0x400, and then leaves in a way that can be followed, or cannot.
    static const char *const endings[] = {"\x58\x48\xcf\xcc\xcc", "\x48\x89\xc4\x48\xcf"};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        g_autoptr(FakeGuest) guest = guest_with_main();
        PUT_CODE(guest, 0x200, "\x90\x90\xc3");
        PUT_CODE(guest, 0x300, "\x50\xe8\xfa\x00\x00\x00");
        memcpy(guest->code + 0x306, endings[i], 5);
        PUT_CODE(guest, 0x400, "\xc3");
        PUT_STACK(guest, 0x700, CODE + 0x306, 77, CODE + 0x201, 8, 0x202, STACK + 0x7f8, 0x10);
        fake_walk(guest, CODE + 0x400, STACK + 0x700, MAIN_RECORD, 0);
        EXPECT_STACK(guest, STACK_WHOLE, 0x400, 0x306, 0x201, IN_MAIN);
        assert_int_equal(guest->frames[2].flags, 0);
    }
}

static void a_stub_does_not_borrow_the_interrupted_functions_record(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    // push rbp; mov rbp,rsp; nop; pop rbp; ret. The stub: push rax; call 0x400; jmp rax
    PUT_CODE(guest, 0x200, "\x55\x48\x89\xe5\x90\x5d\xc3");
    PUT_CODE(guest, 0x300, "\x50\xe8\xfa\x00\x00\x00\xff\xe0");
    PUT_CODE(guest, 0x400, "\xc3");
    PUT_STACK(guest, 0x7b0, CODE + 0x306, 77, CODE + 0x204, 8, 0x202, STACK + 0x7f0, 0x10);
    fake_walk(guest, CODE + 0x400, STACK + 0x7b0, STACK + 0x7f0, 0);
    EXPECT_STACK(guest, STACK_WHOLE, 0x400, 0x306, 0x204, IN_MAIN);
}

static void a_stack_is_taken_back_across_a_call_or_a_return(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    PUT_CODE(guest, 0x200, "\x90\xc3");
    Block call = {CODE + 0x100, 9, 5, "\xe8\xf7"};
    Block leaf = {CODE + 0x200, 2, 1, "\xc3"};

    fake_walk(guest, CODE + 0x200, STACK + 0x7f8, MAIN_RECORD, 0);
    collector_rewind(guest->collector, &guest->result, &call, 0);
    EXPECT_STACK(guest, STACK_WHOLE, 0x100);

    fake_walk(guest, CODE + IN_MAIN, MAIN_RECORD, MAIN_RECORD, 0);
    collector_rewind(guest->collector, &guest->result, &leaf, 0);
    EXPECT_STACK(guest, STACK_WHOLE, 0x200, IN_MAIN);
    assert_int_equal(guest->frames[1].flags, FRAME_RETURN);

    // The block was translated under another mapping of its page.
    leaf.address += 0x5000;
    fake_walk(guest, CODE + IN_MAIN, MAIN_RECORD, MAIN_RECORD, 0);
    collector_rewind(guest->collector, &guest->result, &leaf, -UINT64_C(0x5000));
    EXPECT_STACK(guest, STACK_WHOLE, 0x200, IN_MAIN);

    fake_walk(guest, CODE + IN_MAIN, MAIN_RECORD, MAIN_RECORD, 0);
    collector_rewind(guest->collector, &guest->result, &call, 0);
    EXPECT_STACK(guest, STACK_WHOLE, IN_MAIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_of_a_function_has_its_caller_once),
        cmocka_unit_test(a_leaf_without_a_record_keeps_its_caller),
        cmocka_unit_test(a_call_that_never_returns_does_not_borrow_the_next_function),
        cmocka_unit_test(a_word_that_follows_no_call_is_no_caller),
        cmocka_unit_test(bad_chains_end_with_their_reason),
        cmocka_unit_test(a_trap_leads_into_the_interrupted_function),
        cmocka_unit_test(a_stub_does_not_borrow_the_interrupted_functions_record),
        cmocka_unit_test(a_stack_is_taken_back_across_a_call_or_a_return),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
