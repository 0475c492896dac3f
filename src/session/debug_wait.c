#include "session/debug_wait.h"

#include "base/clock.h"
#include "host/interrupt.h"

#define POLL_NS (10 * NS_PER_MS)
#define QUIET_NS NS_PER_SECOND

void debug_wait(ImageSet *images, void (*note)(const char *format, ...))
{
    int64_t quiet_end_ns = clock_now_ns() + QUIET_NS;
    while (image_set_is_fetching(images) && clock_now_ns() < quiet_end_ns)
        clock_sleep_until(clock_now_ns() + POLL_NS);
    if (!image_set_is_fetching(images))
        return;
    unsigned before = interrupt_allow_another();
    note("waiting for debug files from debuginfod; Ctrl-C goes on without them");
    while (image_set_is_fetching(images) && interrupt_count() == before)
        clock_sleep_until(clock_now_ns() + POLL_NS);
    if (interrupt_count() != before)
        image_set_stop_fetching(images);
}
