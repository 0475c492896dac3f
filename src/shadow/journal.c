#include "shadow/journal.h"

// A longer run is sent in parts, so that a recording which is cut short lacks little.
#define LONG_RUN_NS (100 * NS_PER_MS)

struct Journal {
    JournalSetup *setup;
    ShadowCpu *cpu;
    uint32_t index;
    CycleClock clock;
    bool open;
    const ShadowBlock *way_out; // as journal_note_place() was told; NULL after the switch
    int64_t run_since_ns;
    int64_t halted_since_ns; // 0 unless it is halted
    uint64_t halted_ns;      // in this run, before that
    GByteArray *batch;       // NULL if it is empty
};

Journal *journal_new(JournalSetup *setup, ShadowCpu *cpu, uint32_t index)
{
    Journal *journal = g_new(Journal, 1);
    *journal = (Journal){setup, cpu, index, setup->clock, setup->open};
    cycle_clock_sync(&journal->clock);
    return journal;
}

void journal_free(Journal *journal)
{
    if (journal->batch)
        g_byte_array_unref(journal->batch);
    g_free(journal);
}

static void append(const JournalSetup *setup, GByteArray **batch, const JournalEntry *entry)
{
    if (!*batch)
        *batch = g_byte_array_new();
    g_byte_array_append(*batch, (const uint8_t *)entry, sizeof *entry);
    if ((*batch)->len == JOURNAL_BATCH_ENTRIES * sizeof *entry)
        setup->send(g_steal_pointer(batch));
}

static void add(Journal *journal, const JournalEntry *entry)
{
    if (journal->open)
        append(journal->setup, &journal->batch, entry);
}

static int64_t now_of(const Journal *journal)
{
    return MAX(cycle_clock_ns(&journal->clock), journal->run_since_ns);
}

static bool keeps_traps(const Journal *journal)
{
    return journal->open &&
           !atomic_load_explicit(&journal->setup->control->without_traps, memory_order_relaxed);
}

void journal_enter_trap(Journal *journal, ShadowFrame *frame)
{
    frame->trap_since_ns = keeps_traps(journal) ? now_of(journal) : 0;
}

static void add_trap(Journal *journal, const ShadowFrame *frame, int64_t now_ns)
{
    if (frame->trap_since_ns)
        add(journal, &(JournalEntry){{frame->trap_since_ns, MAX(now_ns - frame->trap_since_ns, 0),
                                      .kind = SPAN_TRAP, .cause = frame->entered - ENTERED_BY_TRAP},
                                     journal->index,
                                     .block = frame->entry->id});
}

void journal_leave_trap(Journal *journal, const ShadowFrame *frame)
{
    if (frame->trap_since_ns)
        add_trap(journal, frame, now_of(journal));
}

// The thread's handlers stop running, or else go on.
static void set_traps_running(Journal *journal, ShadowThread *thread, bool running, int64_t now_ns)
{
    for (ShadowFrame *frame = thread->frames; frame <= thread_top(thread); frame++) {
        if (!frame_is_trap(frame))
            continue;
        if (!running)
            add_trap(journal, frame, now_ns);
        frame->trap_since_ns = running && keeps_traps(journal) ? now_ns : 0;
    }
}

void journal_set_halted(Journal *journal, bool halted)
{
    int64_t now_ns = now_of(journal);
    if (journal->halted_since_ns)
        journal->halted_ns += MAX(now_ns - journal->halted_since_ns, 0);
    journal->halted_since_ns = halted ? now_ns : 0;
}

// A trap of unknown kind came between two blocks, and so most likely was an interrupt.
static bool preempts(const ShadowFrame *frame)
{
    return (frame->entered == ENTERED_BY_TRAP + CAUSE_INTERRUPT &&
            !frame[-1 - frame[-1].tails].struck.requested) ||
           frame->entered == ENTERED_BY_TRAP + CAUSE_UNKNOWN;
}

static JournalEntry describe(const Journal *journal, ShadowThread *thread, const ShadowBlock *block)
{
    uint32_t *number = &thread->left.span.thread;
    if (!*number)
        *number = ++journal->setup->threads;
    JournalEntry entry = {{.thread = *number, .kind = SPAN_BLOCKED},
                          journal->index,
                          thread->owner,
                          thread->whole ? PATH_WHOLE : PATH_UNSEEN,
                          block->id};
    uint32_t first = 1;
    if (thread->depth > journal->setup->max_depth) {
        first = thread->depth - journal->setup->max_depth + 1;
        entry.path = PATH_TOO_DEEP;
    }
    for (const ShadowFrame *frame = thread->frames + first; frame <= thread_top(thread); frame++) {
        if (preempts(frame))
            entry.span.kind = SPAN_PREEMPTED;
        if (frame->entered != ENTERED_BY_JUMP)
            entry.path = call_paths_extend(journal->cpu->machine->paths, entry.path,
                                           LINK(frame->site->id, frame->entered));
    }
    return entry;
}

