#include "sampler/gate_map.h"

#include "arch/isa_tools.h"
#include "base/clock.h"
#include "sampler/handler_trace.h"

// A kernel sets its gates up bit by bit. They are read again for a stub that is new, ever more
// rarely.
#define FIRST_GAP_NS (50 * NS_PER_MS)

typedef struct {
    uint64_t address;
    unsigned calls;  // on the way from the nearest gates
    unsigned causes; // a bit for the TrapCause of each of those
} StubPoint;

typedef enum {
    MAP_CURRENT,
    MAP_NEEDS_REGISTERS,
    MAP_NEEDS_READING,
} MapState;

struct GateMap {
    MapState state;
    const FaultTable *table;
    uint32_t cpu; // whose registers are needed
    RawRegisters raw;
    int64_t gap_ns, due_ns;
    Gate gates[MAX_GATES];
    GHashTable *points; // of StubPoint, by a pointer to the address
};

GateMap *gate_map_new(void)
{
    GateMap *map = g_new0(GateMap, 1);
    map->gap_ns = FIRST_GAP_NS;
    map->points = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    return map;
}

void gate_map_free(GateMap *map)
{
    g_hash_table_unref(map->points);
    g_free(map);
}

const FaultTable *gate_map_question(GateMap *map, uint32_t *cpu)
{
    *cpu = map->cpu;
    return map->state == MAP_NEEDS_REGISTERS ? map->table : NULL;
}

void gate_map_answer(GateMap *map, const RawRegisters *raw)
{
    map->raw = *raw;
    map->state = MAP_NEEDS_READING;
}

static StubPoint *point_at(GateMap *map, uint64_t address)
{
    StubPoint *point = g_hash_table_lookup(map->points, &address);
    if (!point) {
        point = g_new(StubPoint, 1);
        *point = (StubPoint){address, UINT_MAX};
        g_hash_table_insert(map->points, &point->address, point);
    }
    return point;
}

static bool never_ends(void *unused, uint64_t address)
{
    return false;
}

// A call that never returns seems to lead on into the next stub, so the nearer gate counts.
static void follow_gate(GateMap *map, const Gate *gate, const Stack *stack)
{
    g_autoptr(GHashTable) reached =
        handler_trace(stack->code, stack->state.isa, gate->entry, never_ends, NULL);
    GHashTableIter each;
    g_hash_table_iter_init(&each, reached);
    for (const HandlerPoint *at; g_hash_table_iter_next(&each, NULL, (void **)&at);) {
        StubPoint *point = point_at(map, at->address);
        if (at->calls < point->calls)
            *point = (StubPoint){at->address, at->calls};
        if (at->calls == point->calls)
            point->causes |= 1U << gate->cause;
    }
}

static void read_gates(GateMap *map, const Stack *stack)
{
    Gate gates[MAX_GATES] = {0};
    map->table->list_gates(&(FaultSource){&stack->state, stack->code, map->raw}, gates);
    map->state = MAP_CURRENT;
    bool same = true;
    for (unsigned i = 0; i < MAX_GATES; i++)
        same &= gates[i].entry == map->gates[i].entry && gates[i].cause == map->gates[i].cause;
    if (same)
        return;
    memcpy(map->gates, gates, sizeof gates);
    g_hash_table_remove_all(map->points);
    for (unsigned i = 0; i < MAX_GATES; i++) {
        if (gates[i].entry)
            follow_gate(map, &gates[i], stack);
    }
}

TrapCause gate_map_cause(GateMap *map, uint32_t cpu, const Stack *stack, const Frame *stub)
{
    const FaultTable *table = isa_tools(stack->state.isa)->faults;
    if (!table || !table->list_gates || !stack->code || stack->state.user)
        return CAUSE_UNKNOWN;
    const StubPoint *point = g_hash_table_lookup(map->points, &stub->address);
    if (!point && map->state == MAP_CURRENT && clock_now_ns() >= map->due_ns) {
        map->table = table;
        map->cpu = cpu;
        map->state = stack->state.vector ? MAP_NEEDS_READING : MAP_NEEDS_REGISTERS;
        map->due_ns = clock_now_ns() + map->gap_ns;
        map->gap_ns *= 2;
    }
    if (map->state == MAP_NEEDS_READING && map->table == table) {
        read_gates(map, stack);
        point = g_hash_table_lookup(map->points, &stub->address);
    }
    if (!point)
        return CAUSE_UNKNOWN;
    if (__builtin_popcount(point->causes) == 1)
        return __builtin_ctz(point->causes);
    uint64_t number = stack->trail.pushed_gate - 1;
    TrapCause pushed = number < MAX_GATES ? map->gates[number].cause : CAUSE_UNKNOWN;
    return point->causes >> pushed & 1 ? pushed : CAUSE_UNKNOWN;
}
