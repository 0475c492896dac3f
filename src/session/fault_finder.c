#include "session/fault_finder.h"

#include <inttypes.h>
#include <string.h>

#include "arch/isa_tools.h"
#include "sampler/handler_trace.h"

typedef struct {
    FaultSource source;
    const FaultTable *table;
    Collector *collector;
    CpuProbe *probe;
    GArray *frames;
    StackEnd *end;
    guint handler_depth; // the frames before the first that was interrupted
} Finder;

// A trap whose handler is on the stack.
typedef struct {
    Fault fault;
    guint frame; // the handler's outermost
    bool has_state;
    CpuState state; // at the instruction that faulted
} Match;

static const Frame *frame_at(const Finder *finder, guint index)
{
    return &g_array_index(finder->frames, Frame, index);
}

static bool read_device(const FaultSource *source, uint64_t address, uint32_t *word)
{
    return cpu_probe_device(((const Finder *)source)->probe, address, word);
}

static bool starts_function(void *finder, uint64_t address)
{
    ImageSet *images = collector_images(((Finder *)finder)->collector);
    for (uint32_t i = 0; i < image_set_count(images); i++) {
        ImageInfo file = image_set_describe(images, i);
        uint64_t start;
        uint64_t end;
        if (file.placed &&
            image_function_range(image_set_image(images, i), address - file.offset, &start, &end))
            return start == address - file.offset;
    }
    return false;
}

static bool holds_code(const Finder *finder, uint64_t address)
{
    uint64_t word;
    return memory_read_word(finder->source.memory, address, 4, &word) && word != 0 &&
           word != UINT32_MAX;
}

// Appends to `frames`, and leaves in `walk` the registers of the next frame.
static StackEnd walk_from(const Finder *finder, const CpuState *state, uint8_t flags,
                          uint32_t depth, Walk *walk, GArray *frames)
{
    g_autofree Frame *found = g_new(Frame, WALK_MAX_DEPTH + 1);
    Stack stack = {*state, finder->source.memory, STACK_NOT_WALKED, 0, found};
    walk_begin(walk, state, depth);
    walk->point.flags |= flags;
    collector_finish_walk(finder->collector, &stack, walk, stack.code);
    if (frames)
        g_array_append_vals(frames, found, stack.depth);
    return stack.end;
}

// The registers as the handler found them, as far as they are left.
static CpuState state_at_entry(const Finder *finder, guint frame, const HandlerPoint *point)
{
    CpuState state = *finder->source.state;
    if (frame > 0) {
        Walk walk;
        bool reached = walk_from(finder, &state, 0, frame, &walk, NULL) == STACK_CUT_DEPTH;
        memcpy(state.registers, walk.point.registers, sizeof state.registers);
        state.known = reached ? walk.point.known & ~walk.point.unread : 0;
    }
    state.known &= ~(point->changed | REG_BIT(REG_TRAP_PC) | REG_BIT(REG_TRAP_STATUS));
    state.registers[REG_SP] -= point->sp_offset;
    return state;
}

static const HandlerPoint *find_on_stack(const Finder *finder, GHashTable *points, guint *frame)
{
    for (*frame = finder->handler_depth; (*frame)-- > 0;) {
        const Frame *candidate = frame_at(finder, *frame);
        const HandlerPoint *point = g_hash_table_lookup(points, &candidate->address);
        // What follows a call that never returns belongs to the handler only as a return address.
        bool is_past = point && point->after_call && *frame == 0 &&
                       starts_function((void *)finder, candidate->address);
        if (point && !is_past && (*frame == 0 || point->after_call))
            return point;
    }
    return NULL;
}

static bool jumps_to_itself(const Finder *finder, const Trap *trap)
{
    Instruction first;
    return isa_decode_at(trap->entry_isa, finder->source.memory, trap->entry, &first) &&
           (first.flow == FLOW_HALT || (first.flow == FLOW_JUMP && first.target == trap->entry));
}

