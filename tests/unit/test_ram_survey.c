#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "qemu/ram/ram_blocks.h"
#include "qemu/ram/ram_survey.h"

#define BUS "FlatView #0\r\n AS \"memory\", root: system\r\n Root memory region: system\r\n"
#define AT(address, name, host) \
    "gpa2hva " address, "Host virtual address for " address " (" name ") is " host "\r\n"

// A monitor that knows the commands of a list, each followed by its output.
static char *ask(void *dialogue, const char *line, GError **error)
{
    for (const char **entry = dialogue; *entry; entry += 2) {
        if (g_str_equal(entry[0], line))
            return g_strdup(entry[1]);
    }
    return g_strdup("unknown command\r\n");
}

static RamMap survey_of(const char **dialogue)
{
    RamMap map = {0};
    g_autoptr(RamSurvey) survey = ram_survey_new(ask, (void *)dialogue, 0, "/objects/pc.ram");
    ram_survey_update(survey, &map, NULL);
    assert_false(ram_survey_update(survey, &map, NULL));
    return map;
}

// 0 if that vCPU has no RAM there.
static uint64_t host_of(const RamMap *map, uint32_t cpu, uint64_t address)
{
    const RamRegion *region = ram_map_find(map, cpu, address, 1);
    return region ? region->host + (address - region->start) : 0;
}

static void only_ram_and_rom_are_listed(void **state)
{
    RamMap map = survey_of((const char *[]){
        MTREE_COMMAND,
        BUS "  0000000000000000-000000000009ffff (prio 0, ram): pc.ram\r\n"
            "  00000000000a0000-00000000000bffff (prio 1, i/o): vga-lowmem\r\n"
            "  00000000000c0000-00000000000c9fff (prio -1, rom): pc.ram @00000000000c0000\r\n"
            "  00000000e0000000-00000000e0000fff (prio 1, ramd): 0000:01:00.0 BAR 0\r\n"
            "  00000000ffc00000-00000000ffffffff (prio 0, romd): system.flash0\r\n"
            "  0000000100000000-000000010fffffff (prio 0, nv-ram): nvdimm\r\n\r\n"
            "FlatView #1\r\n AS \"cpu-smm-0\", root: memory\r\n Root memory region: memory\r\n"
            "  0000000000000000-00000000000bffff (prio 0, ram): pc.ram\r\n\r\n",
        NULL});
    static const uint64_t expected[][2] = {
        {0, 0xa0000}, {0xc0000, 0xa000}, {0xffc00000, 0x400000}, {0x100000000, 0x10000000}};
    assert_int_equal(map.count, G_N_ELEMENTS(expected));
    for (uint32_t i = 0; i < map.count; i++) {
        assert_int_equal(map.regions[i].start, expected[i][0]);
        assert_int_equal(map.regions[i].size, expected[i][1]);
    }
    assert_int_equal(survey_of((const char *[]){NULL}).count, 0);
}

static void neighbours_merge_and_only_machine_ram_is_permanent(void **state)
{
    RamMap map = survey_of((const char *[]){
        MTREE_COMMAND,
        BUS "  1000-1fff (prio 0, rom): pc.ram @0000000000001000 owner:{obj path=/a} KVM\r\n"
            "  2000-3fff (prio 0, ram): pc.ram @0000000000002000 owner:{obj path=/a} KVM\r\n"
            "  4000-4fff (prio 0, ram): pc ram 2 owner:{dev id=b} parent:{obj path=/c}\r\n",
        AT("0x1000", "pc.ram", "0x7f1000"), AT("0x2000", "pc.ram", "0x7f2000"),
        AT("0x4000", "pc ram 2", "0x7f4000"), NULL});
    assert_int_equal(map.count, 2);
    assert_int_equal(map.regions[0].size, 0x3000);
    assert_int_equal(map.regions[0].host, 0x7f1000);
    assert_true(map.regions[0].permanent);
    assert_false(map.regions[1].permanent);
}

static void devices_and_moved_ranges_stay_out(void **state)
{
    RamMap map = survey_of((const char *[]){
        MTREE_COMMAND,
        BUS "  1000-1fff (prio 0, rom): device\r\n  2000-2fff (prio 0, ram): gone\r\n"
            "  3000-3fff (prio 0, rom): pc.bios\r\n",
        "gpa2hva 0x1000", "Memory at address 0x1000is not RAM", "gpa2hva 0x2000",
        "No memory is mapped at address 0x2000", AT("0x3000", "pc.ram", "0x7f3000"), NULL});
    assert_int_equal(map.count, 0);
}

