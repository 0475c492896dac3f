#include "kernel/clock.h"

#include "kernel/console.h"
#include "kernel/hpet.h"
#include "kernel/physical.h"
#include "kernel/power.h"

#define HPET_ADDRESS 0xfed00000
#define HPET_LONGEST_TICK 100000000
#define FEMTOSECONDS_PER_MS 1000000000000

static volatile struct hpet_registers *hpet;
static uint64_t ticks_per_ms;
static bool whole_reads;

bool clock_init(bool prefer_whole_reads)
{
    hpet = physical_pointer(HPET_ADDRESS);
    uint32_t tick = hpet->femtoseconds_per_tick;
    if (tick == 0 || tick > HPET_LONGEST_TICK)
        power_fail("demo: this machine has no HPET; start QEMU with -machine hpet=on");
    ticks_per_ms = FEMTOSECONDS_PER_MS / tick;

    whole_reads = prefer_whole_reads && hpet_can_read_whole(hpet);
    if (prefer_whole_reads && !whole_reads)
        console_print("demo: 64-bit reads of this HPET are not atomic; keeping hpet=halves\n");
    hpet_start(hpet, 0);
    return whole_reads;
}

uint64_t clock_ticks(void)
{
    return whole_reads ? hpet_read_whole(hpet) : hpet_read_halves(hpet);
}

uint64_t clock_ticks_to_ms(uint64_t ticks)
{
    return ticks / ticks_per_ms;
}