static bool match_trap(Finder *finder, const Trap *trap, Match *match)
{
    *match = (Match){{FAULT_HANDLING, *trap, .frame = -1}, finder->handler_depth - 1};
    if (trap->is_current)
        return true;
    Fault *fault = &match->fault;
    bool crossed = finder->handler_depth < finder->frames->len;
    bool same_pc = crossed && frame_at(finder, finder->handler_depth)->address == trap->pc;
    bool in_vector = finder->source.state->pc == trap->entry;
    // The registers are those of a later trap, which has come and gone.
    if (crossed && trap->has_pc && !same_pc && !in_vector)
        return false;

    g_autoptr(GHashTable) points =
        handler_trace(finder->source.memory, trap->entry_isa, trap->entry, starts_function, finder);
    const HandlerPoint *point = find_on_stack(finder, points, &match->frame);
    fault->no_handler = (in_vector || trap->mode_agrees) && !holds_code(finder, trap->entry);
    // Where zeros are instructions that do nothing, the vCPU slides on through them.
    if (in_vector || (fault->no_handler && !holds_code(finder, finder->source.state->pc))) {
        point = g_hash_table_lookup(points, &trap->entry);
        match->frame = 0;
    }
    if (!point) {
        match->frame = finder->handler_depth - 1;
        return same_pc && trap->pc_identifies;
    }
    fault->doubtful = trap->may_be_over && !same_pc && match->frame > 0;
    fault->at_entry = in_vector && !jumps_to_itself(finder, trap);
    match->state = state_at_entry(finder, match->frame, point);
    Faulted faulted = finder->table->find_faulted(&finder->source, &fault->trap, &match->state);
    match->has_state = faulted == FAULTED_FOUND;
    const HandlerPoint *culprit =
        fault->trap.has_pc ? g_hash_table_lookup(points, &fault->trap.pc) : NULL;
    fault->overwritten = fault->trap.at_vector || (culprit && !culprit->after_call) ||
                         (fault->no_handler && !holds_code(finder, fault->trap.pc));
    if (fault->overwritten && culprit)
        match->state.known &= ~culprit->changed;
    if (fault->trap.at_vector || fault->no_handler)
        fault->kind = FAULT_LOOP;
    return faulted != FAULTED_REFUTED;
}

// A fault changes no general register, so the link register still tells the last call that the
// code made before its first fault.
static bool add_callers_by_link(const Finder *finder, CpuState state)
{
    uint64_t link = state.registers[REG_LR];
    if (!(state.known & REG_BIT(REG_LR)) ||
        !isa_preceded_by(state.isa, finder->source.memory, link, FLOW_CALL))
        return false;
    state.pc = link;
    state.known &= ~REG_BIT(REG_LR);
    Walk walk;
    g_autoptr(GArray) callers = g_array_new(false, false, sizeof(Frame));
    *finder->end = walk_from(finder, &state, FRAME_RETURN, collector_max_depth(finder->collector),
                             &walk, callers);
    Frame *found = (Frame *)callers->data;
    // A function that had built its frame before it faulted is found twice by the frame pointer.
    guint twice = callers->len > 1 && found[1].address == link;
    g_array_append_vals(finder->frames, found + twice, callers->len - twice);
    return true;
}

static void complete_stack(const Finder *finder, Match *match)
{
    Fault *fault = &match->fault;
    bool crossed = finder->handler_depth < finder->frames->len;
    uint64_t interrupted = crossed ? frame_at(finder, finder->handler_depth)->address : 0;
    if (crossed && (!match->has_state || (interrupted == fault->trap.pc && !fault->overwritten))) {
        fault->frame = (int32_t)finder->handler_depth;
        fault->trap.has_pc = true;
        fault->trap.pc = interrupted;
        return;
    }
    if (!match->has_state || collector_max_depth(finder->collector) == 0)
        return;
    // Where the vector itself faults, one frame stands for both.
    guint kept = frame_at(finder, 0)->address == fault->trap.pc ? 0 : match->frame + 1;
    g_array_set_size(finder->frames, kept);
    fault->frame = (int32_t)kept;
    Walk walk;
    *finder->end = walk_from(finder, &match->state, 0, collector_max_depth(finder->collector),
                             &walk, finder->frames);
    if (!fault->overwritten)
        return;
    g_array_set_size(finder->frames, kept + 1);
    *finder->end = STACK_CUT_NO_RULE;
    fault->by_link = add_callers_by_link(finder, match->state);
}

