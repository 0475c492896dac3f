#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "session/pacer.h"

#define START_NS NS_PER_SECOND

// Samples for ten seconds on a clock of its own, and returns how often.
static int64_t count_samples(double max_pause, int64_t pause_ns, unsigned *by_phase)
{
    Pacer pacer = pacer_start(START_NS, 1000, max_pause);
    while (pacer.due_ns < START_NS + 10 * NS_PER_SECOND) {
        by_phase[pacer.due_ns % NS_PER_MS / (NS_PER_MS / 4)]++;
        pacer_advance(&pacer, pacer.due_ns + pause_ns, pause_ns);
    }
    return (int64_t)pacer.taken;
}

static void the_rate_is_kept_without_locking_on(void **state)
{
    unsigned by_phase[4] = {0};
    assert_in_range(count_samples(0.1, 20 * NS_PER_US, by_phase), 9950, 10000);
    for (size_t i = 0; i < 4; i++)
        assert_in_range(by_phase[i], 2250, 2750);
}

static void the_rate_drops_to_keep_the_pause_share(void **state)
{
    unsigned by_phase[4] = {0};
    assert_in_range(count_samples(0.1, 2 * NS_PER_MS, by_phase), 480, 501);
}

static void a_late_timer_misses_samples_and_makes_none_up(void **state)
{
    Pacer pacer = pacer_start(START_NS, 1000, 0.1);
    assert_int_equal(pacer_skip(&pacer, pacer.due_ns), 0);
    pacer_advance(&pacer, pacer.due_ns, 0);
    int64_t now_ns = pacer.due_ns + 100 * NS_PER_MS;
    uint64_t missed = pacer_skip(&pacer, now_ns);
    for (; pacer.due_ns <= now_ns; pacer_advance(&pacer, now_ns, 0))
        continue;
    assert_in_range(missed, 98, 100);
    assert_in_range(pacer.taken, 2, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_is_kept_without_locking_on),
        cmocka_unit_test(the_rate_drops_to_keep_the_pause_share),
        cmocka_unit_test(a_late_timer_misses_samples_and_makes_none_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
