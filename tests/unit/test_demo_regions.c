/* The demo's regions: list and tree, against a table of who owns each address. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "kernel/regions.h"

#define ADDRESSES 400
#define LONGEST 12

static struct regions regions;
static struct region *owner[ADDRESSES + LONGEST];

static void set_owner(const struct region *range, struct region *region)
{
    for (uint64_t address = range->start; address < range->end; address++)
        owner[address] = region;
}

static void try_to_add(uint64_t start, uint64_t length)
{
    bool fits = length > 0;
    for (uint64_t address = start; address < start + length; address++)
        fits = fits && owner[address] == NULL;

    struct region *region = g_new(struct region, 1);
    *region = (struct region){.start = start, .end = start + length};
    assert_int_equal(regions_add(&regions, region), fits);
    if (fits)
        set_owner(region, region);
    else
        g_free(region);
}

static void remove_at(uint64_t address)
{
    g_autofree struct region *region = owner[address];
    if (region == NULL)
        return;
    regions_remove(&regions, region);
    set_owner(region, NULL);
}

static void test_list_and_tree_agree_on_every_address(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int step = 0; step < 2000; step++) {
        uint64_t where = g_rand_int_range(random, 0, ADDRESSES);
        if (step % 3 == 0)
            remove_at(where);
        else
            try_to_add(where, g_rand_int_range(random, 0, LONGEST));

        for (uint64_t address = 0; address < G_N_ELEMENTS(owner); address++) {
            assert_ptr_equal(regions_find_in_list(&regions, address), owner[address]);
            assert_ptr_equal(regions_find_in_tree(&regions, address), owner[address]);
        }
    }

    for (uint64_t address = 0; address < ADDRESSES; address++)
        remove_at(address);
    assert_null(regions.first);
    assert_null(regions.tree.root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_list_and_tree_agree_on_every_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
