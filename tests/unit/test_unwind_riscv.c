#include "unwind_fixture.h"

#include "arch/riscv/riscv.h"

// The start-up code at 0 calls through a0 from 0xc, and returns to 0.
#define TOP (STACK + 0x800)
#define IN_MAIN 0x10

static FakeGuest *guest_with_main(void)
{
    FakeGuest *guest = fake_guest_new(ISA_RV64);
    PUT_CODE(guest, 0,
             "\x41\x11\x06\xe4\x22\xe0\x00\x08\x13\x00\x00\x00\xe7\x00\x05\x00"
             "\xa2\x60\x02\x64\x41\x01\x82\x80");
    // A leaf: addi a0,a0,-1; bnez back; ret
    PUT_CODE(guest, 0x200, "\x7d\x15\x7d\xfd\x82\x80");
    return guest;
}

static void walk_from(FakeGuest *guest, CpuState state)
{
    Walk walk;
    state.known = UINT64_MAX;
    state.isa = guest->isa;
    guest->result = (Stack){state, &guest->memory, .frames = guest->frames};
    walk_begin(&walk, &state, 64);
    collector_finish_walk(guest->collector, &guest->result, &walk, &guest->memory);
}

static Instruction decode(Isa isa, uint64_t code)
{
    Instruction instruction;
    assert_true(isa_decode(isa, (const uint8_t *)&code, sizeof code, 0x100000, &instruction));
    return instruction;
}

static void jumps_have_their_targets(void **state)
{
    static const struct {
        uint64_t code;
        Flow flow;
        bool conditional;
        int64_t offset;
    } cases[] = {
        {0x2abaa0ef, FLOW_CALL, false, 0xaaaaa},
        {0xaabaa06f, FLOW_JUMP, false, -0x55556},
        {0x2ab505e3, FLOW_JUMP, true, 0xaaa},
        {0xaab515e3, FLOW_JUMP, true, -0x556},
        {0xa46d, FLOW_JUMP, false, 0x2aa},
        {0xb46d, FLOW_JUMP, false, -0x556},
        {0xc54d, FLOW_JUMP, true, 0xaa},
        {0xf931, FLOW_JUMP, true, -0xac},
        {0x2b91, FLOW_CALL, false, 0x554},
        {0x0f8080e700001097, FLOW_CALL, false, 0x10f8},
        {0x0f030067fffff317, FLOW_JUMP, false, -0xf10},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Instruction instruction = decode(ISA_RV32, cases[i].code);
        assert_int_equal(instruction.flow, cases[i].flow);
        assert_int_equal(instruction.conditional, cases[i].conditional);
        assert_int_equal(instruction.target, 0x100000 + cases[i].offset);
    }
    // c.jal is c.addiw there.
    assert_int_equal(decode(ISA_RV64, 0x2b91).flow, FLOW_NEXT);
}

static void operands_are_read_from_their_scattered_bits(void **state)
{
    static const struct {
        uint32_t code;
        Effect effect;
    } cases[] = {
        {0x714d, {EFFECT_SET, RISCV_SP, RISCV_SP, 0, -336}},
        {0x6171, {EFFECT_SET, RISCV_SP, RISCV_SP, 0, 336}},
        {0x1520, {EFFECT_SET, RISCV_FP, RISCV_SP, 0, 680}},
        {0x50aa, {EFFECT_LOAD, RISCV_RA, RISCV_SP, 4, 168}},
        {0xca86, {EFFECT_STORE, RISCV_RA, RISCV_SP, 4, 84}},
        {0x4960, {EFFECT_LOAD, RISCV_FP, 10, 4, 84}},
        {0xd500, {EFFECT_STORE, RISCV_FP, 10, 4, 40}},
        {0xaa112523, {EFFECT_STORE, RISCV_RA, RISCV_SP, 4, -1366}},
        {0xe0050453, {EFFECT_SET, RISCV_FP, MACHINE_UNKNOWN}}, // fmv.x.w
        {0x00014083, {EFFECT_SET, RISCV_RA, MACHINE_UNKNOWN}}, // lbu
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Instruction instruction = decode(ISA_RV32, cases[i].code);
        assert_int_equal(instruction.effect_count, 1);
        assert_memory_equal(instruction.effects, &cases[i].effect, offsetof(Effect, bytes) + 1);
        assert_int_equal(instruction.effects[0].offset, cases[i].effect.offset);
    }
    // c.flw and fadd.s write f8, not x8.
    assert_int_equal(decode(ISA_RV32, 0x6100).effect_count, 0);
    assert_int_equal(decode(ISA_RV32, 0x00b57453).effect_count, 0);
}

static void no_bytes_are_read_beyond_those_given(void **state)
{
    for (uint32_t code = 0; code <= UINT16_MAX; code++) {
        uint16_t half = code;
        Instruction instruction;
        assert_int_equal(isa_decode(ISA_RV64, (const uint8_t *)&half, 2, 0, &instruction),
                         (code & 3) != 3);
    }
}

