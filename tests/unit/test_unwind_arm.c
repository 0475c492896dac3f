#include "arch/arm/exidx.h"
#include "image_fixture.h"
#include "unwind/rules/machine.h"
#include "unwind/rules/scan.h"
#include "unwind_fixture.h"

#define UNKNOWN INT64_MAX

static const Isa both[] = {ISA_ARM, ISA_THUMB};

static const char *mode(Isa isa)
{
    return isa == ISA_ARM ? ".arm" : ".thumb";
}

static void link_program(Isa isa, const char *text)
{
    g_autofree char *source = g_strdup_printf(".syntax unified; .set __aeabi_unwind_cpp_pr0, 0;"
                                              ".set __aeabi_unwind_cpp_pr1, 0; %s; %s\n",
                                              mode(isa), text);
    fixture_write("code.s", source);
    fixture_run(
        "clang --target=armv7a-linux-gnueabihf -mcpu=cortex-a15 -mfpu=neon -w -nostdlib -static "
        "-fuse-ld=lld -Wl,-Ttext=0x10000,-e,0 code.s -o code");
    fixture_open("code");
}

static FakeGuest *assemble(Isa isa, const char *text)
{
    link_program(isa, text);
    FakeGuest *guest = fake_guest_new(isa);
    uint64_t address;
    size_t size;
    const uint8_t *code = image_section(image_set_image(fixture_set, 0), ".text", &address, &size);
    memcpy(guest->code, code, size);
    return guest;
}

typedef struct {
    const char *text;
    Flow flow;
    int64_t sp; // how far it moves
    bool changes_r7;
} Case;

static const Case cases[] = {
    {"push {r4, r7, lr}", FLOW_NEXT, -12},
    {"push {r4-r11, lr}", FLOW_NEXT, -36},
    {"pop {r7, pc}", FLOW_RETURN, 8, true},
    {"pop {r4, r11, pc}", FLOW_RETURN, 12},
    {"str lr, [sp, #-4]!", FLOW_NEXT, -4},
    {"ldr pc, [sp], #4", FLOW_RETURN, 4},
    {"strd r6, r7, [sp, #-16]!", FLOW_NEXT, -16},
    {"ldrd r6, r7, [sp], #8", FLOW_NEXT, 8, true},
    {"sub sp, #24", FLOW_NEXT, -24},
    {"add sp, sp, #0x2400", FLOW_NEXT, 0x2400},
    {"sub sp, sp, r0", FLOW_NEXT, UNKNOWN},
    {"vpush {d8-d10}", FLOW_NEXT, -24},
    {"vpop {d8}", FLOW_NEXT, 8},
    {"add r7, sp, #8", FLOW_NEXT, 0, true},
    {"cmp r7, #1"},
    {"tst r7, r7"},
    {"teq r7, #256"},
    {"strh r7, [r0]"},
    {"pld [r7]"},
    {"dmb ish"},
    {"vld1.8 {d0}, [r7]"},
    {"vld1.8 {d0}, [r7]!", FLOW_NEXT, 0, true},
    {"vmov r0, r7, d0", FLOW_NEXT, 0, true},
    {"ldrsb r7, [r0, r1]", FLOW_NEXT, 0, true},
    {"ldrb r0, [r7], #1", FLOW_NEXT, 0, true},
    {"ldm r0!, {r6, r7}", FLOW_NEXT, 0, true},
    {"umull r7, r0, r1, r2", FLOW_NEXT, 0, true},
    {"mla r0, r1, r2, r7"},
    {"sdiv r7, r0, r1", FLOW_NEXT, 0, true},
    {"uxtb r7, r0", FLOW_NEXT, 0, true},
    {"ubfx r7, r0, #1, #2", FLOW_NEXT, 0, true},
    {"movt r7, #1", FLOW_NEXT, 0, true},
    {"strex r7, r0, [r1]", FLOW_NEXT, 0, true},
    {"ldrex r7, [r1]", FLOW_NEXT, 0, true},
    {"mrc p15, 0, r7, c0, c0, 5", FLOW_NEXT, 0, true},
    {"mrs r7, apsr", FLOW_NEXT, 0, true},
    {"cps #0x13", FLOW_NEXT, UNKNOWN},
    {"cpsid i"},
    {"bx lr", FLOW_RETURN},
    {"mov pc, lr", FLOW_RETURN},
    {"bx r3", FLOW_JUMP_INDIRECT},
    {"ldr pc, [r0]", FLOW_JUMP_INDIRECT},
    {"blx r3", FLOW_CALL},
    {"bl start", FLOW_CALL},
    {"b start", FLOW_JUMP},
    {"bne start", FLOW_JUMP},
    {"wfi", FLOW_HALT},
    {"svc #0", FLOW_SYSTEM_CALL},
    {"udf #0", FLOW_STOP},
    {"rfeia sp!", FLOW_TRAP_RETURN, 8},
    {"subs pc, lr, #4", FLOW_TRAP_RETURN},
};

