#include "kernel/hpet.h"

#include "kernel/mmio.h"

#define CARRY (1ULL << 32)

/* Where reads are split, a good part of the carries tear one, so this many cannot all miss. */
#define CARRY_TRIALS 256
#define TICKS_BEFORE_CARRY 2000

void hpet_start(volatile struct hpet_registers *hpet, uint32_t count)
{
    mmio_write32(&hpet->configuration, 0);
    mmio_write32(&hpet->counter_low, count);
    mmio_write32(&hpet->counter_high, 0);
    mmio_write32(&hpet->configuration, HPET_ENABLE);
}

__attribute__((noinline)) uint64_t hpet_read_halves(const volatile struct hpet_registers *hpet)
{
    for (;;) {
        uint32_t high = mmio_read32(&hpet->counter_high);
        uint32_t low = mmio_read32(&hpet->counter_low);
        /* If the low half wrapped in between, the two do not belong together. */
        if (mmio_read32(&hpet->counter_high) == high)
            return (uint64_t)high << 32 | low;
    }
}

__attribute__((noinline)) uint64_t hpet_read_whole(const volatile struct hpet_registers *hpet)
{
    return mmio_read64(&hpet->counter_low);
}

static bool carry_tears_a_read(volatile struct hpet_registers *hpet, uint32_t ticks_before)
{
    hpet_start(hpet, CARRY - ticks_before);
    uint64_t count = 0;
    while (count < CARRY)
        count = hpet_read_whole(hpet);
    return count > hpet_read_halves(hpet);
}

bool hpet_can_read_whole(volatile struct hpet_registers *hpet)
{
    /* A device that refuses wide reads would never show the carry. */
    if (mmio_read64(&hpet->capabilities) >> 32 != mmio_read32(&hpet->femtoseconds_per_tick))
        return false;

    /* Each trial starts elsewhere, so that the carry meets every phase of the loop. */
    for (uint32_t trial = 0; trial < CARRY_TRIALS; trial++) {
        if (carry_tears_a_read(hpet, TICKS_BEFORE_CARRY + trial))
            return false;
    }
    return true;
}
