/* A kernel that keeps time by the PIT, and checks that against the HPET. */
#ifdef GUEST_PIT
#include "../machine.h"

#pragma GCC visibility push(hidden)
void machine_set_interrupt(unsigned vector, const void *handler);
void pit_report(uint64_t elapsed, uint64_t behind);
void pit_first_half(void);
void pit_second_half(void);
#pragma GCC visibility pop

enum {
    VECTOR_PIT = 0x30,
    DIVISOR = 59659, /* of 1,193,182 Hz, for 20 ticks a second */
    /* Times are in the HPET's counts, of 10 ns. */
    TICK_TIME = 4999992,
    ROUND_TIME = 20000000,
    BIAS = 1 << 30, /* the PIT may also be ahead, by a tick that the firmware left pending */
};

static volatile unsigned ticks;

INLINE void port_write(uint16_t port, uint8_t value)
{
    __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

__attribute__((interrupt)) static void pit_interrupt(void *frame)
{
    (void)frame;
    ticks++;
    __asm__ volatile("outb %0, $0x20" : : "a"((uint8_t)0x20)); /* the end of the interrupt */
}

static void pit_start(void)
{
    machine_set_interrupt(VECTOR_PIT, pit_interrupt);
    /* The first interrupt controller's four set-up words, then a mask that admits the PIT alone. */
    port_write(0x20, 0x11);
    port_write(0x21, VECTOR_PIT);
    port_write(0x21, 0x04);
    port_write(0x21, 0x01);
    port_write(0x21, 0xfe);
    port_write(0x43, 0x34); /* periodic */
    port_write(0x40, DIVISOR & 0xff);
    port_write(0x40, DIVISOR >> 8);
    __asm__ volatile("sti");
}

AS_WRITTEN void pit_first_half(void)
{
    spin(1000000);
}

AS_WRITTEN void pit_second_half(void)
{
    spin(1000001);
}

/* Briefly, since each character costs two exits. */
AS_WRITTEN void pit_report(uint64_t elapsed, uint64_t behind)
{
    console_field("t", elapsed >> 14);
    console_field("b", behind >> 14);
    console_put('\n');
    keep();
}

/* Each round reports the least that the PIT's time was behind, which is just after a tick. */
AS_WRITTEN void pit_run(void)
{
    uint32_t last = device_read();
    uint64_t elapsed = 0;

    pit_start();
    for (;;) {
        uint64_t least = UINT64_MAX;
        for (uint64_t end = elapsed + ROUND_TIME; elapsed < end;) {
            pit_first_half();
            pit_second_half();
            uint64_t counted = (uint64_t)ticks * TICK_TIME;
            uint32_t now = device_read();
            elapsed += now - last;
            last = now;
            uint64_t behind = BIAS + elapsed - counted;
            least = behind < least ? behind : least;
        }
        pit_report(elapsed, least);
    }
}
#endif
