// Waits that real kernels have and the test guest lacks.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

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
        memset(content, 0, sizeof content); \
        memcpy(content, code, sizeof code); \
    } while (0)

// `caller` is a return address, or 0. Both are offsets into the code.
static SampleKind kind_at(const CpuState *state, CpuPast *past, unsigned pc, unsigned caller)
{
    CodeView code = {{read_page}, &page};
    const Frame frames[] = {{CODE + pc, 1, 0, state->isa},
                            {CODE + caller, 1, FRAME_RETURN, state->isa}};
    return accounting_classify(&(CpuObservation){1, state, frames, caller ? 2 : 1, &code}, past);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_masked_wait_is_stuck_only_if_nothing_leads_out),
        cmocka_unit_test(the_loop_may_be_in_the_caller),
        cmocka_unit_test(mwait_wakes_while_masked_and_hlt_does_not),
        cmocka_unit_test(a_vcpu_that_switched_itself_off_is_parked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
