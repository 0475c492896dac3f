#include "counters.h"

#include <string.h>

#include "base/clock.h"
#include "channel/channel.h"

#define CHUNK_COUNTERS 8192U
#define MAX_CHUNKS 512U

struct Counter {
    CountedRun run; // first, as the table's key
    uint64_t *own;  // the first vCPU's; the next one's lies CHUNK_COUNTERS further on
    uint32_t number;
};

// A counter's value is the sum of its words in `scoreboard` and `own`.
typedef struct {
    Counter counters[CHUNK_COUNTERS];
    QemuScoreboard *scoreboard;
    uint64_t *own;
    uint64_t *collected;
} Chunk;

static unsigned cpu_limit;
static unsigned cpu_count;
static bool thread_is_shared;
static Chunk *chunks[MAX_CHUNKS];
static uint32_t first_in_use;
static uint32_t counter_count;
static GHashTable *by_run;
static GArray *queue;
static guint sent;

static guint hash_run(gconstpointer key)
{
    const CountedRun *run = key;
    return (guint)run->address * 31 + run->page * 0x9e3779b1U + run->length;
}

static gboolean same_run(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(CountedRun)) == 0;
}

void counters_install(unsigned max_cpus)
{
    cpu_limit = max_cpus;
    by_run = g_hash_table_new(hash_run, same_run);
    queue = g_array_new(false, false, sizeof(Count));
}

void counters_add_cpu(unsigned cpu, bool shares_thread)
{
    cpu_count = CLAMP(cpu + 1, cpu_count, cpu_limit);
    thread_is_shared |= shares_thread;
}

// With a shared thread, QEMU from API 2 on passes the index of whichever vCPU translated the code.
unsigned counters_cpu(unsigned index)
{
    return index >= cpu_limit || (thread_is_shared && qemu.api > 1) ? 0 : index;
}

static Chunk *chunk_new(void)
{
    size_t words = (size_t)cpu_limit * CHUNK_COUNTERS;
    Chunk *chunk = g_try_malloc0(sizeof(Chunk) + 2 * words * sizeof(uint64_t));
    if (!chunk)
        return NULL;
    chunk->own = (uint64_t *)(chunk + 1);
    chunk->collected = chunk->own + words;
    if (qemu.api > 1 && cpu_limit <= QEMU_SCOREBOARD_CPUS && !thread_is_shared)
        chunk->scoreboard = qemu.scoreboard_new(CHUNK_COUNTERS * sizeof(uint64_t));
    return chunk;
}

Counter *counters_find(const CountedRun *run)
{
    Counter *counter = g_hash_table_lookup(by_run, run);
    if (counter || counter_count == MAX_CHUNKS * CHUNK_COUNTERS)
        return counter;
    Chunk **chunk = &chunks[counter_count / CHUNK_COUNTERS];
    if (!*chunk)
        *chunk = chunk_new();
    if (!*chunk)
        return NULL;
    uint32_t slot = counter_count % CHUNK_COUNTERS;
    counter = &(*chunk)->counters[slot];
    *counter = (Counter){*run, &(*chunk)->own[slot], counter_count++};
    g_hash_table_add(by_run, counter);
    return counter;
}

static void add_one(unsigned cpu, void *own)
{
    ((uint64_t *)own)[(size_t)cpu * CHUNK_COUNTERS]++;
}

static void add_one_checked(unsigned index, void *own)
{
    add_one(counters_cpu(index), own);
}

void counters_add(Counter *counter, unsigned cpu)
{
    add_one_checked(cpu, counter->own);
}

void counters_place(Counter *counter, QemuInstruction *instruction)
{
    QemuWord word = {chunks[counter->number / CHUNK_COUNTERS]->scoreboard,
                     counter->number % CHUNK_COUNTERS * sizeof(uint64_t)};
    if (word.scoreboard && !thread_is_shared)
        qemu.on_instruction_inline(instruction, QEMU_ADD, word, 1);
    else if (cpu_limit == 1) // API 1's inline add has one word for all vCPUs, and is not atomic
        qemu.on_instruction_add(instruction, QEMU_ADD, counter->own, 1);
    else if (qemu.api == 1 && cpu_limit < CHANNEL_MAX_CPUS) // its index is true, and in range
        qemu.on_instruction(instruction, add_one, 0, counter->own);
    else
        qemu.on_instruction(instruction, add_one_checked, 0, counter->own);
}

static void collect_chunk(Chunk *chunk, uint32_t from, uint32_t to, Count *count)
{
    const volatile uint64_t *board =
        chunk->scoreboard ? qemu.scoreboard_find(chunk->scoreboard, count->cpu) : NULL;
    const volatile uint64_t *own = chunk->own + (size_t)count->cpu * CHUNK_COUNTERS;
    uint64_t *collected = chunk->collected + (size_t)count->cpu * CHUNK_COUNTERS;
    for (uint32_t slot = from; slot < to; slot++) {
        count->times = own[slot] + (board ? board[slot] : 0) - collected[slot];
        if (count->times == 0)
            continue;
        collected[slot] += count->times;
        count->run = chunk->counters[slot].run;
        if (count->time_ns)
            g_array_append_vals(queue, count, 1);
    }
}

void counters_collect(bool keep)
{
    Count count = {.time_ns = keep ? clock_now_ns() : 0};
    for (count.cpu = 0; count.cpu < cpu_count; count.cpu++) {
        for (uint32_t next = first_in_use; next < counter_count;) {
            uint32_t base = next - next % CHUNK_COUNTERS;
            uint32_t end = MIN(counter_count, base + CHUNK_COUNTERS);
            collect_chunk(chunks[base / CHUNK_COUNTERS], next - base, end - base, &count);
            next = end;
        }
    }
}

bool counters_send(Ring *ring)
{
    for (; sent < queue->len; sent++) {
        if (!ring_write(ring, &g_array_index(queue, Count, sent), sizeof(Count)))
            return false;
    }
    g_array_set_size(queue, 0);
    sent = 0;
    return true;
}

void counters_forget(bool recycle)
{
    if (recycle) {
        first_in_use = 0;
        counters_collect(false);
        counter_count = 0;
    }
    first_in_use = counter_count;
    g_hash_table_remove_all(by_run);
    g_array_set_size(queue, 0);
    sent = 0;
}
