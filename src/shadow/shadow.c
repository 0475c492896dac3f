#include "shadow/shadow.h"

#include "shadow/journal.h"
#include "shadow/landing.h"
#include "shadow/meter.h"

#define MAX_TAILS 8
// What a block may push before it leaves a stack, and how much a frame is taken to hold.
#define PUSHED_BYTES 256
#define FRAME_BYTES (64 * 1024)

static void push(ShadowCpu *cpu, ShadowBlock *entry, const ShadowBlock *site, uint64_t sp,
                 unsigned entered)
{
    ShadowThread *thread = cpu->thread;
    if (thread->depth == thread->room && !shadow_thread_grow(thread))
        code_cache_note_limit(cpu->machine->code_cache, LIMIT_SHADOW_DEPTH);
    ShadowFrame *frame = &thread->frames[thread->depth++];
    frame->entry = entry;
    frame->site = site;
    frame->sp = sp;
    frame->entered = entered;
    frame->tails = entered == ENTERED_BY_JUMP ? frame[-1].tails + 1 : 0;
    frame->strayed = false;
    frame->struck.from = NULL;
    if (cpu->meter)
        meter_enter(cpu->meter, frame);
}

static void pop_to(ShadowCpu *cpu, uint32_t depth)
{
    for (ShadowThread *thread = cpu->thread; thread->depth > depth; thread->depth--) {
        if (cpu->meter)
            meter_leave(cpu->meter, thread_top(thread));
        if (frame_is_trap(thread_top(thread)) && cpu->journal)
            journal_leave_trap(cpu->journal, thread_top(thread));
    }
}

static void switch_to(ShadowCpu *cpu, ShadowThread *next, bool is_new)
{
    ShadowThread *last = cpu->thread;
    if (cpu->meter && last)
        meter_switch_out(cpu->meter);
    cpu->thread = next;
    if (next && cpu->machine->paths)
        shadow_cpu_identify(cpu, is_new ? THREAD_NEW : THREAD_RESUMED);
    if (cpu->meter && next)
        meter_switch_in(cpu->meter, is_new);
    if (cpu->journal)
        journal_switch(cpu->journal, last);
    uint32_t ended = 0;
    if (last && !parked_add(cpu->machine->parked, last, &ended)) {
        cpu->machine->from_reset = false;
        code_cache_note_limit(cpu->machine->code_cache, LIMIT_SHADOW_THREADS);
    }
    if (ended && cpu->journal)
        journal_note_end(cpu->journal, ended);
}

static void begin_thread(ShadowCpu *cpu, ShadowBlock *entry, uint64_t sp)
{
    bool whole = cpu->machine->from_reset && !entry->follows_call;
    switch_to(cpu, shadow_thread_new(entry, sp, whole), true);
}

// The root has returned, so its caller is the root from now on.
static void climb(ShadowCpu *cpu, ShadowBlock *to)
{
    pop_to(cpu, 1);
    if (cpu->meter)
        meter_switch_out(cpu->meter);
    cpu->thread->whole = false;
    cpu->thread->frames[0].entry = to;
    cpu->thread->frames[0].strayed = false;
    if (cpu->meter)
        meter_switch_in(cpu->meter, true);
}

// Only symbols tell a tail call from a jump within a function. So any jump that may be one gets a
// frame, and qprof counts it if a function starts there.
static bool may_be_tail_call(const ShadowCpu *cpu, const ShadowBlock *from, const ShadowBlock *to,
                             uint64_t sp)
{
    const ShadowFrame *base = thread_base(cpu->thread);
    const ShadowBlock *entry = thread_top(cpu->thread)->entry;
    bool near = from->start.page == to->start.page;
    if (from->has_target && meter_knows_inner_jump(cpu->meter, from))
        return false;
    if (near && entry->start.page == to->start.page && entry->offset <= to->offset &&
        to->offset <= PAGE_OFFSET(block_last(from)))
        return false;
    if (base->entered != ENTERED_BY_CALL || base->strayed || sp == base->sp)
        return true;
    return from->flow == FLOW_RETURN || from->flow == FLOW_TRAP_RETURN ||
           (from->has_target && !near && !from->conditional);
}

static void jump(ShadowCpu *cpu, ShadowBlock *from, ShadowBlock *to, uint64_t sp)
{
    if (!cpu->meter || !may_be_tail_call(cpu, from, to, sp)) {
        if (from->flow == FLOW_JUMP && !from->loads_sp && from->inner == NO_OFFSET)
            from->inner = PAGE_OFFSET(from->target);
        return;
    }
    // Functions that jump to each other in a circle must not pile up.
    ShadowThread *thread = cpu->thread;
    unsigned tails = thread_top(thread)->tails;
    unsigned kept = MIN(tails, MAX_TAILS - 1);
    for (unsigned i = tails; i > 0; i--) {
        if (thread_base(thread)[i].entry == to)
            kept = i - 1;
    }
    pop_to(cpu, thread->depth - tails + kept);
    push(cpu, to, from, sp, ENTERED_BY_JUMP);
}

