/* The demo's two ways to read the HPET, against a device whose counter moves at each access. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "kernel/hpet.h"
#include "kernel/mmio.h"

#define CARRY (1ULL << 32)

enum wide_reads {
    WIDE_ATOMIC,
    WIDE_SPLIT,
    WIDE_REFUSED
};

static struct hpet_registers hpet = {.femtoseconds_per_tick = 10000000};
static uint64_t counter;
static uint64_t ticks_per_access;
static enum wide_reads wide_reads;

static void tick(void)
{
    counter += ticks_per_access;
    hpet.counter_low = (uint32_t)counter;
    hpet.counter_high = (uint32_t)(counter >> 32);
}

uint32_t mmio_read32(const volatile void *address)
{
    tick();
    return *(const volatile uint32_t *)address;
}

uint64_t mmio_read64(const volatile void *address)
{
    const volatile uint32_t *halves = address;
    if (wide_reads == WIDE_REFUSED)
        return 0;
    uint64_t low = mmio_read32(&halves[0]);
    uint64_t high = wide_reads == WIDE_SPLIT ? mmio_read32(&halves[1]) : halves[1];
    return high << 32 | low;
}

void mmio_write32(volatile void *address, uint32_t value)
{
    *(volatile uint32_t *)address = value;
    counter = (uint64_t)hpet.counter_high << 32 | hpet.counter_low;
}

static void test_both_reads_agree_on_a_stopped_counter(void **state)
{
    const uint64_t counts[] = {0, 1, CARRY - 1, CARRY, 0x0123456789abcdef, UINT64_MAX};
    wide_reads = WIDE_ATOMIC;
    ticks_per_access = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        counter = counts[i];
        assert_int_equal(hpet_read_halves(&hpet), counts[i]);
        assert_int_equal(hpet_read_whole(&hpet), counts[i]);
    }
}

static void test_both_reads_are_right_wherever_a_carry_falls(void **state)
{
    wide_reads = WIDE_ATOMIC;
    ticks_per_access = 1;
    for (uint64_t start = CARRY - 8; start < CARRY + 8; start++) {
        counter = start;
        uint64_t from_halves = hpet_read_halves(&hpet);
        assert_in_range(from_halves, start, counter);

        counter = start;
        uint64_t whole = hpet_read_whole(&hpet);
        assert_in_range(whole, start, counter);
    }
}

static void test_only_atomic_wide_reads_are_trusted(void **state)
{
    for (ticks_per_access = 1; ticks_per_access < 100; ticks_per_access += 7) {
        for (wide_reads = WIDE_ATOMIC; wide_reads <= WIDE_REFUSED; wide_reads++)
            assert_int_equal(hpet_can_read_whole(&hpet), wide_reads == WIDE_ATOMIC);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_both_reads_agree_on_a_stopped_counter),
        cmocka_unit_test(test_both_reads_are_right_wherever_a_carry_falls),
        cmocka_unit_test(test_only_atomic_wide_reads_are_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