static void every_instruction_up_to_a_tail_call_has_its_caller_once(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    // The usual prologue; jalr a0; the usual epilogue; auipc t1 and jr t1 to the leaf
    PUT_CODE(guest, 0x100,
             "\x01\x11\x06\xec\x22\xe8\x00\x10\x02\x95\xe2\x60\x42\x64\x05\x61"
             "\x17\x03\x00\x00\x67\x00\x03\x0f");
    for (uint64_t pc = 0x100; pc <= 0x110; pc += 2) {
        PUT_STACK(guest, 0x7f0, pc > 0x104 ? TOP + 16 : 1, pc > 0x102 ? CODE + IN_MAIN : 1);
        fake_walk(guest, CODE + pc, pc > 0x100 && pc < 0x110 ? TOP - 32 : TOP,
                  pc > 0x106 && pc <= 0x10c ? TOP : TOP + 16, CODE + (pc == 0x10a ? pc : IN_MAIN));
        EXPECT_STACK(guest, STACK_WHOLE, pc, IN_MAIN);
    }
    fake_walk(guest, CODE + 0x202, TOP - 32, TOP, CODE + 0x10a);
    EXPECT_STACK(guest, STACK_WHOLE, 0x202, 0x10a, IN_MAIN);
}

static void a_frame_may_be_built_by_a_helper_called_through_t0(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    // jal t0,save; jal leaf; j restore; then save, and restore
    PUT_CODE(guest, 0x400,
             "\xef\x02\xa0\x00\xef\xf0\xdf\xdf\x21\xa0\x41\x11\x06\xe4\x82\x82"
             "\xa2\x60\x41\x01\x82\x80");
    fake_walk(guest, CODE + 0x400, TOP, 0, CODE + IN_MAIN);
    EXPECT_STACK(guest, STACK_WHOLE, 0x400, IN_MAIN);
    PUT_STACK(guest, 0x7f8, CODE + IN_MAIN);
    walk_from(guest, (CpuState){CODE + 0x40e, {TOP - 16, 0, CODE + IN_MAIN, CODE + 0x404}});
    EXPECT_STACK(guest, STACK_WHOLE, 0x40e, 0x404, IN_MAIN);
}

static void a_large_frame_is_sized_by_a_register(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    // lui a0,2; addiw a0,a0,-16; add sp,sp,a0; ret
    PUT_CODE(guest, 0x500, "\x09\x65\x41\x35\x2a\x91\x82\x80");
    fake_walk(guest, CODE + 0x500, TOP - 0x1ff0, 0, CODE + IN_MAIN);
    EXPECT_STACK(guest, STACK_WHOLE, 0x500, IN_MAIN);
}

// Saves ra, t0, and through t0 sepc and sstatus; calls the leaf; restores them; sret.
#define STUB                                                                   \
    "\x01\x11\x06\xe0\x16\xe4\xf3\x22\x10\x14\x16\xe8\xf3\x22\x00\x10\x16\xec" \
    "\xef\xf0\xff\xee\xe2\x62\x73\x90\x02\x10\xc2\x62\x73\x90\x12\x14\x82\x60" \
    "\xa2\x62\x05\x61\x73\x00\x20\x10"
#define FROM_SUPERVISOR 0x100

static void a_trap_leads_into_an_interrupted_leaf(void **state)
{
    g_autoptr(FakeGuest) guest = guest_with_main();
    PUT_CODE(guest, 0x300, STUB);
    const uint64_t pc = CODE + 0x202;
    walk_from(guest, (CpuState){CODE + 0x300, {TOP, 0, CODE + IN_MAIN, 0, pc, FROM_SUPERVISOR}});
    EXPECT_STACK(guest, STACK_WHOLE, 0x300, 0x202, IN_MAIN);
    PUT_STACK(guest, 0x7e0, CODE + IN_MAIN);
    walk_from(guest,
              (CpuState){CODE + 0x30a, {TOP - 32, 0, CODE + IN_MAIN, pc, pc, FROM_SUPERVISOR}});
    EXPECT_STACK(guest, STACK_WHOLE, 0x30a, 0x202, IN_MAIN);
    PUT_STACK(guest, 0x7f0, pc, FROM_SUPERVISOR);
    fake_walk(guest, CODE + 0x200, TOP - 32, 0, CODE + 0x316);
    EXPECT_STACK(guest, STACK_WHOLE, 0x200, 0x316, 0x202, IN_MAIN);
    assert_int_equal(guest->frames[2].flags, 0);
}

static void mret_and_sret_each_restore_their_own_privilege(void **state)
{
    const uint64_t from_supervisor_to_machine = 0x800;
    for (unsigned i = 0; i < 4; i++) {
        g_autoptr(FakeGuest) guest = guest_with_main();
        bool mret = i & 1;
        bool machine_field = i & 2;
        PUT_CODE(guest, 0x300, "\x73\x00\x20\x10\x73\x00\x20\x30");
        uint64_t status = machine_field ? from_supervisor_to_machine : FROM_SUPERVISOR;
        walk_from(guest, (CpuState){CODE + (mret ? 0x304 : 0x300),
                                    {TOP, 0, CODE + IN_MAIN, 0, CODE + 0x200, status}});
        assert_int_equal(guest->frames[1].address, CODE + 0x200);
        assert_int_equal(guest->frames[1].flags, mret == machine_field ? 0 : FRAME_USER);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jumps_have_their_targets),
        cmocka_unit_test(operands_are_read_from_their_scattered_bits),
        cmocka_unit_test(no_bytes_are_read_beyond_those_given),
        cmocka_unit_test(every_instruction_up_to_a_tail_call_has_its_caller_once),
        cmocka_unit_test(a_frame_may_be_built_by_a_helper_called_through_t0),
        cmocka_unit_test(a_large_frame_is_sized_by_a_register),
        cmocka_unit_test(a_trap_leads_into_an_interrupted_leaf),
        cmocka_unit_test(mret_and_sret_each_restore_their_own_privilege),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
