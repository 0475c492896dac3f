#include "kernel/timer.h"

#include "kernel/clock.h"
#include "kernel/entry.h"
#include "kernel/port.h"

#define PIC_COMMAND 0x20
#define PIC_DATA 0x21
#define PIC_INITIALISE 0x11
#define PIC_SECOND_ON_LINE_2 0x04
#define PIC_8086_MODE 0x01
#define PIC_END_OF_INTERRUPT 0x20
#define PIC_MASK_ALL 0xff
#define PIC_MASK_ALL_BUT_TIMER 0xfe

#define PIT_COUNT 0x40
#define PIT_COMMAND 0x43
#define PIT_PERIODIC 0x34
#define PIT_COUNT_FOR_10_MS 11932

void timer_init(void)
{
    port_write8(PIC_COMMAND, PIC_INITIALISE);
    port_write8(PIC_DATA, VECTOR_TIMER);
    port_write8(PIC_DATA, PIC_SECOND_ON_LINE_2);
    port_write8(PIC_DATA, PIC_8086_MODE);
    port_write8(PIC_DATA, PIC_MASK_ALL);

    port_write8(PIT_COMMAND, PIT_PERIODIC);
    port_write8(PIT_COUNT, PIT_COUNT_FOR_10_MS & 0xff);
    port_write8(PIT_COUNT, PIT_COUNT_FOR_10_MS >> 8);
}

void timer_handle_interrupt(void)
{
    port_write8(PIC_COMMAND, PIC_END_OF_INTERRUPT);
}

void timer_idle(uint64_t ms)
{
    uint64_t start = clock_ticks();
    port_write8(PIC_DATA, PIC_MASK_ALL_BUT_TIMER);
    while (clock_ticks_to_ms(clock_ticks() - start) < ms)
        __asm__ volatile("sti; hlt; cli" : : : "memory");
    port_write8(PIC_DATA, PIC_MASK_ALL);
}