void journal_note_place(Journal *journal, const ShadowBlock *block)
{
    journal->way_out = block;
    journal->cpu->thread->left = describe(journal, journal->cpu->thread, block);
}

static void end_run(Journal *journal, JournalEntry entry, int64_t now_ns)
{
    if (journal->halted_since_ns)
        journal_set_halted(journal, true);
    entry.span.start_ns = journal->run_since_ns;
    entry.span.ns = now_ns - journal->run_since_ns;
    entry.span.halted_ns = MIN(journal->halted_ns, entry.span.ns);
    add(journal, &entry);
    journal->run_since_ns = now_ns;
    journal->halted_ns = 0;
}

// A task may have several stacks in user mode, as for `exec`, a signal's handler or coroutines. In
// the kernel the guest may not name the next task yet, so there its word shows nothing.
static bool goes_on_as(const ShadowThread *last, const ShadowBlock *way_out,
                       const ShadowThread *next)
{
    return (way_out->flow == FLOW_TRAP_RETURN || (way_out->start.flags & FRAME_USER)) &&
           shadow_same_task(&last->identity.task, &next->identity.task);
}

void journal_switch(Journal *journal, ShadowThread *last)
{
    ShadowThread *next = journal->cpu->thread;
    int64_t now_ns = now_of(journal);
    const ShadowBlock *way_out = g_steal_pointer(&journal->way_out);
    if (last) {
        if (!way_out) {
            const ShadowBlock *struck = thread_base(last)->struck.from;
            last->left = describe(journal, last, struck ? struck : thread_top(last)->entry);
            way_out = journal->cpu->block;
        }
        if (!next || !parked_can_resume(last) || goes_on_as(last, way_out, next))
            last->left.span.kind = SPAN_RAN_ON;
        set_traps_running(journal, last, false, now_ns);
        end_run(journal, last->left, now_ns);
        last->left.span.start_ns = now_ns;
    }
    journal->run_since_ns = now_ns;
    if (next)
        set_traps_running(journal, next, true, now_ns);
}

void journal_note_end(Journal *journal, uint32_t thread)
{
    add(journal, &(JournalEntry){{journal->run_since_ns, .thread = thread, .kind = SPAN_ENDED},
                                 journal->index});
}

void journal_note_reset(Journal *journal)
{
    add(journal, &(JournalEntry){{journal->run_since_ns, .kind = SPAN_BREAK}, journal->index});
}

void journal_tend(Journal *journal)
{
    cycle_clock_sync(&journal->clock);
    ShadowThread *thread = journal->cpu->thread;
    int64_t now_ns = now_of(journal);
    bool open = journal->setup->open;
    bool changes = open != journal->open;
    if (thread && (changes || now_ns - journal->run_since_ns > LONG_RUN_NS)) {
        JournalEntry entry = describe(journal, thread, thread_top(thread)->entry);
        entry.span.kind = SPAN_RAN_ON;
        end_run(journal, entry, now_ns);
    }
    journal->open |= open;
    if (thread && changes)
        set_traps_running(journal, thread, open, now_ns);
    journal->open = open;
    if (journal->batch)
        journal->setup->send(g_steal_pointer(&journal->batch));
}

typedef struct {
    const JournalSetup *setup;
    int64_t since_ns;
    GByteArray *batch;
} Census;

static void add_waiting(const ShadowThread *thread, void *data)
{
    Census *census = data;
    JournalEntry entry = thread->left;
    // The vCPUs run on meanwhile. A thread that has left one since must not seem to have waited
    // before that run too.
    entry.span.start_ns = MAX(entry.span.start_ns, census->since_ns);
    if (span_begins_wait(entry.span.kind))
        append(census->setup, &census->batch, &entry);
}

void journal_send_waiting(JournalSetup *setup, Parked *parked, int64_t since_ns)
{
    Census census = {setup, since_ns};
    parked_visit(parked, add_waiting, &census);
    if (census.batch)
        setup->send(census.batch);
}
