#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "sampler/socket/socket_memory.h"

#define RAM_START 0x100000
#define RAM_END 0x110800
#define STACK 0x108e40
#define HIGH UINT64_C(0xffff800000000000)

// Each word holds its own address, plus `generation`.
static struct {
    uint64_t generation;
    unsigned round_trips;
    uint64_t lowest;
    uint64_t highest;
    unsigned virtual_reads;
    bool broken;
} stub;

static bool read_physical(void *context, SocketRead *reads, size_t count, GError **error)
{
    stub.round_trips++;
    for (SocketRead *read = reads; read < reads + count; read++) {
        stub.lowest = MIN(stub.lowest, read->address);
        stub.highest = MAX(stub.highest, read->address + read->size);
        read->done = true;
        for (uint32_t offset = 0; offset < read->size; offset += sizeof(uint64_t)) {
            uint64_t word = read->address + offset + stub.generation;
            memcpy(read->bytes + offset, &word, sizeof word);
        }
    }
    return !stub.broken || error_set(error, ERROR_GUEST_ENDED, "gone");
}

static bool read_virtual(void *context, uint32_t cpu, SocketRead *reads, size_t count,
                         GError **error)
{
    stub.virtual_reads++;
    return read_physical(context, reads, count, error);
}

static bool translate(void *context, uint32_t cpu, uint64_t address, uint64_t *translated,
                      GError **error)
{
    *translated = address >= HIGH ? address - HIGH : UINT64_MAX;
    return true;
}

static const RamMap ram = {1, .regions = {{RAM_START, RAM_END - RAM_START}}};
static const RamMap no_ram;
static const CpuState cpu = {
    .pc = 0xc1234, .registers[REG_SP] = STACK, .known = 1U << REG_SP, .mmu_known = true};

static SocketMemory *begin(const RamMap *map)
{
    static const Guest guest;
    static const SocketReader reader = {NULL, read_physical, read_virtual, translate};
    memset(&stub, 0, sizeof stub);
    stub.lowest = UINT64_MAX;
    SocketMemory *memory = socket_memory_new(&guest, map, &reader);
    socket_memory_begin(memory);
    return memory;
}

// 0 if it is unreadable.
static uint64_t word_at(Memory *view, uint64_t address)
{
    uint64_t word;
    return memory_read_word(view, address, sizeof word, &word) ? word : 0;
}

static void asks_for_nothing_outside_the_map(void **state)
{
    SocketMemory *memory = begin(&ram);
    Memory *view = socket_memory_of(memory, 0, &cpu);
    for (uint64_t address = RAM_START - PAGE_BYTES; address < RAM_END + PAGE_BYTES; address += 8)
        assert_int_equal(word_at(view, address),
                         address >= RAM_START && address < RAM_END ? address : 0);
    assert_int_equal(word_at(view, UINT64_MAX - 7), 0);
    assert_int_equal(stub.lowest, RAM_START);
    assert_int_equal(stub.highest, RAM_END);
    socket_memory_free(memory);
}

static void a_forecast_is_fresh_and_saves_the_round_trips(void **state)
{
    SocketMemory *memory = begin(&ram);
    for (unsigned sample = 0; sample < 3; sample++) {
        stub.generation = sample;
        socket_memory_begin(memory);
        SocketRead *reads;
        size_t count = socket_memory_forecast(memory, &reads);
        read_physical(NULL, reads, count, NULL);
        socket_memory_accept_forecast(memory);
        stub.round_trips = 0;
        Memory *view = socket_memory_of(memory, 0, &cpu);
        for (uint64_t address = STACK; address < STACK + 900; address += 8)
            assert_int_equal(word_at(view, address), address + sample);
        assert_in_range(stub.round_trips, sample == 0, sample == 0 ? 2 : 0);
    }
    socket_memory_free(memory);
}

static void a_forecast_follows_the_map(void **state)
{
    RamMap map = ram;
    SocketMemory *memory = begin(&map);
    assert_int_equal(word_at(socket_memory_of(memory, 0, &cpu), STACK), STACK);
    map.regions[0].size = PAGE_BYTES;
    socket_memory_begin(memory);
    SocketRead *reads;
    assert_int_equal(socket_memory_forecast(memory, &reads), 0);
    socket_memory_free(memory);
}

static void qemu_translates_where_the_page_tables_are_unknown(void **state)
{
    SocketMemory *memory = begin(&ram);
    Memory *view = socket_memory_of(memory, 0, &(CpuState){0});
    assert_int_equal(word_at(view, HIGH + STACK), STACK);
    assert_int_equal(word_at(view, STACK), 0);
    assert_int_equal(word_at(view, HIGH + 0xfee00000), 0);
    assert_true(stub.highest <= RAM_END);
    socket_memory_free(memory);
}

static void without_a_map_it_keeps_to_stacks_and_code(void **state)
{
    SocketMemory *memory = begin(&no_ram);
    Memory *view = socket_memory_of(memory, 0, &cpu);
    assert_int_equal(word_at(view, STACK + 8), STACK + 8);
    assert_int_equal(word_at(view, 0xc5000), 0xc5000);
    assert_int_equal(word_at(view, 0xb8000), 0);
    assert_int_equal(word_at(view, STACK + PAGE_BYTES), 0);
    assert_int_equal(stub.lowest, 0xc5000);
    assert_int_equal(stub.highest, PAGE_START(STACK) + PAGE_BYTES);

    CpuState other = cpu;
    other.registers[REG_SP] -= PAGE_BYTES;
    assert_int_equal(word_at(socket_memory_of(memory, 0, &other), STACK), STACK);
    other.mmu.enabled = true;
    assert_int_equal(word_at(socket_memory_of(memory, 0, &other), STACK), 0);
    socket_memory_free(memory);
}

static void ram_off_the_bus_is_read_only_as_the_cpu_has_used_it(void **state)
{
    RamMap map = ram;
    map.regions[0].off_bus = true;
    SocketMemory *memory = begin(&map);
    Memory *view = socket_memory_of(memory, 0, &cpu);
    assert_int_equal(word_at(view, STACK + 8), STACK + 8);
    assert_int_equal(word_at(view, STACK - PAGE_BYTES), 0);
    assert_int_equal(word_at(view, cpu.pc), 0); // not in the map
    assert_int_equal(stub.virtual_reads, stub.round_trips);
    socket_memory_free(memory);
}

static void a_lost_connection_ends_the_reads(void **state)
{
    SocketMemory *memory = begin(&ram);
    stub.broken = true;
    Memory *view = socket_memory_of(memory, 0, &cpu);
    assert_int_equal(word_at(view, STACK), 0);
    assert_int_equal(word_at(view, RAM_START), 0);
    assert_int_equal(stub.round_trips, 1);
    g_autoptr(GError) error = NULL;
    assert_false(socket_memory_end(memory, &error));
    assert_true(error_is(error, ERROR_GUEST_ENDED));
    socket_memory_free(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(asks_for_nothing_outside_the_map),
        cmocka_unit_test(a_forecast_is_fresh_and_saves_the_round_trips),
        cmocka_unit_test(a_forecast_follows_the_map),
        cmocka_unit_test(qemu_translates_where_the_page_tables_are_unknown),
        cmocka_unit_test(without_a_map_it_keeps_to_stacks_and_code),
        cmocka_unit_test(ram_off_the_bus_is_read_only_as_the_cpu_has_used_it),
        cmocka_unit_test(a_lost_connection_ends_the_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