static TrapCause find_cause(ShadowCpu *cpu, const Edge *edge, ShadowBlock *entry, bool chained)
{
    const ShadowBlock *from = edge->from;
    bool ended = edge->progress == PROGRESS_ENDED;
    if (!chained && ended && from->flow == FLOW_SYSTEM_CALL)
        return CAUSE_SYSTEM_CALL;
    if (!chained && (edge->progress == PROGRESS_CUT_OFF || (ended && from->flow == FLOW_STOP))) {
        entry->enters_fault = true;
        return CAUSE_FAULT;
    }
    // Between two blocks come interrupts, but also faults in fetching the second one.
    TrapCause told = cpu->read_cause ? cpu->read_cause(cpu) : CAUSE_UNKNOWN;
    if (told != CAUSE_UNKNOWN)
        return told == CAUSE_NO_INTERRUPT ? CAUSE_FAULT : told;
    if (!entry->enters_fault)
        return CAUSE_INTERRUPT;
    if (!isa_info(entry->start.isa)->traps_share_entry)
        return CAUSE_FAULT;
    uint64_t page = PAGE_START(from->start.address);
    bool may_fault = from->last_may_fault || block_is_indirect(from) ||
                     PAGE_START(block_end(from)) != page ||
                     (from->has_target && PAGE_START(from->target) != page);
    return may_fault ? CAUSE_UNKNOWN : CAUSE_INTERRUPT;
}

// A trap that follows another at once has struck the same code.
static void enter_trap(ShadowCpu *cpu, const Edge *edge, ShadowBlock *entry, uint64_t sp)
{
    Edge *struck = &thread_base(cpu->thread)->struck;
    bool chained = struck->from != NULL;
    if (!chained)
        *struck = *edge;
    if (!entry->enters_trap)
        entry->enters_trap = entry->special = true;
    cpu->trap_requested = false;
    TrapCause cause = find_cause(cpu, struck, entry, chained);
    if (!chained)
        struck->requested = cpu->trap_requested;
    // Code that has just run can be fetched again, so a fault on the way back from a trap is in
    // some other thread. Its callers are not known.
    if (edge->from->flow == FLOW_TRAP_RETURN && edge->progress == PROGRESS_ENDED &&
        (!chained || cause == CAUSE_FAULT)) {
        if (!chained)
            struck->from = NULL;
        switch_to(cpu, shadow_thread_new(entry, sp, false), true);
        return;
    }
    if (cause == CAUSE_SYSTEM_CALL && !isa_info(entry->start.isa)->traps_share_entry &&
        !entry->enters_fault)
        entry->enters_fault = true;
    push(cpu, entry, struck->from, sp, ENTERED_BY_TRAP + cause);
    if (cpu->journal)
        journal_enter_trap(cpu->journal, thread_top(cpu->thread));
}

// Ends the frames whose return addresses were dropped, and notes whether the stack is still the
// frame's own. `sp` is from before the branch, as far as that is known.
static void follow_sp(ShadowCpu *cpu, const Edge *edge, uint64_t sp, bool continuous)
{
    ShadowThread *thread = cpu->thread;
    ShadowFrame *base = thread_base(thread);
    while (continuous && base->entered == ENTERED_BY_CALL && edge->sp <= base->sp &&
           base->sp < sp) {
        pop_to(cpu, base - thread->frames);
        base = thread_base(thread);
    }
    if (!edge->from->loads_sp && !base->strayed &&
        (sp <= base->sp || base->entered != ENTERED_BY_CALL))
        return;
    if (!base->strayed)
        base->home = edge->sp;
    base->strayed = !movement_allows((Movement){-PUSHED_BYTES, FRAME_BYTES}, base->home, sp) ||
                    (base->entered == ENTERED_BY_CALL && sp > base->sp);
}

static void settle_sp(ShadowCpu *cpu, const Edge *edge, uint64_t sp)
{
    const ShadowBlock *from = edge->from;
    uint64_t before = from->flow == FLOW_CALL ? sp + from->pushes : sp;
    if (from->loads_sp || before > thread_base(cpu->thread)->sp)
        follow_sp(cpu, edge, before, from->sp_known && movement_allows(from->to_end, edge->sp, sp));
}

static void call(ShadowCpu *cpu, const Edge *edge, ShadowBlock *to, uint64_t sp)
{
    settle_sp(cpu, edge, sp);
    push(cpu, to, edge->from, sp, ENTERED_BY_CALL);
}

static void return_to(ShadowCpu *cpu, uint32_t depth, ShadowBlock *to)
{
    pop_to(cpu, depth);
    if (!to->returned_to)
        to->returned_to = true;
}

