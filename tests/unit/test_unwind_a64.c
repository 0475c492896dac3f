#include "image_fixture.h"
#include "unwind/rules/scan.h"
#include "unwind/step.h"
#include "unwind_fixture.h"

// main has made its record at 0x800 on the stack, and has called f.
#define MAIN "stp x29, x30, [sp, #-16]!; mov x29, sp; bl f; ldp x29, x30, [sp], #16; ret\n"
#define MAIN_RECORD (STACK + 0x800)
#define IN_MAIN 0xc
#define F ".org 0x100; f: "
#define STUB "\n.org 0x200; "
#define HANDLER "\n.org 0x400; handler: ret"
#define EL1_OWN_SP 0x3c5

static FakeGuest *assemble(const char *source)
{
    FakeGuest *guest = fake_guest_new(ISA_A64);
    fixture_write("code.s", source);
    fixture_run("clang --target=aarch64-none-elf -march=armv8.5-a+sve -c code.s");
    fixture_run("llvm-objcopy -O binary -j .text code.o code");
    g_autofree char *bytes = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents("code", &bytes, &size, NULL));
    memcpy(guest->code, bytes, size);
    return guest;
}

static void every_instruction_of_a_signing_function_has_its_caller_once(void **state)
{
    g_autoptr(FakeGuest) guest =
        assemble(MAIN F "bti c; paciasp; stp x29, x30, [sp, #-16]!; mov x29, sp; mov x9, #64;"
                        "sub sp, sp, x9; mov sp, x29; ldp x29, x30, [sp], #16; retaa");
    const uint64_t signed_return = UINT64_C(0x3c5b298000000000) | (CODE + IN_MAIN);
    static const struct {
        uint64_t sp, fp;
    } points[] = {{0x800, 0x800}, {0x800, 0x800}, {0x800, 0x800}, {0x7f0, 0x800}, {0x7f0, 0x7f0},
                  {0x7f0, 0x7f0}, {0x7b0, 0x7f0}, {0x7f0, 0x7f0}, {0x800, 0x800}};
    for (size_t i = 0; i < G_N_ELEMENTS(points); i++) {
        bool saved = points[i].sp != 0x800;
        PUT_STACK(guest, 0x7f0, saved ? MAIN_RECORD : 0, saved ? signed_return : 0);
        fake_walk(guest, CODE + 0x100 + 4 * i, STACK + points[i].sp, STACK + points[i].fp,
                  saved ? 0 : signed_return);
        EXPECT_STACK(guest, STACK_WHOLE, 0x100 + 4 * i, IN_MAIN);
    }
}

static void signatures_give_way_to_ones_in_high_addresses(void **state)
{
    static const struct {
        uint64_t callee, saved, address;
    } cases[] = {
        {0xffff800008001000, 0x12b4800008002000, 0xffff800008002000},
        {0xffffffc008001000, 0x12b45a4008002000, 0xffffffc008002000},
        {0x0000aaaa00001000, 0x0034ffff80002000, 0x0000ffff80002000},
        {0x0000000000401000, 0x0000ffff80002000, 0x0000ffff80002000},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Resumption resumption = {.pc = cases[i].saved, .callee = cases[i].callee};
        isa_info(ISA_A64)->clean_return(&resumption);
        assert_int_equal(resumption.pc, cases[i].address);
    }
}

static void a_leaf_keeps_its_caller(void **state)
{
    g_autoptr(FakeGuest) guest =
        assemble(MAIN F "sub sp, sp, #32; 1: subs x0, x0, #1; b.ne 1b; add sp, sp, #32; ret");
    fake_walk(guest, CODE + 0x108, STACK + 0x7e0, MAIN_RECORD, CODE + IN_MAIN);
    EXPECT_STACK(guest, STACK_WHOLE, 0x108, IN_MAIN);
}

// A bit for each general register that the instruction changes.
static uint32_t written_by(const FakeGuest *guest, size_t index)
{
    Instruction instruction;
    assert_true(isa_decode(ISA_A64, guest->code + 4 * index, 4, CODE, &instruction));
    uint32_t written = 0;
    for (unsigned i = 0; i < instruction.effect_count; i++) {
        const Effect *effect = &instruction.effects[i];
        if (effect->kind != EFFECT_STORE && effect->value < MACHINE_ZERO)
            written |= 1U << effect->value;
    }
    return written;
}

#define X(number) (1U << (number))