static void check_case(Isa isa, const Case *expected, const Instruction *instruction)
{
    Machine machine;
    MachineWorld world = {isa_info(isa)};
    machine_init(&machine, &world);
    machine_execute(&machine, instruction);
    Value sp = machine.registers[machine.stack_register];
    if (instruction->flow != expected->flow ||
        (sp.base != machine.stack_register ? UNKNOWN : sp.offset) != expected->sp ||
        machine_is_initial(machine.registers[7], 7) == expected->changes_r7 ||
        (instruction->has_target && instruction->target != CODE))
        fail_msg("%s: %s", mode(isa), expected->text);
}

static void instructions_mean_the_same_in_both_encodings(void **state)
{
    g_autoptr(GString) text = g_string_new("start:");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_string_append_printf(text, "%s\n", cases[i].text);
    for (size_t n = 0; n < G_N_ELEMENTS(both); n++) {
        g_autoptr(FakeGuest) guest = assemble(both[n], text->str);
        for (size_t i = 0, at = 0; i < G_N_ELEMENTS(cases); i++) {
            Instruction instruction;
            assert_true(isa_decode(both[n], guest->code + at, 4, CODE + at, &instruction));
            check_case(both[n], &cases[i], &instruction);
            at += instruction.length;
        }
    }
}

static void any_bytes_decode_within_bounds(void **state)
{
    for (uint32_t i = 0, word = 0; i < 400000; i++, word += 0x9e3779b1) {
        Instruction instruction;
        assert_true(isa_decode(both[i & 1], (const uint8_t *)&word, 4, CODE, &instruction));
        assert_true(instruction.effect_count < INSTRUCTION_MAX_EFFECTS);
        for (unsigned n = 0; n < instruction.effect_count; n++)
            assert_true(instruction.effects[n].value < MACHINE_COUNT &&
                        instruction.effects[n].base < MACHINE_COUNT);
    }
}

static uint64_t label(const char *name)
{
    return fixture_symbol("code", name) & ~UINT64_C(1);
}

// The way in to `here` must find the caller's stack pointer at `base` + `offset`.
static void expect_from_entry(Isa isa, const char *text, Register base, int64_t offset)
{
    g_autoptr(FakeGuest) guest = assemble(isa, text);
    ScanRequest request = {isa, &guest->memory, label("here"), true, CODE, CODE + 0x100};
    Rule rule = scan_from_entry(&request).rule;
    assert_int_equal(rule.kind, RULE_CALL);
    assert_int_equal(rule.cfa.base, base);
    assert_int_equal(rule.cfa.offset, offset);
    assert_int_equal(rule.pc.offset, -4);
}

static void a_conditional_epilogue_runs_whole_or_not_at_all(void **state)
{
    for (size_t n = 0; n < G_N_ELEMENTS(both); n++)
        expect_from_entry(both[n],
                          "push {r4, lr}; sub sp, #8; cmp r0, #0; ittt eq; addeq sp, #8;"
                          "popeq {r4, lr}; bxeq lr; blx r0; here: b here",
                          REG_SP, 16);
}

static void half_of_a_wide_branch_is_no_it_instruction(void **state)
{
    g_autoptr(FakeGuest) guest = assemble(ISA_THUMB, "back: .skip 0x1f4; b.w back; here: nop");
    assert_memory_equal(guest->code + 0x1f6, "\x04\xbf", 2);
    assert_int_equal(isa_info(ISA_THUMB)->skip_conditional(&guest->memory, label("here")),
                     label("here"));
}

static void frames_of_clang_and_gcc_are_read_from_the_code(void **state)
{
    expect_from_entry(ISA_ARM, "push {r11, lr}; mov r11, sp; sub sp, r0; here:", REG_FP, 8);
    expect_from_entry(ISA_ARM, "push {r11, lr}; add r11, sp, #4; sub sp, r0; here:", REG_FP, 4);
    expect_from_entry(ISA_THUMB,
                      "push {r7, lr}; sub sp, #16; mov r7, sp; sub sp, r0; here:", REG_ALT, 24);
    expect_from_entry(
        ISA_THUMB, "push {r7, lr}; sub sp, #16; mov r7, sp; here: adds r7, #4; b here", REG_SP, 24);
}

