// A vCPU that was stopped in the middle of a block: the points that it may be at, and which of
// their walks is believed.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "sampler/held/block_points.h"

#define CODE 0x1000
#define SP 0x8040
#define STACK_START 0x8000

typedef struct {
    Memory memory;
    uint8_t stack[256];
    CodePage code;
    CpuState state;
    BlockPoint points[BLOCK_MAX_POINTS];
} Scene;

static Scene scene;
static uint8_t code_bytes[PAGE_BYTES];

static bool read_stack(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    if (address - STACK_START > sizeof scene.stack - size)
        return false;
    memcpy(buffer, scene.stack + (address - STACK_START), size);
    return true;
}

static void set_scene(Isa isa, const void *code, size_t size, uint64_t fp)
{
    scene = (Scene){
        {read_stack}, .code = {.address = CODE, .bytes = code_bytes}, .state = {CODE, .isa = isa}};
    memset(code_bytes, 0, sizeof code_bytes);
    memcpy(code_bytes, code, size);
    cpu_state_set(&scene.state, REG_SP, SP);
    cpu_state_set(&scene.state, REG_FP, fp);
}

static void put(int offset, uint64_t word)
{
    memcpy(scene.stack + (SP - STACK_START) + offset, &word, isa_info(scene.state.isa)->word_bytes);
}

// Each point is its offset in the block, any shift of the stack pointer, and ! if contradicted.
static void assert_points(const char *expected)
{
    unsigned count = block_points_find(&scene.state, &scene.code, &scene.memory, scene.points);
    g_autoptr(GString) text = g_string_new(NULL);
    for (const BlockPoint *point = scene.points; point < scene.points + count; point++) {
        g_string_append_printf(text, "%s%d", text->len ? " " : "", (int)(point->address - CODE));
        if (point->stack_shift)
            g_string_append_printf(text, "%+d", (int)point->stack_shift);
        g_string_append(text, point->contradicted ? "!" : "");
    }
    assert_string_equal(text->str, expected);
}

static void test_a_prologue_is_held_against_the_registers(void **unused)
{
    // push %rbp; mov %rsp,%rbp; xor %eax,%eax; call *%rsi
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x31, 0xc0, 0xff, 0xd6};
    set_scene(ISA_X86_64, code, sizeof code, SP + 32);
    assert_points("0 1! 4!");
    put(0, SP + 32);
    assert_points("0 1 4!");
    cpu_state_set(&scene.state, REG_FP, SP);
    assert_points("0 1! 4");
    // The call has pushed its return address.
    cpu_state_set(&scene.state, REG_FP, SP + 8);
    put(0, CODE + sizeof code);
    assert_points("0 1! 4! 6+8");
}

static void test_a_return_may_have_popped_its_address(void **unused)
{
    static const uint8_t code[] = {0x5d, 0xc3}; // pop %rbp; ret
    set_scene(ISA_X86_64, code, sizeof code, SP + 32);
    put(-16, SP + 32);
    assert_points("0 1! 1-8");
    put(-8, CODE);
    assert_points("0 1!");
}

static void test_a_loaded_link_register_must_match_its_slot(void **unused)
{
    static const uint32_t code[] = {0xa8c17bfd, 0xd65f03c0}; // ldp x29, x30, [sp], #16; ret
    set_scene(ISA_A64, code, sizeof code, SP + 32);
    put(-16, SP + 32);
    put(-8, 0x2000);
    cpu_state_set(&scene.state, REG_LR, CODE);
    assert_points("0 4!");
    cpu_state_set(&scene.state, REG_LR, 0x2000);
    assert_points("0 4");
}

static void test_a_call_may_have_set_the_link_register_first(void **unused)
{
    static const uint16_t code[] = {0xb508, 0x680b, 0x4798}; // push {r3, lr}; ldr r3, [r1]; blx r3
    set_scene(ISA_THUMB, code, sizeof code, 0);
    put(4, 0x2001);
    cpu_state_set(&scene.state, REG_LR, 0x3001);
    assert_points("0 2!");
    cpu_state_set(&scene.state, REG_LR, (CODE + sizeof code) | 1);
    assert_points("0 2! 4");
}

