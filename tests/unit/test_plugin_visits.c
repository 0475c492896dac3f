// Two of the plugin's threads visit the vCPUs at once. In a real QEMU they overlap too seldom.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// NOLINTNEXTLINE(bugprone-suspicious-include): the test puts itself in the table of QEMU's calls
#include "../../plugin/api/qemu_api.c"

static unsigned ticks;
static unsigned interruptions;

static void tick(unsigned cpu)
{
    ticks++;
}

static void interrupt(unsigned cpu)
{
    interruptions++;
}

static void *other_client(void *data)
{
    qemu_api_visit_cpus(interrupt);
    return NULL;
}

// The other client's whole visit falls between the first one's call and QEMU's answer.
static void for_each_cpu(uint64_t plugin_id, AnyFunction callback, void *data)
{
    static bool overtaken;
    if (!overtaken) {
        overtaken = true;
        g_thread_join(g_thread_new("other", other_client, NULL));
    }
    ((void (*)(uint64_t, unsigned))callback)(plugin_id, 0);
}

static void test_each_thread_gets_its_own_visit(void **state)
{
    calls.visit_cpus = for_each_cpu;
    qemu_api_visit_cpus(tick);
    assert_int_equal(ticks, 1);
    assert_int_equal(interruptions, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_thread_gets_its_own_visit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
