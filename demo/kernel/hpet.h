/* Two ways to read the HPET's 64-bit counter, which runs on while it is read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct hpet_registers {
    uint32_t capabilities;
    uint32_t femtoseconds_per_tick;
    uint32_t reserved[2];
    uint32_t configuration;
    uint32_t unused[55];
    uint32_t counter_low;
    uint32_t counter_high;
};

/* Slow: three device accesses, which any HPET accepts. */
uint64_t hpet_read_halves(const volatile struct hpet_registers *hpet);

/* Fast: one access. Its answer is worthless unless hpet_can_read_whole(). */
uint64_t hpet_read_whole(const volatile struct hpet_registers *hpet);

/* Tries a 64-bit read on the running counter. QEMU 7.2 answers every one with 0. */
bool hpet_can_read_whole(const volatile struct hpet_registers *hpet);
