#include "kernel/hpet.h"

#include "kernel/mmio.h"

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

bool hpet_can_read_whole(const volatile struct hpet_registers *hpet)
{
    /* The counter's upper half starts as 0, so only this register shows that both halves come. */
    if (mmio_read64(&hpet->capabilities) >> 32 != mmio_read32(&hpet->femtoseconds_per_tick))
        return false;

    uint64_t before = hpet_read_halves(hpet);
    uint64_t whole = hpet_read_whole(hpet);
    return before <= whole && whole <= hpet_read_halves(hpet);
}
