// Sums are dated when they are sent. So that --time can single out a slow call of --trace, each
// such call gathers into a table of its own, one level above its caller's. If it proves slow, all
// levels are sent, each dated within its own stretch. If not, its level is added to the one below.
#include "shadow/meter.h"

#define MAX_LEVELS 6
#define MAX_SPANS (1U << 22)
// So many of a traced function's slowest calls are singled out, on each vCPU.
#define SLOW_CALLS 16
// The host is asked this often what it has stolen, which takes about a microsecond.
#define POLL_NS (250 * NS_PER_US)
#define OVERDUE_NS (20 * NS_PER_MS)
#define INTERRUPT (ENTERED_BY_TRAP + CAUSE_INTERRUPT)

struct Meter {
    ShadowCpu *cpu;
    SumTable *table;       // of the top level
    Sum *sum;              // of the innermost frame; NULL if it must be looked up
    Sum *entered;          // of the latest call; likewise
    uint64_t instructions; // that have been charged
    int64_t now_ns;        // at the latest event
    int64_t poll_ns;
    CycleClock clock;
    MeterSetup *setup;
    uint32_t window; // odd while sums are kept
    bool halted;
    uint32_t index;
    uint64_t epoch;
    int64_t sent_ns;
    int64_t waited_ns; // -1 before the first poll
    unsigned level;
    SumTable *levels[MAX_LEVELS];
    uint32_t level_depths[MAX_LEVELS]; // of the thread, with the frame that began each level
    GHashTable *slowest;               // a traced ShadowBlock, to SLOW_CALLS durations
};

static void renew(Meter *meter, SumTable *table)
{
    table->epoch = ++meter->epoch;
    meter->sum = meter->entered = NULL;
}