static void test_a_pop_may_have_loaded_the_pc_first(void **unused)
{
    static const uint16_t code[] = {0xe7fe}; // b .
    set_scene(ISA_THUMB, code, sizeof code, 0);
    put(12, CODE | 1);
    assert_points("0 0+16");
    put(-4, CODE | 1);
    assert_points("0");
}

static void test_a_block_ends_with_its_page(void **unused)
{
    set_scene(ISA_X86_64, "", 0, 0);
    memset(code_bytes, 0x53, PAGE_BYTES); // push %rbx
    scene.state.pc = CODE + PAGE_BYTES - 3;
    assert_points("4093 4094 4095");
    // With more points than there is room for, none can be trusted.
    scene.state.pc = CODE;
    assert_points("");
}

// A walk is a letter for each frame after the first: a capital for a caller, a small one for an
// interrupted pc, and ^ for user code in the upper half. Then comes . if it is whole or ? if it is
// cut, and ! if its point is contradicted. The result ends in ~ if it is torn.
static void assert_choice(const char *listed, const char *expected)
{
    g_auto(GStrv) texts = g_strsplit(listed, " ", 0);
    Frame frames[8][8] = {0};
    PointWalk walks[8];
    unsigned count = g_strv_length(texts);
    for (unsigned i = 0; i < count; i++) {
        PointWalk *walk = &walks[i];
        *walk =
            (PointWalk){frames[i], 1, strchr(texts[i], '.') ? STACK_WHOLE : STACK_CUT_BAD_CALLER,
                        strchr(texts[i], '!') != NULL};
        for (const char *letter = texts[i]; !strchr(".?", *letter); letter++) {
            frames[i][walk->depth++] =
                *letter == '^' ? (Frame){UINT64_MAX, 1, FRAME_USER}
                               : (Frame){*letter, 1, g_ascii_isupper(*letter) ? FRAME_RETURN : 0};
        }
    }
    const PointWalk *chosen = &walks[block_points_choose(walks, count)];
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t i = 1; i < chosen->depth; i++)
        g_string_append_c(text, (char)chosen->frames[i].address);
    g_string_append_c(text, chosen->end == STACK_WHOLE      ? '.'
                            : chosen->end == STACK_CUT_TORN ? '~'
                                                            : '?');
    assert_string_equal(text->str, expected);
}

static void test_walks_that_lead_nowhere_give_way(void **unused)
{
    assert_choice("? ABC. ABC.", "ABC.");
    assert_choice("X? ABC.", "ABC.");
    assert_choice("X? ABC?", "ABC?");
    assert_choice("x. aBC.", "aBC.");
    assert_choice("? ?", "?");
}

static void test_a_zero_from_the_wrong_slot_is_no_root(void **unused)
{
    assert_choice(". ABC.", "ABC.");
    assert_choice("A. ABC?", "ABC?");
    assert_choice(". ?", "~");
    assert_choice(". .", ".");
}

static void test_walks_that_disagree_are_cut(void **unused)
{
    assert_choice("BC. ABC.", "~");
    assert_choice("AC. ABC.", "A~");
    assert_choice("BC? ABC?", "~");
    assert_choice("XYZ? A.", "~");
    assert_choice("BC.! ABC.!", "~");
}

static void test_evidence_settles_a_dispute_and_nothing_else(void **unused)
{
    assert_choice("BC.! ABC.", "ABC.");
    assert_choice("BC. ABC.!", "BC.");
    assert_choice("^BC. aBC.", "aBC.");
    assert_choice("? ABC.!", "ABC.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_prologue_is_held_against_the_registers),
        cmocka_unit_test(test_a_return_may_have_popped_its_address),
        cmocka_unit_test(test_a_loaded_link_register_must_match_its_slot),
        cmocka_unit_test(test_a_call_may_have_set_the_link_register_first),
        cmocka_unit_test(test_a_pop_may_have_loaded_the_pc_first),
        cmocka_unit_test(test_a_block_ends_with_its_page),
        cmocka_unit_test(test_walks_that_lead_nowhere_give_way),
        cmocka_unit_test(test_a_zero_from_the_wrong_slot_is_no_root),
        cmocka_unit_test(test_walks_that_disagree_are_cut),
        cmocka_unit_test(test_evidence_settles_a_dispute_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
