#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <inttypes.h>

#include "qemu/mtree.h"

#define MACHINE_RAM "/objects/pc.ram"

static bool add(RamMap *map, uint64_t start, uint64_t size, const char *name, uint64_t host)
{
    MtreeRange range = {.start = start, .size = size};
    g_snprintf(range.label, sizeof range.label, "%s @0000000000001000 KVM", name);
    g_autofree char *reply = g_strdup_printf(
        "Host virtual address for 0x%" PRIx64 " (%s) is 0x%" PRIx64 "\r\n", start, name, host);
    return mtree_add_range(map, &range, reply, MACHINE_RAM);
}

static void only_system_ram_and_rom_are_listed(void **state)
{
    g_autoptr(GArray) ranges = mtree_parse(
        "FlatView #0\r\n AS \"cpu-smm-0\", root: memory\r\n Root memory region: memory\r\n"
        "  0000000000000000-00000000000bffff (prio 0, ram): pc.ram\r\n\r\n"
        "FlatView #1\r\n AS \"memory\", root: system\r\n Root memory region: system\r\n"
        "  0000000000000000-000000000009ffff (prio 0, ram): pc.ram\r\n"
        "  00000000000a0000-00000000000bffff (prio 1, i/o): vga-lowmem\r\n"
        "  00000000000c0000-00000000000c9fff (prio -1, rom): pc.ram @00000000000c0000\r\n"
        "  00000000e0000000-00000000e0000fff (prio 1, ramd): 0000:01:00.0 BAR 0\r\n"
        "  00000000ffc00000-00000000ffffffff (prio 0, romd): system.flash0\r\n"
        "  0000000100000000-000000010fffffff (prio 0, nv-ram): nvdimm\r\n\r\n"
        "FlatView #2\r\n AS \"other\", root: other\r\n"
        "  0000000000500000-00000000005fffff (prio 0, ram): elsewhere\r\n");
    static const uint64_t expected[][2] = {
        {0, 0xa0000}, {0xc0000, 0xa000}, {0xffc00000, 0x400000}, {0x100000000, 0x10000000}};
    assert_int_equal(ranges->len, G_N_ELEMENTS(expected));
    for (guint i = 0; i < ranges->len; i++) {
        assert_int_equal(g_array_index(ranges, MtreeRange, i).start, expected[i][0]);
        assert_int_equal(g_array_index(ranges, MtreeRange, i).size, expected[i][1]);
    }
    g_autoptr(GArray) none = mtree_parse("unknown command: 'info mtree'\r\n");
    assert_int_equal(none->len, 0);
}

static void neighbours_merge_and_only_machine_ram_is_permanent(void **state)
{
    RamMap map = {0};
    assert_true(add(&map, 0x1000, 0x1000, "pc.ram", 0x7f0000001000));
    assert_true(add(&map, 0x2000, 0x2000, "pc.ram", 0x7f0000002000));
    assert_true(add(&map, 0x4000, 0x1000, "pc.ram2", 0x7f0000004000));
    assert_true(add(&map, 0x5000, 0x1000, "pc.ram2", 0x7f0000009000));
    assert_int_equal(map.count, 3);
    assert_int_equal(map.regions[0].size, 0x3000);
    assert_int_equal(map.regions[0].host, 0x7f0000001000);
    assert_true(map.regions[0].permanent);
    assert_false(map.regions[1].permanent);
}

static void devices_and_moved_ranges_stay_out(void **state)
{
    RamMap map = {0};
    const MtreeRange range = {0xe0000, 0x20000, "pc.bios @0000000000020000"};
    assert_true(mtree_add_range(&map, &range, "Memory at address 0xe0000is not RAM", MACHINE_RAM));
    assert_false(mtree_add_range(&map, &range, "No memory is mapped at address 0xe0000", ""));
    assert_false(mtree_add_range(
        &map, &range, "Host virtual address for 0xe0000 (pc.ram) is 0x7f00000e0000", MACHINE_RAM));
    assert_int_equal(map.count, 0);
}

static void a_full_map_keeps_its_largest_regions(void **state)
{
    RamMap map = {0};
    for (uint64_t i = 1; i <= RAM_MAP_MAX_REGIONS + 10; i++)
        assert_true(add(&map, i << 20, i << 12, "bank", i << 32));
    assert_true(add(&map, 1 << 30, 0x1000, "tiny", 0x1000));
    assert_int_equal(map.count, RAM_MAP_MAX_REGIONS);
    assert_int_equal(map.regions[0].size, 11 << 12);
    assert_int_equal(map.regions[RAM_MAP_MAX_REGIONS - 1].size, (RAM_MAP_MAX_REGIONS + 10) << 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_system_ram_and_rom_are_listed),
        cmocka_unit_test(neighbours_merge_and_only_machine_ram_is_permanent),
        cmocka_unit_test(devices_and_moved_ranges_stay_out),
        cmocka_unit_test(a_full_map_keeps_its_largest_regions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