static void each_kind_of_instruction_writes_its_own_registers(void **state)
{
    static const struct {
        const char *text;
        uint32_t written;
    } cases[] = {
        {"and sp, x0, #-16", X(31)},
        {"tst x0, #1", 0},
        {"cmp sp, x1", 0},
        {"ccmp x0, x1, #13, eq", 0},
        {"movk x29, #1", X(29)},
        {"madd w30, w1, w2, w3", X(30)},
        {"ldrsb x3, [x29], #1", X(3) | X(29)},
        {"ldr x30, [x1, x2]", X(30)},
        {"str x30, [x1, x2]", 0},
        {"ldr x30, .", X(30)},
        {"prfm pstl1keep, [sp]", 0},
        {"ldp q29, q30, [sp], #32", X(31)},
        {"str q29, [sp, #-16]!", X(31)},
        {"ld1 {v29.16b}, [x2], #16", X(2)},
        {"stlxr w30, x29, [x0]", X(30)},
        {"ldaxp x29, x30, [x0]", X(29) | X(30)},
        {"stlr x30, [x0]", 0},
        {"cas x30, x29, [x0]", X(30)},
        {"casp x28, x29, x2, x3, [x0]", X(28) | X(29)},
        {"ldadd x1, x30, [x0]", X(30)},
        {"fmov x30, d0", X(30)},
        {"fmov d30, x0", 0},
        {"umov w29, v0.s[1]", X(29)},
        {"add v29.4s, v0.4s, v1.4s", 0},
        {"addvl sp, sp, #-1", X(31)},
        {"mrs x30, tpidr_el1", X(30)},
        {"autia x30, sp", 0},
    };
    g_autoptr(GString) source = g_string_new("");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_string_append_printf(source, "%s\n", cases[i].text);
    g_autoptr(FakeGuest) guest = assemble(source->str);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        if (written_by(guest, i) != cases[i].written)
            fail_msg("%s writes %#x", cases[i].text, written_by(guest, i));
    }
}

static void nested_traps_lead_into_an_interrupted_leaf(void **state)
{
    g_autoptr(FakeGuest) guest = assemble(
        MAIN F "nop; ret" STUB "bl handler; ldp x0, x1, [sp]; msr elr_el1, x0; msr spsr_el1, x1;"
               "ldr x30, [sp, #16]; add sp, sp, #32; eret" HANDLER);
    PUT_STACK(guest, 0x7c0, CODE + 0x400, EL1_OWN_SP, CODE + 0x204);
    PUT_STACK(guest, 0x7e0, CODE + 0x104, EL1_OWN_SP, CODE + IN_MAIN);
    fake_walk(guest, CODE + 0x400, STACK + 0x7c0, MAIN_RECORD, CODE + 0x204);
    EXPECT_STACK(guest, STACK_WHOLE, 0x400, 0x204, 0x400, 0x204, 0x104, IN_MAIN);
    assert_int_equal(guest->frames[4].flags, 0);
}

static void a_trap_from_user_mode_goes_on_along_the_user_stack(void **state)
{
    g_autoptr(FakeGuest) guest =
        assemble(MAIN F "ldr x30, [sp], #16; ret" STUB "ldp x0, x1, [sp]; ldr x2, [sp, #16];"
                        "msr elr_el1, x0; msr spsr_el1, x1; msr sp_el0, x2; eret");
    PUT_STACK(guest, 0x100, CODE + 0x100, 0, STACK + 0x7f0);
    PUT_STACK(guest, 0x7f0, CODE + IN_MAIN);
    fake_walk(guest, CODE + 0x200, STACK + 0x100, MAIN_RECORD, 0);
    EXPECT_STACK(guest, STACK_WHOLE, 0x200, 0x100, IN_MAIN);
    assert_int_equal(guest->frames[1].flags, FRAME_USER);
}

// The stub saves x`first` to x30 and the trap's registers, and resumes what its handler returns.
static WalkPoint step_out_of_switching_stub(unsigned first)
{
    g_autoptr(GString) source = g_string_new("sub sp, sp, #272\n");
    for (unsigned reg = first; reg <= 30; reg++)
        g_string_append_printf(source, "str x%u, [sp, #%u]\n", reg, 8 * reg);
    g_string_append(source, "mrs x9, elr_el1; mrs x10, spsr_el1; stp x9, x10, [sp, #248]\n"
                            "b 1f; .org 0x104; 1: bl handler; mov sp, x0; ldr x9, [sp, #248];"
                            "msr elr_el1, x9; eret" HANDLER);
    g_autoptr(FakeGuest) guest = assemble(source->str);
    PUT_STACK(guest, 29 * sizeof(uint64_t), 0x29, 0x30, 0x1234, EL1_OWN_SP);
    ScanRequest request = {ISA_A64, &guest->memory, CODE + 0x108, true, CODE, CODE + 0x118};
    Rule rule = scan_to_exit(&request).rule;
    WalkPoint stub = {.registers = {STACK}, .known = 1U << REG_SP, .isa = ISA_A64};
    WalkPoint interrupted;
    uint64_t link;
    assert_int_equal(step_apply(&rule, &stub, &guest->memory, &interrupted, &link), STEP_DONE);
    assert_int_equal(interrupted.pc, 0x1234);
    assert_int_equal(interrupted.flags, 0);
    assert_int_equal(interrupted.registers[REG_FP], 0x29);
    assert_int_equal(interrupted.registers[REG_LR], 0x30);
    return interrupted;
}

