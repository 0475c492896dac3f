// Waits that real kernels have and the test guest lacks.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "arch/boundary.h"
#include "sampler/accounting.h"

#define CODE 0x10000
#define WFI 0xd503207f
#define WFE 0xd503205f
#define NOP 0xd503201f
#define RET 0xd65f03c0
#define HVC 0xd4000002
#define UNMASK 0xd50342ff
#define BRANCH(words) (0x14000000 | ((words)&0x3ffffff))
#define CALL(words) (0x94000000 | ((words)&0x3ffffff))
#define BRANCH_IF_ZERO(words) (0xb4000000 | ((words)&0x7ffff) << 5)

static uint8_t content[PAGE_BYTES];
static CodePage page = {.bytes = content};
static HaltCache halts;

static bool read_page(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    if (PAGE_START(address) != CODE)
        return false;
    memcpy(buffer, page.bytes + PAGE_OFFSET(address), size);
    return true;
}

static CpuState masked_halt(Isa isa)
{
    return (CpuState){.registers[REG_SP] = 0x8000,
                      .mmu.enabled = true,
                      .isa = isa,
                      .interrupts_masked = true,
                      .halted = true,
                      .halted_known = true};
}

#define LOAD(type, ...)                     \
    do {                                    \
        const type code[] = {__VA_ARGS__};  \
        page.id++;                          \
        memset(content, 0, sizeof content); \
        memcpy(content, code, sizeof code); \
    } while (0)

// `caller` is a return address, or 0. Both are offsets into the code.
static SampleKind kind_at(const CpuState *state, CpuPast *past, unsigned pc, unsigned caller)
{
    CodeView code = {{read_page}, &page};
    const Frame frames[] = {{CODE + pc, page.id, 0, state->isa},
                            {CODE + caller, page.id, FRAME_RETURN, state->isa}};
    return accounting_classify(&(CpuObservation){1, state, frames, caller ? 2 : 1, &code, &halts},
                               past);
}

static SampleKind halted_at(Isa isa, unsigned pc, unsigned caller)
{
    CpuState state = masked_halt(isa);
    return kind_at(&state, &(CpuPast){.left_firmware = true}, pc, caller);
}

static void a_masked_wait_is_stuck_only_if_nothing_leads_out(void **unused)
{
    LOAD(uint32_t, WFE, WFI, BRANCH(-2));
    assert_int_equal(halted_at(ISA_A64, 4, 0), SAMPLE_STUCK);
    assert_int_equal(halted_at(ISA_A64, 8, 0), SAMPLE_STUCK);
    LOAD(uint32_t, WFI, UNMASK, BRANCH(-2));
    assert_int_equal(halted_at(ISA_A64, 4, 0), SAMPLE_IDLE);
    LOAD(uint32_t, WFI, BRANCH_IF_ZERO(-1), RET);
    assert_int_equal(halted_at(ISA_A64, 4, 0), SAMPLE_IDLE);
}

static void the_loop_may_be_in_the_caller(void **unused)
{
    LOAD(uint32_t, WFI, RET, CALL(-2), BRANCH(-1));
    assert_int_equal(halted_at(ISA_A64, 4, 12), SAMPLE_STUCK);
    assert_int_equal(halted_at(ISA_A64, 4, 0), SAMPLE_IDLE);
    // Waiting twice is no loop.
    LOAD(uint32_t, WFI, RET, CALL(-2), CALL(-3), UNMASK, BRANCH(-3));
    assert_int_equal(halted_at(ISA_A64, 4, 12), SAMPLE_IDLE);
}

static void mwait_wakes_while_masked_and_hlt_does_not(void **unused)
{
    LOAD(uint8_t, 0x0f, 0x01, 0xc9, 0xc3);
    assert_int_equal(halted_at(ISA_X86_64, 3, 0), SAMPLE_IDLE);
    LOAD(uint8_t, 0xf4, 0xc3);
    assert_int_equal(halted_at(ISA_X86_64, 1, 0), SAMPLE_STUCK);
}