static void each_cpu_has_its_own_view(void **state)
{
    RamMap map = survey_of((const char *[]){
        MTREE_COMMAND,
        BUS "  0-fff (prio 0, ram): shadowed\r\n  8000-8fff (prio 0, ram): shared\r\n\r\n"
            "FlatView #1\r\n AS \"cpu-memory-0\", root: a\r\n"
            "  0-fff (prio 0, ram): tcm0\r\n  8000-8fff (prio 0, ram): shared\r\n\r\n"
            "FlatView #2\r\n AS \"cpu-memory-1\", root: b\r\n"
            "  0-fff (prio 0, ram): tcm1 @0000000000001000\r\n\r\n"
            "FlatView #3\r\n AS \"cpu-secure-memory-1\", root: c\r\n"
            "  8000-8fff (prio 0, ram): shared\r\n  9000-9fff (prio 0, ram): twin\r\n",
        AT("0x0", "shadowed", "0x100000"), AT("0x8000", "shared", "0x200000"), RAM_BLOCKS_COMMAND,
        "  tcm0  4 KiB  0x0 0x1000 0x1000 0x300000  rw\r\n"
        "  soc/tcm1  4 KiB  0x1000 0x2000 0x2000 0x400000  rw\r\n"
        "  a/twin  4 KiB  0x3000 0x1000 0x1000 0x500000  rw\r\n"
        "  b/twin  4 KiB  0x4000 0x1000 0x1000 0x600000  rw\r\n",
        NULL});
    assert_int_equal(host_of(&map, 0, 0x10), 0x300010);
    assert_int_equal(host_of(&map, 1, 0x10), 0x401010);
    assert_true(ram_map_find(&map, 0, 0, 1)->off_bus);
    assert_int_equal(host_of(&map, 1, 0x8000), 0x200000);
    assert_false(ram_map_find(&map, 0, 0x8000, 1)->off_bus);
    assert_null(ram_map_find(&map, 0, 0x9000, 1));
    assert_int_equal(ram_map_find(&map, 1, 0x9000, 1)->host, 0);
}

static void a_controller_shows_the_ram_behind_it_and_no_device(void **state)
{
    RamMap map = survey_of((const char *[]){
        MTREE_COMMAND,
        BUS "  10000-12fff (prio 0, i/o): mpc-upstream @0000000000001000 owner:{dev path=/m[0]}\r\n"
            "  20000-20fff (prio 0, i/o): mpc-upstream owner:{dev path=/other}\r\n\r\n"
            "FlatView #1\r\n AS \"down\", root: bank\r\n Root memory region: bank\r\n"
            "  0-1fff (prio 0, ram): sram\r\n  2000-2fff (prio 0, i/o): fifo\r\n"
            "  3000-7fff (prio 0, rom): sram @0000000000002000\r\n",
        "qom-get /m[0] downstream", "\"/machine/unattached/bank[0]\"\r\n", RAM_BLOCKS_COMMAND,
        "  sram  4 KiB  0x0 0x7000 0x7000 0x300000  rw\r\n", NULL});
    assert_int_equal(map.count, 2);
    assert_int_equal(host_of(&map, 0, 0x10000), 0x301000);
    assert_int_equal(host_of(&map, 0, 0x11000), 0);
    assert_int_equal(host_of(&map, 0, 0x12fff), 0x302fff);
    assert_int_equal(host_of(&map, 0, 0x13000), 0);
    assert_true(map.regions[0].off_bus);
}

static void a_full_map_keeps_its_largest_regions_and_says_so(void **state)
{
    RamMap map = {0};
    assert_null(ram_survey_warning(&map));
    for (uint64_t i = 1; i <= RAM_MAP_MAX_REGIONS + 10; i++)
        ram_map_add(&map, (RamRegion){i << 20, i << 12, i << 32});
    ram_map_add(&map, (RamRegion){1 << 30, 0x1000, 0x1000});
    assert_int_equal(map.count, RAM_MAP_MAX_REGIONS);
    assert_int_equal(map.regions[0].size, 11 << 12);
    assert_int_equal(map.regions[RAM_MAP_MAX_REGIONS - 1].size, (RAM_MAP_MAX_REGIONS + 10) << 12);
    g_autofree char *warning = ram_survey_warning(&map);
    assert_non_null(strstr(warning, "75 pieces"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_ram_and_rom_are_listed),
        cmocka_unit_test(neighbours_merge_and_only_machine_ram_is_permanent),
        cmocka_unit_test(devices_and_moved_ranges_stay_out),
        cmocka_unit_test(each_cpu_has_its_own_view),
        cmocka_unit_test(a_controller_shows_the_ram_behind_it_and_no_device),
        cmocka_unit_test(a_full_map_keeps_its_largest_regions_and_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
