#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "sampler/steal_filter.h"

#define PERIOD_NS NS_PER_MS

// A vCPU that is sampled each millisecond. What comes out is a letter for each unit of weight.
typedef struct {
    StealFilter *steal_filter;
    ThreadTimes times;
    char released[256];
    size_t count;
} Bench;

static const char letters[SAMPLE_KIND_COUNT + 1] = "kuixp-m";

static void release(void *context, const Sample *sample)
{
    Bench *bench = context;
    assert_int_equal(sample->depth, sample_kind_counts(sample->kind));
    assert_true(sample->depth == 0 || sample->frames[0].address == sample->kind);
    for (uint64_t i = 0; i < sample->weight; i++)
        bench->released[bench->count++] = letters[sample->kind];
}

static void note(Bench *bench, int64_t ran_ms, int64_t waited_ms)
{
    bench->times.ran_ns += ran_ms * NS_PER_MS;
    bench->times.waited_ns += waited_ms * NS_PER_MS;
    bench->times.turns += waited_ms > 0;
    steal_filter_note(bench->steal_filter, 0, &bench->times, PERIOD_NS);
}

static void begin(Bench *bench)
{
    *bench = (Bench){steal_filter_new(release, bench), {NS_PER_SECOND, .turns = 1}};
    note(bench, 0, 0);
}

// Each after a reading that shows no change.
static void add(Bench *bench, SampleKind kind, int count)
{
    Frame frame = {kind};
    for (int i = 0; i < count; i++) {
        note(bench, 0, 0);
        steal_filter_add(bench->steal_filter,
                         &(Sample){bench->times.time_ns, 1, 0, kind, STACK_WHOLE,
                                   sample_kind_counts(kind), &frame});
        bench->times.time_ns += PERIOD_NS;
    }
}

static void miss(Bench *bench, int count)
{
    bench->times.time_ns += count * PERIOD_NS;
    steal_filter_add(bench->steal_filter, &(Sample){bench->times.time_ns, count, 0, SAMPLE_MISSED});
}

// A reading that the vCPU took by itself, so long from now, while the timer was late.
static void note_within_gap(Bench *bench, int64_t from_now_ms, int64_t waited_ms)
{
    bench->times.time_ns += from_now_ms * NS_PER_MS;
    note(bench, 0, waited_ms);
    bench->times.time_ns -= from_now_ms * NS_PER_MS;
}

static void end(Bench *bench, const char *expected)
{
    steal_filter_close(bench->steal_filter);
    steal_filter_free(bench->steal_filter);
    assert_string_equal(bench->released, expected);
}

static void a_wait_for_a_lock_is_stolen_only_on_a_busy_host(void **state)
{
    for (int waited_ms = 0; waited_ms <= 2; waited_ms += 2) {
        Bench bench;
        begin(&bench);
        add(&bench, SAMPLE_USER, 2 + waited_ms);
        note(&bench, 2, waited_ms);
        bench.times.behind_lock = true;
        add(&bench, SAMPLE_KERNEL, 3);
        bench.times.behind_lock = false;
        add(&bench, SAMPLE_KERNEL, 1);
        end(&bench, waited_ms ? "uu-----k" : "uukkkk");
    }
}

static void a_wait_takes_the_samples_that_fell_in_it(void **state)
{
    Bench bench;
    begin(&bench);
    add(&bench, SAMPLE_USER, 3);
    note(&bench, 3, 0);
    add(&bench, SAMPLE_KERNEL, 4);
    note(&bench, 0, 4);
    add(&bench, SAMPLE_USER, 2);
    end(&bench, "uuu----uu");
}

static void a_wait_after_waking_is_not_idle(void **state)
{
    Bench bench;
    begin(&bench);
    add(&bench, SAMPLE_IDLE, 6);
    note(&bench, 0, 2);
    add(&bench, SAMPLE_KERNEL, 1);
    end(&bench, "iiii--k");
}

static void sleeping_in_a_device_is_the_guests_time(void **state)
{
    Bench bench;
    begin(&bench);
    add(&bench, SAMPLE_KERNEL, 8);
    bench.times.turns++;
    note(&bench, 1, 0);
    end(&bench, "kkkkkkkk");
}

static void a_core_that_the_host_itself_lost_is_stolen(void **state)
{
    Bench bench;
    begin(&bench);
    add(&bench, SAMPLE_USER, 10);
    // Of the 9 ms between two readings that showed no change, it ran for at most 2.
    note(&bench, 2, 0);
    end(&bench, "uuu-------");
}

static void short_waits_add_up(void **state)
{
    Bench bench;
    begin(&bench);
    for (int i = 0; i < 10; i++) {
        add(&bench, SAMPLE_USER, 1);
        bench.times.waited_ns += PERIOD_NS / 5;
        bench.times.turns++;
        note(&bench, 1, 0);
    }
    end(&bench, "uu-uuuu-uu");
}

static void ticks_missed_during_a_wait_are_stolen(void **state)
{
    Bench bench;
    begin(&bench);
    add(&bench, SAMPLE_KERNEL, 2);
    note_within_gap(&bench, 5, 7);
    miss(&bench, 8);
    add(&bench, SAMPLE_USER, 1);
    end(&bench, "-------mmmu");
}

static void ticks_missed_after_a_wait_do_not_pay_for_it(void **state)
{
    Bench bench;
    begin(&bench);
    add(&bench, SAMPLE_USER, 2);
    add(&bench, SAMPLE_KERNEL, 4);
    miss(&bench, 8);
    note_within_gap(&bench, -6, 6);
    add(&bench, SAMPLE_USER, 1);
    end(&bench, "uu------mmmmmmu");
}

static void a_sleeping_vcpu_is_not_held_for_long(void **state)
{
    Bench bench;
    begin(&bench);
    add(&bench, SAMPLE_IDLE, 100);
    assert_in_range(bench.count, 50, 99);
    steal_filter_free(bench.steal_filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_for_a_lock_is_stolen_only_on_a_busy_host),
        cmocka_unit_test(a_wait_takes_the_samples_that_fell_in_it),
        cmocka_unit_test(a_wait_after_waking_is_not_idle),
        cmocka_unit_test(sleeping_in_a_device_is_the_guests_time),
        cmocka_unit_test(a_core_that_the_host_itself_lost_is_stolen),
        cmocka_unit_test(short_waits_add_up),
        cmocka_unit_test(ticks_missed_during_a_wait_are_stolen),
        cmocka_unit_test(ticks_missed_after_a_wait_do_not_pay_for_it),
        cmocka_unit_test(a_sleeping_vcpu_is_not_held_for_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
