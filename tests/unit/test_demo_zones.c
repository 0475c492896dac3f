/* The demo's physical zones: their layout, and the two ways to find one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include <cmocka.h>
#include <glib.h>

#include "kernel/zones.h"

#define MIB (1ULL << 20)
#define START 0x18b000

static int reserve_memory(void **state)
{
    *state = mmap(NULL, 4096 * MIB, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return *state == MAP_FAILED;
}

static struct zones *new_zones(void *memory, uint64_t size)
{
    struct zones *zones = g_new0(struct zones, 1);
    zones_init(zones, memory, START, START + size);
    return zones;
}

static void assert_both_find(struct zones *zones, uint64_t address, const struct zone *expected)
{
    assert_ptr_equal(zones_find_by_scan(zones, address), expected);
    assert_ptr_equal(zones_find_by_arithmetic(zones, address), expected);
}

static void test_scan_and_arithmetic_agree_at_every_boundary(void **state)
{
    const uint64_t sizes[] = {0, 1, 15, 16, 17, 31, 32, 2046, 4095};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autofree struct zones *zones = new_zones(*state, sizes[i] * MIB + PAGE_SIZE);
        assert_int_equal(zones->count, sizes[i] / 16 + sizes[i] % 16);

        uint64_t address = START;
        for (size_t index = 0; index < zones->count; index++) {
            assert_both_find(zones, address, zones->zone[index]);
            address += index < sizes[i] / 16 ? 16 * MIB : MIB;
            assert_both_find(zones, address - 1, zones->zone[index]);
        }
        assert_both_find(zones, address, NULL);
        assert_both_find(zones, START - 1, NULL);
        assert_both_find(zones, UINT64_MAX, NULL);
    }
}

static void test_every_page_is_handed_out_once(void **state)
{
    enum {
        PAGES = 18 * MIB / PAGE_SIZE
    };
    g_autofree struct zones *zones = new_zones(*state, 18 * MIB);
    bool seen[PAGES] = {false};
    for (size_t i = 0; i < PAGES - zones->count; i++) {
        uint64_t page = zones_take_page(zones);
        assert_in_range(page, START, START + 18 * MIB - PAGE_SIZE);
        assert_int_equal(page % PAGE_SIZE, 0);
        assert_int_not_equal(page, zones_find_by_scan(zones, page)->start);
        assert_false(seen[(page - START) / PAGE_SIZE]);
        seen[(page - START) / PAGE_SIZE] = true;
    }
    assert_int_equal(zones_take_page(zones), 0);

    uint64_t page = START + 5 * MIB;
    assert_true(zones_return_page(zones, zones->zone[0], page));
    assert_false(zones_return_page(zones, zones->zone[0], page));
    assert_int_equal(zones_take_page(zones), page);
    assert_int_equal(zones_take_page(zones), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scan_and_arithmetic_agree_at_every_boundary),
        cmocka_unit_test(test_every_page_is_handed_out_once),
    };
    return cmocka_run_group_tests(tests, reserve_memory, NULL);
}