Meter *meter_new(MeterSetup *setup, ShadowCpu *cpu, uint32_t index)
{
    SumTable *table = g_try_new0(SumTable, 1);
    if (!table)
        return NULL;
    Meter *meter = g_new(Meter, 1);
    // A thread takes its frames from vCPU to vCPU, so no two have an epoch in common.
    *meter = (Meter){cpu,
                     table,
                     .instructions = cpu->instructions,
                     .clock = setup->clock,
                     .setup = setup,
                     .index = index,
                     .epoch = (uint64_t)index << 48,
                     .waited_ns = -1,
                     .levels = {table},
                     .slowest = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    meter->now_ns = meter->sent_ns = cycle_clock_ns(&meter->clock);
    renew(meter, table);
    return meter;
}

void meter_free(Meter *meter)
{
    for (unsigned level = 0; level < MAX_LEVELS; level++)
        g_free(meter->levels[level]);
    g_hash_table_unref(meter->slowest);
    g_free(meter);
}

// An interrupt is a root of its own.
static inline CallKey key_of(const Meter *meter, const ShadowFrame *frame)
{
    bool rooted = !frame->site || frame->entered == INTERRUPT;
    return (CallKey){meter->cpu->thread->owner, frame->notes.outer,
                     LINK(rooted ? 0 : frame->site->id, frame->entered), frame->entry->id};
}

static Sum *add_sum(Meter *meter, const ShadowFrame *frame, CallKey key, uint32_t slot)
{
    bool extends = frame->entered != ENTERED_AS_ROOT && frame->entered != ENTERED_BY_JUMP &&
                   frame->entered != INTERRUPT;
    uint32_t path =
        extends ? call_paths_extend(meter->cpu->machine->paths, key.outer, key.link) : key.outer;
    return sum_table_add(meter->table, key, path, slot);
}

static inline Sum *look_up(Meter *meter, ShadowFrame *frame)
{
    uint32_t slot;
    CallKey key = key_of(meter, frame);
    Sum *sum = sum_table_find(meter->table, key, &slot);
    frame->notes.epoch = meter->table->epoch;
    return frame->notes.sum = sum ? sum : add_sum(meter, frame, key, slot);
}

static inline Sum *sum_of(Meter *meter, ShadowFrame *frame)
{
    return frame->notes.epoch == meter->table->epoch ? frame->notes.sum : look_up(meter, frame);
}

// Calls mostly come in the order in which they came before, which spares a search.
static inline Sum *look_up_entered(Meter *meter, ShadowFrame *frame)
{
    Sum *last = meter->entered;
    Sum *sum = last ? last->next : NULL;
    if (sum && call_keys_equal(sum->sent.key, key_of(meter, frame))) {
        frame->notes.epoch = meter->table->epoch;
        frame->notes.sum = sum;
    } else {
        sum = look_up(meter, frame);
        if (last)
            last->next = sum;
    }
    return meter->entered = sum;
}

static void send_levels(Meter *meter, unsigned last)
{
    for (unsigned level = 0; level <= last; level++) {
        SumTable *table = meter->levels[level];
        int64_t time_ns =
            level == meter->level
                ? meter->now_ns
                : MAX(meter->levels[level + 1]->since_ns - NS_PER_US, table->since_ns);
        if (meter->window % 2)
            sum_table_send(table, meter->index, time_ns, meter->setup->send);
        sum_table_clear(table);
        renew(meter, table);
    }
}

static inline int64_t advance(Meter *meter)
{
    int64_t now_ns = cycle_clock_ns(&meter->clock);
    int64_t gap_ns = MAX(now_ns - meter->now_ns, 0);
    meter->now_ns += gap_ns;
    return gap_ns;
}

// The time that this takes is qprof's, and not the guest's.
static void send_all(Meter *meter)
{
    send_levels(meter, meter->level);
    advance(meter);
    meter->sent_ns = meter->now_ns;
}

// Returns how much of the `gap_ns` that has just ended was stolen. A wait that is longer than the
// polls' period always ends in one, so it is taken from the right gap.
static int64_t poll(Meter *meter, int64_t gap_ns)
{
    int64_t waited_ns = meter->setup->waited_ns(meter->cpu);
    int64_t stolen_ns = meter->waited_ns < 0 ? 0 : CLAMP(waited_ns - meter->waited_ns, 0, gap_ns);
    meter->waited_ns = waited_ns;
    meter->table->stolen_ns += stolen_ns;
    if (meter->now_ns - meter->clock.ns > METER_PERIOD_NS)
        cycle_clock_sync(&meter->clock);
    meter->poll_ns = meter->now_ns + POLL_NS;
    return stolen_ns;
}

// Charges `frame` with what has happened since the last event. One step may have several events.
static inline void charge(Meter *meter, ShadowFrame *frame)
{
    int64_t instructions = (int64_t)(meter->cpu->instructions - meter->instructions);
    if (instructions > 0) {
        int64_t ns = advance(meter);
        if (meter->now_ns >= meter->poll_ns)
            ns -= poll(meter, ns);
        if (meter->setup->instruction_ns)
            ns = instructions * meter->setup->instruction_ns;
        Sum *sum = meter->sum ? meter->sum : sum_of(meter, frame);
        sum->sent.ns += ns;
        sum->sent.instructions += instructions;
        meter->instructions += instructions;
        meter->cpu->thread->clock_ns += ns;
    }
    if (sum_table_is_crowded(meter->table))
        send_all(meter);
}

static void charge_top(Meter *meter)
{
    if (meter->cpu->thread)
        charge(meter, thread_top(meter->cpu->thread));
}

static void open_level(Meter *meter, uint32_t depth)
{
    SumTable **table = &meter->levels[meter->level + 1];
    if (meter->level + 1 == MAX_LEVELS || !(*table || (*table = g_try_new0(SumTable, 1))))
        return;
    meter->level_depths[++meter->level] = depth;
    meter->table = *table;
    meter->table->since_ns = meter->now_ns;
    renew(meter, meter->table);
}

static void close_level(Meter *meter, bool slow)
{
    SumTable *upper = meter->table;
    SumTable *lower = meter->levels[meter->level - 1];
    if (slow)
        send_all(meter);
    for (uint32_t i = 0; i < upper->count; i++) {
        sum_table_absorb(lower, &upper->sums[i]);
        if (sum_table_is_crowded(lower))
            send_levels(meter, meter->level - 1);
    }
    lower->stolen_ns += upper->stolen_ns;
    sum_table_clear(upper);
    meter->table = lower;
    meter->level--;
    meter->sum = meter->entered = NULL;
}

// Until qprof has seen the block, its offset must do.
static bool is_traced(const Meter *meter, const ShadowBlock *entry)
{
    const CallChannel *channel = meter->setup->channel;
    uint8_t advice = atomic_load_explicit(&channel->advice[entry->id], memory_order_relaxed);
    return advice & ADVICE_GIVEN ? advice & ADVICE_TRACED : channel->traced_offsets[entry->offset];
}

static void begin_frame(Meter *meter, ShadowFrame *frame, uint32_t outer, uint32_t depth)
{
    ShadowThread *thread = meter->cpu->thread;
    FrameNotes *notes = &frame->notes;
    notes->outer = outer;
    notes->depth = depth;
    notes->window = meter->window;
    notes->start_ns = thread->clock_ns;
    notes->wall_ns = meter->now_ns;
    notes->traced = meter->setup->traces && frame->site && is_traced(meter, frame->entry);
    if (notes->traced) {
        thread->traced++;
        open_level(meter, thread->depth);
    }
    meter->sum = look_up_entered(meter, frame);
    meter->sum->sent.calls++;
    notes->path = meter->sum->path;
}

void meter_enter(Meter *meter, ShadowFrame *frame)
{
    const FrameNotes *caller = &frame[-1].notes;
    charge(meter, frame - 1);
    if (frame->entered == ENTERED_BY_JUMP)
        begin_frame(meter, frame, caller->path, caller->depth);
    else if (frame->entered == INTERRUPT)
        begin_frame(meter, frame, PATH_INTERRUPT, 1);
    else if (caller->depth >= meter->setup->max_depth)
        begin_frame(meter, frame, PATH_TOO_DEEP, 2);
    else
        begin_frame(meter, frame, caller->path, caller->depth + 1);
}

static bool is_among_slowest(Meter *meter, const ShadowBlock *entry, uint64_t ns)
{
    uint64_t *slowest = g_hash_table_lookup(meter->slowest, entry);
    if (!slowest)
        g_hash_table_insert(meter->slowest, (void *)entry, slowest = g_new0(uint64_t, SLOW_CALLS));
    if (ns <= slowest[0])
        return false;
    unsigned at = 0;
    for (; at + 1 < SLOW_CALLS && slowest[at + 1] < ns; at++)
        slowest[at] = slowest[at + 1];
    slowest[at] = ns;
    return true;
}

static bool may_keep_span(Meter *meter)
{
    if (meter->setup->spans < MAX_SPANS && meter->setup->spans++ < MAX_SPANS)
        return true;
    code_cache_note_limit(meter->cpu->machine->code_cache, LIMIT_SPANS);
    return false;
}

static void leave_traced(Meter *meter, ShadowFrame *frame, TimedCall call, bool counted)
{
    ShadowThread *thread = meter->cpu->thread;
    if (counted)
        sum_add_return(meter->table,
                       may_keep_span(meter)
                           ? sum_table_add_single(meter->table, key_of(meter, frame))
                           : sum_of(meter, frame),
                       call);
    bool slow = counted && is_among_slowest(meter, frame->entry, call.ns);
    thread->traced--;
    if (meter->level && (meter->level_depths[meter->level] >= thread->depth || !thread->traced))
        close_level(meter, slow);
}

void meter_leave(Meter *meter, ShadowFrame *frame)
{
    ShadowThread *thread = meter->cpu->thread;
    const FrameNotes *notes = &frame->notes;
    charge(meter, frame);
    TimedCall call = {thread->clock_ns - notes->start_ns, notes->wall_ns,
                      MAX(meter->now_ns - notes->wall_ns, 0)};
    bool counted = notes->window == meter->window;
    if (notes->traced)
        leave_traced(meter, frame, call, counted && meter->window % 2);
    else if (counted)
        sum_add_return(meter->table, sum_of(meter, frame), call);
    if (frame->entered == INTERRUPT)
        thread->clock_ns = notes->start_ns;
    meter->sum = NULL;
}

// A call that waits comes in stretches, of which the long ones are singled out.
void meter_switch_out(Meter *meter)
{
    charge_top(meter);
    while (meter->level)
        close_level(meter, meter->now_ns - meter->table->since_ns > POLL_NS);
    meter->sum = NULL;
}

void meter_switch_in(Meter *meter, bool is_new)
{
    ShadowThread *thread = meter->cpu->thread;
    meter->sum = NULL;
    meter_skip(meter);
    if (is_new)
        begin_frame(meter, thread->frames, thread->whole ? PATH_WHOLE : PATH_UNSEEN, 1);
    else if (thread->traced)
        open_level(meter, 0);
}

static void charge_idle(Meter *meter, bool own_thread)
{
    int64_t ns = advance(meter);
    if (own_thread && meter->now_ns >= meter->poll_ns)
        ns -= poll(meter, ns);
    if (meter->setup->measures_idle && meter->cpu->thread)
        sum_of(meter, thread_top(meter->cpu->thread))->sent.idle_ns += ns;
}

void meter_set_halted(Meter *meter, bool halted)
{
    if (halted)
        charge_top(meter);
    else
        charge_idle(meter, true);
    meter->halted = halted;
}

bool meter_knows_inner_jump(const Meter *meter, const ShadowBlock *block)
{
    return atomic_load_explicit(&meter->setup->channel->advice[block->id], memory_order_relaxed) &
           ADVICE_INNER_JUMP;
}

void meter_tick(Meter *meter)
{
    if (!meter->halted)
        charge_top(meter);
    // The thread's identity is looked at again next.
    meter->sum = NULL;
    if (meter->halted || !meter->cpu->thread)
        return;
    if (meter->now_ns - meter->sent_ns >= METER_PERIOD_NS)
        send_all(meter);
}

void meter_set_asleep(Meter *meter, bool asleep)
{
    if (!meter->halted && asleep)
        charge_top(meter);
    else if (!meter->halted)
        meter_skip(meter);
}

void meter_skip(Meter *meter)
{
    advance(meter);
}

// Another thread cannot tell whether a running vCPU has had its core, so it charges no such time.
static void send_from_outside(Meter *meter)
{
    ShadowThread *thread = meter->cpu->thread;
    int64_t instructions = (int64_t)(meter->cpu->instructions - meter->instructions);
    if (meter->halted) {
        charge_idle(meter, false);
    } else if (thread && instructions > 0) {
        Sum *sum = sum_of(meter, thread_top(thread));
        int64_t ns = instructions * meter->setup->instruction_ns;
        sum->sent.instructions += instructions;
        sum->sent.ns += ns;
        thread->clock_ns += ns;
        meter->instructions += instructions;
    }
    int64_t event_ns = meter->now_ns;
    advance(meter);
    send_all(meter);
    meter->now_ns = event_ns;
}

void meter_send_if_overdue(Meter *meter)
{
    if (cycle_clock_ns(&meter->clock) - meter->sent_ns >= METER_PERIOD_NS + OVERDUE_NS)
        send_from_outside(meter);
}

void meter_cut(Meter *meter, bool keeps)
{
    if (meter->window % 2 == keeps)
        return;
    send_from_outside(meter);
    meter_skip(meter);
    meter->window++;
    g_hash_table_remove_all(meter->slowest);
}

// The block has begun, and been counted, before the mark on its first instruction is met.
void meter_cut_at_mark(Meter *meter, bool keeps)
{
    ShadowCpu *cpu = meter->cpu;
    if (!cpu->thread || meter->window % 2 == keeps)
        return;
    ShadowFrame *top = thread_top(cpu->thread);
    bool entered = top->entry == cpu->block && top->notes.window == meter->window;
    cpu->instructions -= cpu->block->count;
    charge_top(meter);
    Sum *sum = sum_of(meter, top);
    entered = entered && sum->sent.calls > 0;
    sum->sent.calls -= entered;
    meter_cut(meter, keeps);
    cpu->instructions += cpu->block->count;
    if (entered) {
        sum_of(meter, top)->sent.calls++;
        top->notes.window = meter->window;
        top->notes.wall_ns = meter->now_ns;
    }
}