static void a_walk_changes_encoding_with_each_return_address(void **state)
{
    g_autoptr(FakeGuest) guest =
        assemble(ISA_ARM, "bx lr;"
                          ".org 0x10; .thumb; push {r7, lr}; blx r0; pop {r7, pc};"
                          // gcc's APCS frame
                          ".org 0x20; .arm; mov ip, sp; push {r11, ip, lr, pc}; sub r11, ip, #4;"
                          "mov lr, pc; bx r0;"
                          "sub sp, r11, #12; ldm sp, {r11, sp, pc};"
                          ".org 0x40; .thumb; push {r7, lr}; blx r0; pop {r7, pc}");
    PUT_STACK(guest, 0x100, 0, CODE + 0x34, 0, STACK + 0x118, CODE + 0x45, 0, 0, 0);
    fake_walk(guest, CODE, STACK + 0x100, STACK + 0x114, CODE + 0x15);
    EXPECT_STACK(guest, STACK_WHOLE, 0, 0x14, 0x34, 0x44);
}

static void expect_place(Place place, Place expected)
{
    assert_memory_equal(&place, &expected, sizeof place);
}

static void exidx_gives_rules_and_survives_damage(void **state)
{
    link_program(
        ISA_ARM,
        ".fnstart; .save {r4-r7, lr}; .pad #8; nop; .fnend;"
        ".fnstart; .save {r4, r11, lr}; .setfp r11, sp, #4; .pad #64; nop; .fnend;"
        ".fnstart; .save {r0, r1}; .save {r5, lr}; .vsave {d8, d9}; .pad #4096; nop; .fnend;"
        ".fnstart; .personality __aeabi_unwind_cpp_pr0; .save {r4, lr}; nop; .fnend;"
        ".fnstart; .cantunwind; nop; .fnend");
    Exidx exidx;
    Rule rule;
    assert_true(exidx_open(image_set_image(fixture_set, 0), &exidx));
    assert_true(exidx_rule(&exidx, CODE, ISA_ARM, &rule));
    expect_place(rule.pc, place_saved(REG_SP, 24, 4));
    expect_place(rule.registers[REG_ALT], place_saved(REG_SP, 20, 4));
    assert_true(exidx_rule(&exidx, CODE + 7, ISA_ARM, &rule));
    expect_place(rule.pc, place_saved(REG_FP, 4, 4));
    expect_place(rule.registers[REG_SP], place_value(REG_FP, 8));
    assert_true(exidx_rule(&exidx, CODE + 8, ISA_ARM, &rule));
    expect_place(rule.registers[REG_SP], place_value(REG_SP, 4096 + 16 + 16));
    assert_true(exidx_rule(&exidx, CODE + 12, ISA_ARM, &rule));
    expect_place(rule.pc, place_saved(REG_SP, 4, 4));
    assert_false(exidx_rule(&exidx, CODE + 16, ISA_ARM, &rule));
    assert_false(exidx_rule(&exidx, CODE - 1, ISA_ARM, &rule));
    exidx.table.size = 7;
    assert_false(exidx_rule(&exidx, CODE + 8, ISA_ARM, &rule));
}

static void a_walk_may_begin_at_a_return_address(void **state)
{
    g_autoptr(FakeGuest) guest = fake_guest_new(ISA_ARM);
    // push {r4, lr}; blx r3; pop {r4, pc}
    PUT_CODE(guest, 0, "\x10\x40\x2d\xe9\x33\xff\x2f\xe1\x10\x80\xbd\xe8");
    PUT_STACK(guest, 0, 0, CODE + 8, 0, 0);
    for (unsigned unmapped = 0; unmapped < 2; unmapped++) {
        CpuState cpu = {.pc = CODE + 8 + unmapped * PAGE_BYTES,
                        .registers = {STACK, 0, CODE + 8},
                        .known = 7,
                        .isa = ISA_ARM};
        Walk walk;
        guest->result = (Stack){cpu, &guest->memory, .frames = guest->frames};
        walk_begin(&walk, &cpu, 64);
        walk.point.flags |= FRAME_RETURN;
        collector_finish_walk(guest->collector, &guest->result, &walk, &guest->memory);
        if (unmapped)
            EXPECT_STACK(guest, STACK_CUT_UNREADABLE, 8 + PAGE_BYTES);
        else
            EXPECT_STACK(guest, STACK_WHOLE, 8, 8);
        assert_true(guest->frames[0].flags & FRAME_RETURN);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(instructions_mean_the_same_in_both_encodings),
        cmocka_unit_test(any_bytes_decode_within_bounds),
        FIXTURE_TEST(a_conditional_epilogue_runs_whole_or_not_at_all),
        FIXTURE_TEST(half_of_a_wide_branch_is_no_it_instruction),
        FIXTURE_TEST(frames_of_clang_and_gcc_are_read_from_the_code),
        FIXTURE_TEST(a_walk_changes_encoding_with_each_return_address),
        cmocka_unit_test(a_walk_may_begin_at_a_return_address),
        FIXTURE_TEST(exidx_gives_rules_and_survives_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
