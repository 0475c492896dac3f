// Seeded property tests of the unwinder.
#include "unwind_fixture.h"

#define ROUNDS 200
#define FUNCTION_BYTES 64
#define LONGEST_CHAIN 30
#define DEPTH_LIMIT 64 // fake_walk()'s

static uint32_t below(GRand *random, uint32_t limit)
{
    return (uint32_t)g_rand_int_range(random, 0, (gint32)limit);
}

typedef struct {
    FakeGuest *guest;
    size_t pc; // as offsets into the code and the stack
    size_t sp;
    uint64_t fp;
} Run;

static void emit(Run *run, const void *code, size_t size)
{
    memcpy(run->guest->code + run->pc, code, size);
    run->pc += size;
}

static void push(Run *run, uint64_t word)
{
    run->sp -= sizeof word;
    PUT_STACK(run->guest, run->sp, word);
}

// Writes an x86-64 function that calls the next, and runs it until it has made that call. Its
// locals hold a stale return address.
static void add_caller(Run *run, GRand *random)
{
    size_t callee = run->pc + FUNCTION_BYTES;
    uint8_t local_words = below(random, 12);
    emit(run, "\x55\x48\x89\xe5\x48\x83\xec", 7); // push rbp; mov rbp,rsp; sub rsp,
    emit(run, &(uint8_t){local_words * 8}, 1);
    push(run, run->fp);
    run->fp = STACK + run->sp;
    for (uint32_t nops = below(random, 20); nops > 0; nops--)
        emit(run, "\x90", 1);
    emit(run, "\xe8", 1);
    emit(run, &(uint32_t){GUINT32_TO_LE(callee - run->pc - 4)}, 4);
    for (unsigned i = 0; i <= local_words; i++)
        push(run, CODE + run->pc);
    emit(run, "\xc9\xc3", 2); // leave; ret
    run->pc = callee;
}

static void random_call_chains_come_back_whole(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(FakeGuest) guest = fake_guest_new(ISA_X86_64);
        Run run = {guest, .pc = FUNCTION_BYTES, .sp = PAGE_BYTES - 64};
        uint64_t expected[LONGEST_CHAIN + 1];
        size_t callers = 1 + below(random, LONGEST_CHAIN);
        for (size_t i = callers; i > 0; i--) {
            add_caller(&run, random);
            uint64_t return_address;
            memcpy(&return_address, guest->stack + run.sp, sizeof return_address);
            expected[i] = return_address - CODE;
        }
        // The leaf stops anywhere in: push rbx; push rbx; pop rbx; pop rbx; ret
        size_t steps = below(random, 5);
        expected[0] = run.pc + steps;
        emit(&run, "\x53\x53\x5b\x5b\xc3", 5);
        fake_walk(guest, CODE + expected[0], STACK + run.sp - 8 * MIN(steps, 4 - steps), run.fp, 0);
        fake_expect(guest, STACK_WHOLE, expected, callers + 1);
    }
}

// Mostly pointers that can be followed, so that walks get somewhere.
static uint64_t any_word(GRand *random)
{
    uint64_t wild = (uint64_t)g_rand_int(random) << 32;
    uint64_t choices[] = {CODE + below(random, PAGE_BYTES),
                          STACK + below(random, PAGE_BYTES / 8) * 8, wild >> below(random, 64)};
    return choices[below(random, G_N_ELEMENTS(choices))];
}

static void walks_through_noise_end_within_their_limit(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        g_autoptr(FakeGuest) guest = fake_guest_new(isa);
        for (size_t at = 0; at < PAGE_BYTES; at++)
            guest->code[at] = below(random, 256);
        for (size_t at = 0; at < PAGE_BYTES; at += isa_info(isa)->word_bytes)
            PUT_STACK(guest, at, any_word(random));
        for (int round = 0; round < 10 * ROUNDS; round++) {
            uint64_t pc = CODE + below(random, PAGE_BYTES / 4) * 4;
            uint64_t sp = any_word(random);
            uint64_t fp = any_word(random);
            fake_walk(guest, pc, sp, fp, any_word(random));
            assert_in_range(guest->result.depth, 1, DEPTH_LIMIT);
            assert_in_range(guest->result.end, 0, STACK_END_COUNT - 1);
            assert_int_equal(guest->frames[0].address, pc);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_call_chains_come_back_whole),
        cmocka_unit_test(walks_through_noise_end_within_their_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
