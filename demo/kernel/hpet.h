/* Two ways to read the HPET's 64-bit counter, which runs on while it is read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HPET_ENABLE 1 /* In `configuration`. */

struct hpet_registers {
    uint32_t capabilities;
    uint32_t femtoseconds_per_tick;
    uint32_t reserved[2];
    uint32_t configuration;
    uint32_t unused[55];
    uint32_t counter_low;
    uint32_t counter_high;
};

/* Sets the counter and lets it run. */
void hpet_start(volatile struct hpet_registers *hpet, uint32_t count);

/* Slow: three device accesses, which any HPET accepts. */
uint64_t hpet_read_halves(const volatile struct hpet_registers *hpet);

/* Fast: one access. It can be trusted only where hpet_can_read_whole(). */
uint64_t hpet_read_whole(const volatile struct hpet_registers *hpet);

/*
 * Tests whether 64-bit reads are atomic, restarting the counter many times to do so. QEMU 7.2
 * serves one as two, low half first, so a read during a carry is 2^32 ticks ahead.
 */
bool hpet_can_read_whole(volatile struct hpet_registers *hpet);