// These return true if the edge that a trap had struck is to be followed next, and put it there.
static bool land(ShadowCpu *cpu, Edge *edge, ShadowBlock *to, uint64_t sp)
{
    Landing landing = landing_find(cpu, edge, to, sp);
    if (cpu->journal && (landing.thread || landing.kind == LANDED_NEW))
        journal_note_place(cpu->journal, edge->from);
    pop_to(cpu, landing.own_depth);
    if (landing.thread) {
        switch_to(cpu, landing.thread, false);
        pop_to(cpu, landing.depth);
    }
    Edge *struck = &thread_base(cpu->thread)->struck;
    switch (landing.kind) {
    case LANDED_RETURN:
        return_to(cpu, landing.depth, to);
        struck->from = NULL;
        break;
    case LANDED_JUMP:
        struck->from = NULL;
        jump(cpu, edge->from, to, sp);
        break;
    case LANDED_STRUCK:
        *edge = *struck;
        struck->from = NULL;
        return true;
    case LANDED_TRAP:
        enter_trap(cpu, edge, to, sp);
        break;
    case LANDED_ABOVE:
        climb(cpu, to);
        break;
    case LANDED_NEW:
        begin_thread(cpu, to, sp);
    }
    return false;
}

// A trap's entry may share its offset with the expected block, but not its address.
static bool arrives(const ShadowBlock *to, uint64_t address)
{
    return block_is_at(to, address) && (!to->enters_trap || to->start.address == address);
}

static bool follow_indirect(ShadowCpu *cpu, Edge *edge, ShadowBlock *to, uint64_t sp)
{
    const ShadowBlock *from = edge->from;
    const ShadowFrame *base = thread_base(cpu->thread);
    if (from->flow != FLOW_CALL && frame_returns_with(base, sp) &&
        arrives(to, block_end(base->site))) {
        return_to(cpu, base - cpu->thread->frames, to);
    } else if (from->conditional
                   ? arrives(to, block_end(from))
                   : from->flow == FLOW_STOP && to->start.address == block_end(from)) {
        settle_sp(cpu, edge, sp);
    } else if (from->flow != FLOW_CALL) {
        if (from->loads_sp || from->flow == FLOW_JUMP_INDIRECT)
            follow_sp(cpu, edge, sp, false);
        return land(cpu, edge, to, sp);
    } else if (landing_is_trap(cpu, edge, to, sp)) {
        enter_trap(cpu, edge, to, sp);
    } else {
        call(cpu, edge, to, sp);
    }
    return false;
}

// A block's instructions are counted as it begins. If it goes on in its own middle, the rest of
// them did not run. One that faulted did begin.
static bool goes_on_within(ShadowCpu *cpu, const Edge *edge, const ShadowBlock *to, bool resumed)
{
    const ShadowBlock *from = edge->from;
    unsigned rest = block_count_from(from, to);
    if (edge->progress == PROGRESS_ENDED) {
        bool loops = from->has_target && block_is_at(to, from->target);
        if (rest != 1 || !(from->repeats || (resumed && !loops)))
            return false;
    }
    if (!rest || (to->enters_trap && !resumed))
        return false;
    cpu->instructions -= rest - (resumed && edge->progress != PROGRESS_RESTARTED && !from->repeats);
    return true;
}

static bool follow(ShadowCpu *cpu, Edge *edge, ShadowBlock *to, uint64_t sp, bool resumed)
{
    ShadowBlock *from = edge->from;
    bool ended = edge->progress == PROGRESS_ENDED;
    if ((!ended || resumed || from->repeats) && goes_on_within(cpu, edge, to, resumed))
        return false;
    if (ended && block_is_indirect(from))
        return follow_indirect(cpu, edge, to, sp);
    if (ended && from->has_target && arrives(to, from->target)) {
        if (from->flow == FLOW_CALL) {
            call(cpu, edge, to, sp);
        } else {
            settle_sp(cpu, edge, sp);
            jump(cpu, from, to, sp);
        }
    } else if (resumed || (ended && (!from->has_target || from->conditional) &&
                           arrives(to, block_end(from)))) {
        settle_sp(cpu, edge, sp);
    } else {
        enter_trap(cpu, edge, to, sp);
    }
    return false;
}

static void set_halted(ShadowCpu *cpu, bool halted)
{
    if (cpu->meter)
        meter_set_halted(cpu->meter, halted);
    if (cpu->journal)
        journal_set_halted(cpu->journal, halted);
}

void shadow_step(ShadowCpu *cpu, ShadowBlock *block, uint64_t sp, Progress progress)
{
    Edge edge = {cpu->block, cpu->sp, progress};
    if (edge.from->flow == FLOW_HALT)
        set_halted(cpu, false);
    if (!cpu->thread)
        begin_thread(cpu, block, sp);
    else
        for (bool resumed = false; follow(cpu, &edge, block, sp, resumed);)
            resumed = true;
    const ShadowFrame *base = thread_base(cpu->thread);
    cpu->ceiling = base->entered == ENTERED_BY_CALL && !base->strayed ? base->sp : UINT64_MAX;
    cpu->block = block;
    cpu->sp = sp;
    cpu->instructions += block->count;
    if (block->flow == FLOW_HALT)
        set_halted(cpu, true);
}

void shadow_restart(ShadowCpu *cpu)
{
    switch_to(cpu, NULL, false);
}