static void a_stub_that_switches_tasks_is_read_from_its_start(void **state)
{
    assert_int_equal(step_out_of_switching_stub(0).registers[REG_SP], STACK + 272);
    // Its vector has pushed x0 and x1, so the stack pointer of the trap is not the stub's first.
    assert_false(step_out_of_switching_stub(2).known & 1U << REG_SP);
}

static void a_loop_round_a_call_does_not_trust_the_link_register(void **state)
{
    g_autoptr(FakeGuest) guest = assemble("str x30, [sp, #-16]!; 1: bl handler; b 1b" HANDLER);
    ScanRequest request = {ISA_A64, &guest->memory, CODE + 4, false, CODE, CODE + 12};
    Rule rule = scan_from_entry(&request).rule;
    assert_int_equal(rule.kind, RULE_CALL);
    assert_int_equal(rule.pc.base, BASE_CFA);
    assert_int_equal(rule.pc.offset, -16);
}

static void a_stub_whose_stack_is_lost_names_no_false_caller(void **state)
{
    g_autoptr(FakeGuest) guest =
        assemble("add sp, sp, x0; mrs x1, elr_el1; str x1, [sp];"
                 "bl handler; ldp x1, x30, [x0]; msr elr_el1, x1; eret" HANDLER);
    ScanRequest request = {ISA_A64, &guest->memory, CODE, false, CODE, CODE + 28};
    assert_int_equal(scan_to_exit(&request).rule.pc.base, REG_TRAP_PC);
    request.address = CODE + 16;
    request.is_return = true;
    Rule rule = scan_to_exit(&request).rule;
    assert_int_equal(rule.kind, RULE_TRAP);
    assert_int_equal(rule.pc.base, BASE_NONE);
}

static void a_vector_may_check_for_overflow_without_a_free_register(void **state)
{
    g_autoptr(FakeGuest) guest =
        assemble("add sp, sp, x0; sub x0, sp, x0; tbnz x0, #14, 2f; sub x0, sp, x0;"
                 "sub sp, sp, x0; 1: ldr x1, [sp], #16; msr elr_el1, x1; eret;"
                 "2: adr x0, 1b; mov sp, x0; b 1b");
    ScanRequest request = {ISA_A64, &guest->memory, CODE};
    Rule rule = scan_to_exit(&request).rule;
    assert_int_equal(rule.pc.base, REG_SP);
    assert_int_equal(rule.registers[REG_SP].base, REG_SP);
    assert_int_equal(rule.registers[REG_SP].offset, 16);
}

static void a_wait_and_an_unmasking_are_known(void **state)
{
    g_autoptr(FakeGuest) guest = assemble("wfi; msr daifclr, #2; msr daifset, #2");
    assert_true(isa_preceded_by(ISA_A64, &guest->memory, CODE + 4, FLOW_HALT));
    for (size_t offset = 4; offset <= 8; offset += 4) {
        Instruction instruction;
        assert_true(isa_decode(ISA_A64, guest->code + offset, 4, CODE, &instruction));
        assert_int_equal(instruction.unmasks, offset == 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_instruction_of_a_signing_function_has_its_caller_once),
        cmocka_unit_test(signatures_give_way_to_ones_in_high_addresses),
        FIXTURE_TEST(a_leaf_keeps_its_caller),
        FIXTURE_TEST(each_kind_of_instruction_writes_its_own_registers),
        FIXTURE_TEST(nested_traps_lead_into_an_interrupted_leaf),
        FIXTURE_TEST(a_trap_from_user_mode_goes_on_along_the_user_stack),
        FIXTURE_TEST(a_stub_that_switches_tasks_is_read_from_its_start),
        FIXTURE_TEST(a_loop_round_a_call_does_not_trust_the_link_register),
        FIXTURE_TEST(a_stub_whose_stack_is_lost_names_no_false_caller),
        FIXTURE_TEST(a_vector_may_check_for_overflow_without_a_free_register),
        FIXTURE_TEST(a_wait_and_an_unmasking_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
