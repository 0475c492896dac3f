#include "guest_clock.h"

#include "base/clock.h"

void guest_clock_watch(QemuBlock *block, QemuWord countdown, QemuCallback on_due, void *data)
{
    // QEMU compares without sign.
    qemu.on_block_if(block, on_due, QEMU_READS_REGISTERS, QEMU_IF_GREATER, countdown, INT64_MAX,
                     data);
    // One sum for the block would be too much wherever a fault or a device access cuts it short.
    for (size_t i = 0; i < qemu.block_length(block); i++)
        qemu.on_instruction_inline(qemu.block_instruction(block, i), QEMU_ADD, countdown,
                                   (uint64_t)-1);
}

GuestTicks guest_clock_take(GuestClock *clock, int64_t *countdown, int64_t gap)
{
    GuestTicks ticks = {0};
    if (clock->schedule.period_ns != gap) {
        clock->schedule = schedule_start(clock_now_ns(), gap);
        int64_t now = clock->schedule.slot_ns;
        clock->due = schedule_next(&clock->schedule);
        *countdown = clock->due - now;
    }
    while (*countdown < 0) {
        ticks.count++;
        ticks.instructions_ago = (uint32_t)(-1 - *countdown);
        int64_t next = schedule_next(&clock->schedule);
        *countdown += next - clock->due;
        clock->due = next;
    }
    return ticks;
}