static void a_vcpu_that_switched_itself_off_is_parked(void **unused)
{
    LOAD(uint32_t, NOP, HVC, RET);
    assert_int_equal(halted_at(ISA_A64, 8, 0), SAMPLE_PARKED);

    CpuState state = masked_halt(ISA_A64);
    CpuPast past = {.left_firmware = true};
    state.halted = state.halted_known = false;
    assert_int_equal(kind_at(&state, &past, 8, 0), SAMPLE_KERNEL);
    assert_int_equal(kind_at(&state, &past, 8, 0), SAMPLE_PARKED);
    assert_int_equal(kind_at(&state, &past, 4, 0), SAMPLE_KERNEL);
}

static SampleKind unflagged_at(Isa isa, unsigned pc)
{
    CpuState state = {.registers[REG_SP] = 0x8000, .mmu.enabled = true, .isa = isa};
    SampleKind kind = kind_at(&state, &(CpuPast){0}, pc, 0);
    // The second answer comes from the cache.
    assert_int_equal(kind_at(&state, &(CpuPast){0}, pc, 0), kind);
    return kind;
}

#define PROLOGUE 0x55, 0x48, 0x89, 0xe5, 0x53 // push %rbp; mov %rsp,%rbp; push %rbx

static void an_instruction_that_ends_like_hlt_is_none(void **unused)
{
    LOAD(uint8_t, PROLOGUE, 0x49, 0x89, 0xf4, 0xc3); // mov %rsi,%r12
    assert_int_equal(unflagged_at(ISA_X86_64, 8), SAMPLE_KERNEL);
    LOAD(uint8_t, PROLOGUE, 0x8b, 0x45, 0xf4, 0xc3); // mov -0xc(%rbp),%eax
    assert_int_equal(unflagged_at(ISA_X86_64, 8), SAMPLE_KERNEL);
    assert_int_equal(unflagged_at(ISA_X86_32, 8), SAMPLE_KERNEL);
    LOAD(uint8_t, PROLOGUE, 0x90, 0xfb, 0xf4, 0xc3); // sti; hlt
    assert_int_equal(unflagged_at(ISA_X86_64, 8), SAMPLE_IDLE);
    LOAD(uint8_t, PROLOGUE, 0xb0, 0x89, 0xf4, 0xc3); // mov $0x89,%al; hlt
    assert_int_equal(unflagged_at(ISA_X86_64, 8), SAMPLE_IDLE);
    LOAD(uint8_t, 0xf4, 0xc3); // the page before cannot be read
    assert_int_equal(unflagged_at(ISA_X86_64, 1), SAMPLE_IDLE);
}

static void a_known_start_outweighs_the_bytes_before_it(void **unused)
{
    Memory memory = {read_page};
    LOAD(uint8_t, PROLOGUE, 0x89, 0xf4, 0xc3);
    assert_false(boundary_follows(ISA_X86_64, &memory, 0, CODE + 7, FLOW_HALT));
    assert_true(boundary_follows(ISA_X86_64, &memory, CODE + 6, CODE + 7, FLOW_HALT));
    // A sweep that steps over the address says nothing.
    LOAD(uint8_t, 0xb8, 0x90, 0xfb, 0xf4, 0xc3);
    assert_true(boundary_follows(ISA_X86_64, &memory, CODE, CODE + 4, FLOW_HALT));
}

static void a_vcpu_that_awaits_its_start_is_parked_though_not_halted(void **unused)
{
    LOAD(uint8_t, 0x90);
    for (unsigned i = 0; i < 4; i++) {
        CpuState state = {.pc = i & 1 ? 0xffff0 : 0xfffffff0,
                          .isa = ISA_X86_16,
                          .interrupts_masked = true,
                          .halted_known = i & 2};
        CpuPast after_init = {.left_firmware = true};
        assert_false(accounting_surely_runs(&state, &after_init));
        assert_int_equal(kind_at(&state, &after_init, 0, 0), SAMPLE_PARKED);
        assert_int_equal(kind_at(&state, &(CpuPast){0}, 0, 0), SAMPLE_PARKED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_masked_wait_is_stuck_only_if_nothing_leads_out),
        cmocka_unit_test(the_loop_may_be_in_the_caller),
        cmocka_unit_test(mwait_wakes_while_masked_and_hlt_does_not),
        cmocka_unit_test(a_vcpu_that_switched_itself_off_is_parked),
        cmocka_unit_test(an_instruction_that_ends_like_hlt_is_none),
        cmocka_unit_test(a_known_start_outweighs_the_bytes_before_it),
        cmocka_unit_test(a_vcpu_that_awaits_its_start_is_parked_though_not_halted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