// A handler that mends nothing returns to the instruction that faulted.
static bool may_fault_here(const Finder *finder, const GArray *traps)
{
    const CpuState *state = finder->source.state;
    Instruction next;
    bool may = isa_decode_at(state->isa, finder->source.memory, state->pc, &next) &&
               next.flow == FLOW_STOP;
    for (guint i = 0; i < traps->len && !may; i++) {
        const Trap *trap = &g_array_index(traps, Trap, i);
        may = trap->has_pc
                  ? trap->pc == state->pc
                  : trap->has_address && trap->address &&
                        !memory_read(finder->source.memory, trap->address, &(uint8_t){0}, 1);
    }
    return may && !state->halted;
}

Fault fault_find(Collector *collector, CpuProbe *probe, bool shut_down, GArray *frames,
                 StackEnd *end)
{
    const FaultTable *table = isa_tools(probe->state->isa)->faults;
    Finder finder = {{probe->state, probe->memory, .read_device = read_device},
                     table,
                     collector,
                     probe,
                     frames,
                     end,
                     1};
    Fault none = {.frame = -1};
    if (!table || !probe->memory || frames->len == 0)
        return none;
    cpu_probe_registers(probe, table->registers, table->register_count, &finder.source.raw);
    Trap fatal;
    if (shut_down && table->explain_shutdown && table->explain_shutdown(&finder.source, &fatal))
        return (Fault){FAULT_SHUTDOWN, fatal};
    if (probe->state->user)
        return none;
    while (finder.handler_depth < frames->len &&
           (frame_at(&finder, finder.handler_depth)->flags & FRAME_RETURN))
        finder.handler_depth++;

    g_autoptr(GArray) traps = g_array_new(false, false, sizeof(Trap));
    table->list_traps(&finder.source, traps);
    Match best = {none};
    unsigned faults = 0;
    bool may_be_interrupt = false;
    // The faults come first, since the many interrupts matter only once one of them fits.
    for (guint i = 0; i < 2 * traps->len && (i < traps->len || faults > 0); i++) {
        const Trap *trap = &g_array_index(traps, Trap, i % traps->len);
        Match match;
        if ((trap->cause[0] != 0) != (i < traps->len) || !match_trap(&finder, trap, &match))
            continue;
        may_be_interrupt |= !trap->cause[0];
        if (trap->cause[0] && faults++ == 0)
            best = match;
    }
    none.imminent = faults == 0 && may_fault_here(&finder, traps);
    // A handler that interrupts share is worth a word only if the vCPU has stopped in it.
    if (faults == 0 || (may_be_interrupt && !probe->state->halted && best.frame > 0))
        return none;
    best.fault.doubtful |= may_be_interrupt;
    if (faults > 1) {
        best.fault.trap = (Trap){.caveat = "Several faults lead to this handler, and nothing "
                                           "shows which was taken."};
        g_strlcpy(best.fault.trap.cause, "unknown", sizeof best.fault.trap.cause);
        best.has_state = false;
    }
    complete_stack(&finder, &best);
    return best.fault;
}

char *fault_summary(const Fault *fault)
{
    const Trap *trap = &fault->trap;
    GString *text = g_string_new(trap->cause);
    if (trap->has_address)
        g_string_append_printf(text, ", address 0x%" PRIx64, trap->address);
    if (trap->has_pc)
        g_string_append_printf(text, ", at pc 0x%" PRIx64, trap->pc);
    return g_string_free(text, false);
}
