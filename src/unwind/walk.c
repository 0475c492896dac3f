// The walk holds two points. `callee` is the frame that was added last, and `point` is what its
// rule claims to be the caller, which has yet to be checked.
//
//                 | main's frame    |
//                 | return to main  |
//                 +-----------------+
//                 | parse's frame   |
//    point.sp  -> |                 |
//                 +-----------------+
//                 | return to parse |  point.pc: does it follow a call that leads to lex?
//    callee.sp -> | lex's frame     |  callee.pc: in lex, which is frames[depth - 1]
//
// Each advance() makes one move:
//
//   `point` is a return address   add_caller() checks the call before it
//   `point` was running           add_running(): the sampled pc, or one that a trap interrupted
//   `point` was rejected          recover() tries another way out of `callee`
//
// A point that passes goes to add_frame(), where it becomes `callee` and its rule gives the next
// `point`. The ways out of one callee are tried in the order of Walk.attempt:
//
//   ATTEMPT_RULE          its first rule
//   ATTEMPT_TRAP_SEARCH   a frame that the CPU pushed for a trap, if `callee` is an entry stub
//   ATTEMPT_FALLBACK      the context that it will resume, if no call has entered it
//
// When none is left, the walk ends for the reason that the first one failed. That is STACK_WHOLE if
// the rejected point was what lies under a thread's first function; see starts_thread().
//
// A move that needs a rule which the source lacks suspends the walk, and is made again from its
// start later. That is how qprof finishes a walk that the plugin began.
#include "unwind/walk.h"

#include <string.h>

// A caller further up than this is on another stack.
#define MAX_FRAME_BYTES (UINT64_C(64) * 1024)

typedef enum {
    WALK_GOES_ON,
    WALK_ENDED,
    WALK_SUSPENDED
} Progress;

uint64_t walk_point_stack(const WalkPoint *point)
{
    const IsaInfo *info = isa_info(point->isa);
    if (step_knows(point, REG_SP))
        return point->stack_base + point->registers[REG_SP];
    uint64_t record =
        step_knows(point, info->record_register) ? point->registers[info->record_register] : 0;
    return record ? point->stack_base + record + (uint64_t)(int64_t)info->record_link : 0;
}

WalkPoint walk_point_of(const CpuState *state)
{
    WalkPoint point = {.pc = state->pc,
                       .code_base = state->code_base,
                       .stack_base = state->stack_base,
                       .known = state->known,
                       .isa = state->isa,
                       .flags = state->user ? FRAME_USER : 0};
    memcpy(point.registers, state->registers, sizeof state->registers);
    return point;
}

WalkTrail walk_trail_of(const CpuState *state)
{
    WalkTrail trail = {.from_user = state->user};
    uint64_t sp = state->known & REG_BIT(REG_SP) ? state->stack_base + state->registers[REG_SP] : 0;
    *(state->user ? &trail.user : &trail.kernel) = (StackSpan){sp, sp};
    return trail;
}

void walk_begin(Walk *walk, const CpuState *state, uint32_t max_depth)
{
    *walk = (Walk){.point = walk_point_of(state),
                   .lower_trap = state->lower_trap,
                   .max_depth = max_depth,
                   .stack_count = 1,
                   .trail = walk_trail_of(state)};
    walk->stacks[0].low = walk->stacks[0].high = walk_point_stack(&walk->point);
}

// The kernel's part is complete once it reaches the way in from user mode.
static StackEnd end_at(StackEnd end, bool left_kernel, uint8_t last_flags)
{
    if (!left_kernel || end == STACK_WHOLE || end == STACK_CUT_DEPTH)
        return end;
    return last_flags & FRAME_USER ? STACK_CUT_IN_USER : STACK_WHOLE;
}

static Progress finish(Walk *walk, StackEnd end)
{
    walk->end = end_at(end, walk->left_kernel, walk->callee.flags);
    return WALK_ENDED;
}

// The current attempt led nowhere. STACK_WHOLE means that it found the mark of a thread's start.
static Progress fail(Walk *walk, StackEnd reason)
{
    if (walk->attempt == ATTEMPT_RULE)
        walk->end = reason;
    walk->failed = true;
    return WALK_GOES_ON;
}

// False if the walk has been at the new frame's height before, and so would go round in a loop.
// Callers lie ever higher on one stack, but a trap may lead to another stack at any address. So the
// walk keeps the range that it has covered on each:
//
//     the interrupt stack                   the thread's stack
//
//     | entry stub | high --- link --.      | main        | high, so far
//     | handler    |                 |      | work        |
//     | sampled pc | low             '----> | interrupted | low
static bool note_progress(Walk *walk, const Rule *rule, uint64_t link)
{
    uint64_t height = walk_point_stack(&walk->point);
    if (height == 0)
        return true;
    uint64_t *high = &walk->stacks[walk->stack_count - 1].high;
    // A function that is in a call needs stack of its own, unless a register holds its way back.
    bool may_stay = !(walk->callee.flags & FRAME_RETURN) || !step_knows(&walk->point, REG_SP) ||
                    !step_knows(&walk->callee, REG_SP) || !(walk->point.flags & FRAME_RETURN) ||
                    (!rule->pc.bytes && walk->point.pc != walk->callee.pc);
    if (height - *high < MAX_FRAME_BYTES && (height > *high || may_stay)) {
        *high = height;
        return true;
    }
    for (uint32_t i = 0; i < walk->stack_count; i++) {
        if (height >= walk->stacks[i].low && height <= walk->stacks[i].high)
            return false;
    }
    if (walk->stack_count == WALK_MAX_STACKS)
        return false;
    walk->stacks[walk->stack_count].low = walk->stacks[walk->stack_count].high = height;
    walk->stacks[walk->stack_count++].link = link;
    return true;
}

static bool is_zero(const WalkPoint *point, Register reg)
{
    return step_knows(point, reg) && point->registers[reg] == 0;
}

static bool record_is_zero(const WalkPoint *point)
{
    return is_zero(point, isa_info(point->isa)->record_register);
}

// Some frame records do not tell the caller's stack pointer. But if the caller has a record too,
// its rule says how far up its frame that lies.
static void find_stack_pointer(WalkPoint *point, const Rule *rule)
{
    const IsaInfo *info = isa_info(point->isa);
    Register record = info->record_register;
    if (step_knows(point, REG_SP) || !step_knows(point, record) || rule->kind != RULE_CALL ||
        !rule_saves_record(rule, info))
        return;
    Place link = rule_resolve(rule, rule->registers[record]);
    if (link.base == REG_SP)
        step_set(point, REG_SP,
                 point->registers[record] + (uint64_t)(int64_t)info->record_link -
                     (uint64_t)link.offset);
}

// A trap into a higher mode leaves the interrupted mode's own trap registers alone.
static void enter_lower_mode(Walk *walk)
{
    if (!walk->lower_trap.pc)
        return;
    step_set(&walk->point, REG_TRAP_PC, walk->lower_trap.pc);
    step_set(&walk->point, REG_TRAP_STATUS, walk->lower_trap.status);
    walk->lower_trap.pc = 0;
}

static uint64_t read_pushed_gate(const Rule *rule, const WalkPoint *stub, Memory *stack)
{
    const IsaInfo *info = isa_info(stub->isa);
    Place place = rule->pc;
    place.offset -= (int32_t)(info->gate_number_word * info->word_bytes);
    place.then_add = 0;
    uint64_t word;
    if (!info->gate_number_word || !place.bytes || !step_locate(rule, &place, stub, stack, &word))
        return 0;
    // A push of one byte extends its sign.
    return (uint8_t)word + 1;
}

// Moves from `callee` to its caller.
static Progress apply_rule(Walk *walk, WalkSource *source, const Rule *rule)
{
    walk->failed = false;
    if ((rule->flags & RULE_CLEARED_RECORD) && record_is_zero(&walk->callee))
        return fail(walk, STACK_WHOLE);
    if (rule->kind == RULE_NONE || ((rule->flags & RULE_ASSUMED) && record_is_zero(&walk->callee)))
        return fail(walk, STACK_CUT_NO_RULE);
    uint64_t link = 0;
    find_stack_pointer(&walk->callee, rule);
    StepResult result = step_apply(rule, &walk->callee, source->stack, &walk->point, &link);
    switch (result) {
    case STEP_DONE:
        if (rule->kind == RULE_TRAP && !walk->trail.trapped)
            walk->trail.pushed_gate = read_pushed_gate(rule, &walk->callee, source->stack);
        if (rule->kind == RULE_TRAP)
            enter_lower_mode(walk);
        return note_progress(walk, rule, link) ? WALK_GOES_ON : fail(walk, STACK_CUT_LOOP);
    case STEP_UNREADABLE:
        walk->broken_link = link;
        return fail(walk, STACK_CUT_UNREADABLE);
    case STEP_FALSE_TRAP:
        return fail(walk, STACK_CUT_BAD_CALLER);
    default:
        return fail(walk, STACK_CUT_NO_RULE);
    }
}

static Progress recover(Walk *walk, WalkSource *source, const Frame *frames)
{
    const Frame *callee = &frames[walk->depth - 1];
    if (!callee->page) {
        // Only its caller could have shown that an interrupted pc outside all code is real.
        walk->depth -= walk->depth > 1;
        return finish(walk, STACK_CUT_UNREADABLE);
    }
    if (walk->attempt == ATTEMPT_RULE) {
        const Rule *failed = source->find_rule(source, callee, RANK_FIRST);
        if (!failed)
            return WALK_SUSPENDED;
        walk->attempt = ATTEMPT_TRAP_SEARCH;
        Rule trap;
        const TrapHooks *hooks = step_trap_hooks(&walk->callee);
        if (hooks->search && hooks->search(&walk->callee, source->stack, failed, &trap))
            return apply_rule(walk, source, &trap);
    }
    if (walk->attempt == ATTEMPT_FALLBACK || walk->end == STACK_WHOLE ||
        !(walk->rule_flags & RULE_HAS_FALLBACK))
        return finish(walk, walk->end);
    const Rule *fallback = source->find_rule(source, callee, RANK_FALLBACK);
    if (!fallback)
        return WALK_SUSPENDED;
    walk->attempt = ATTEMPT_FALLBACK;
    return apply_rule(walk, source, fallback);
}

// For the point that is about to become a frame.
static void extend_trail(Walk *walk)
{
    WalkTrail *trail = &walk->trail;
    bool interrupted = walk->depth > 0 && !(walk->point.flags & FRAME_RETURN);
    trail->trapped |= interrupted;
    trail->from_user |= walk->point.flags & FRAME_USER;
    StackSpan *span = walk->point.flags & FRAME_USER ? &trail->user : &trail->kernel;
    uint64_t height = walk_point_stack(&walk->point);
    if (!height)
        return;
    if (interrupted || (walk->rule_flags & RULE_SWITCHES) || height - span->high >= MAX_FRAME_BYTES)
        span->low = height;
    span->high = height;
}

static void push_frame(Walk *walk, Frame *frames, Frame frame, uint32_t rule_flags)
{
    extend_trail(walk);
    frames[walk->depth++] = frame;
    walk->callee = walk->point;
    walk->rule_flags = rule_flags;
    walk->attempt = ATTEMPT_RULE;
}

static Progress add_frame(Walk *walk, WalkSource *source, Frame *frames, Frame frame,
                          const Rule *rule)
{
    if (walk->depth >= walk->max_depth)
        return finish(walk, STACK_CUT_DEPTH);
    walk->left_kernel |= walk->depth > 0 && (frame.flags & ~walk->callee.flags & FRAME_USER);
    push_frame(walk, frames, frame, rule->flags);
    if (rule->kind == RULE_END)
        return finish(walk, STACK_WHOLE);
    Rule trap;
    const TrapHooks *hooks = step_trap_hooks(&walk->callee);
    if (!hooks->overrules || !hooks->overrules(&walk->callee, source->stack, rule, &trap))
        return apply_rule(walk, source, rule);
    walk->attempt = ATTEMPT_TRAP_SEARCH;
    walk->end = STACK_CUT_BAD_CALLER;
    return apply_rule(walk, source, &trap);
}

// A pc that cannot be fetched is where a call through a bad pointer has just arrived.
static Progress add_unfetchable(Walk *walk, WalkSource *source, Frame *frames, Frame frame)
{
    Rule rule =
        frame.flags & FRAME_RETURN ? rule_new(RULE_NONE, frame.isa) : rule_just_called(frame.isa);
    // Or a handler has just jumped to the code that ends its trap.
    const TrapHooks *hooks = step_trap_hooks(&walk->point);
    uint64_t code = hooks->code_in_pc ? hooks->code_in_pc(frame.address) : 0;
    if (code && hooks->is_return_code(&walk->point, code))
        rule.pc = place_value(BASE_ZERO, (int64_t)code);
    return add_frame(walk, source, frames, frame, &rule);
}

// Whoever makes a thread's stack puts a return address under its first function: zero, or the start
// of a function. Or else the ABI's mark, a zero frame pointer. Each counts only where the code or
// a table has shown that it is the return address. `caller_flags` are those of its rule.
static bool starts_thread(uint32_t callee_flags, const WalkPoint *caller, uint32_t caller_flags)
{
    if (!(caller->flags & FRAME_RETURN) || (callee_flags & (RULE_ASSUMED | RULE_SWITCHES)))
        return false;
    return caller->pc == 0 || (caller_flags & RULE_FUNCTION_START) ||
           ((callee_flags & RULE_ENDLESS_RECORD) && record_is_zero(caller));
}

static Progress reject(Walk *walk, uint32_t caller_flags)
{
    // A rule that has led to another stack may have found those marks in any memory.
    bool same_stack =
        walk_point_stack(&walk->point) - walk_point_stack(&walk->callee) < MAX_FRAME_BYTES ||
        !step_knows(&walk->point, REG_SP);
    return fail(walk, same_stack && starts_thread(walk->rule_flags, &walk->point, caller_flags)
                          ? STACK_WHOLE
                          : STACK_CUT_BAD_CALLER);
}

static Progress add_caller(Walk *walk, WalkSource *source, Frame *frames, Frame frame)
{
    const Frame *callee = &frames[walk->depth - 1];
    if (frame.address == 0)
        return reject(walk, 0);
    frame.page = source->find_page(source, &frame);
    const Rule *rule = frame.page ? source->find_rule(source, &frame, RANK_FIRST) : NULL;
    if (frame.page && !rule)
        return WALK_SUSPENDED;
    if (!rule || !(rule->flags & RULE_AFTER_CALL)) {
        uint32_t flags = rule ? rule->flags : 0;
        frame.page = frame.flags & FRAME_USER ? 0 : source->find_freed_page(source, &frame, callee);
        if (frame.page == WALK_PAGE_PENDING ||
            (frame.page && !(rule = source->find_rule(source, &frame, RANK_FIRST))))
            return WALK_SUSPENDED;
        if (!frame.page || !(rule->flags & RULE_AFTER_CALL))
            return reject(walk, flags);
    }
    switch (source->check_call ? source->check_call(source, &frame, callee) : CALL_UNDECIDED) {
    case CALL_LEADS_ELSEWHERE:
        return reject(walk, rule->flags);
    case CALL_THEN_JUMPS:
        return finish(walk, STACK_WHOLE);
    default:
        return add_frame(walk, source, frames, frame, rule);
    }
}

static Progress add_running(Walk *walk, WalkSource *source, Frame *frames, Frame frame)
{
    frame.page = source->find_page(source, &frame);
    if (frame.page) {
        const Rule *rule = source->find_rule(source, &frame, RANK_FIRST);
        if (!rule)
            return WALK_SUSPENDED;
        // A program at its very first instruction has asked nothing of the kernel. `exec` has put
        // that address in the place of the one that did.
        if ((rule->flags & RULE_FUNCTION_START) && walk->depth > 0 &&
            (frame.flags & ~walk->callee.flags & FRAME_USER))
            return finish(walk, STACK_WHOLE);
        return add_frame(walk, source, frames, frame, rule);
    }
    // A kernel's own thread has a trap frame of zeros where a program's registers would be.
    Register way_back = isa_info(frame.isa)->calls_push ? REG_SP : REG_LR;
    if (walk->depth > 0 && frame.address == 0 && is_zero(&walk->point, way_back))
        return fail(walk, STACK_WHOLE);
    if (walk->depth == 0 || (!(frame.flags & FRAME_USER) && frame.address < PAGE_BYTES))
        return add_unfetchable(walk, source, frames, frame);
    return fail(walk, STACK_CUT_BAD_CALLER);
}

// If the point is the stub of a recorded trap, or what that stub's handler takes for its caller,
// adds the stub and moves to the interrupted context.
static bool cross_recorded_trap(Walk *walk, WalkSource *source, Frame *frames, Frame frame)
{
    const WalkPoint *point = &walk->point;
    if (!source->find_trap || walk->crossed_record || (frame.flags & FRAME_USER) ||
        !step_knows(point, REG_SP) || walk->depth >= walk->max_depth)
        return false;
    const TrapRecord *trap = source->find_trap(source, point->registers[REG_SP]);
    if (!trap)
        return false;
    if ((frame.flags & FRAME_RETURN) && frame.address == trap->link)
        frame = trap->stub;
    else if (frame.address - trap->site >= TRAP_STUB_BYTES ||
             !(frame.page = source->find_page(source, &frame)))
        return false;
    push_frame(walk, frames, frame, RULE_ASSUMED);
    walk->attempt = ATTEMPT_FALLBACK;
    walk->end = STACK_CUT_UNREADABLE;
    walk->crossed_record = true;
    walk->trail.space = trap->interrupted.space;
    walk->trail.thread_pointer = trap->interrupted.thread_pointer;
    walk->lower_trap.pc = 0;
    walk->point = walk_point_of(&trap->interrupted);
    // Its addresses may be those of the kernel's stacks, under another page table.
    walk->stack_count = 1;
    walk->stacks[0].low = walk->stacks[0].high = walk_point_stack(&walk->point);
    source->enter_trap(source, trap);
    return true;
}

static Progress advance(Walk *walk, WalkSource *source, Frame *frames)
{
    if (walk->failed)
        return recover(walk, source, frames);
    const WalkPoint *point = &walk->point;
    Frame frame = {.address = point->pc, .flags = point->flags, .isa = point->isa};
    if (cross_recorded_trap(walk, source, frames, frame))
        return WALK_GOES_ON;
    // After a switch of page tables, the program is not known until its code has been read.
    if (walk->depth > 0 && (frame.flags & ~walk->callee.flags & FRAME_USER) &&
        !(walk->rule_flags & RULE_SWITCHES)) {
        walk->left_kernel = walk->trail.from_user = true;
        uint64_t sp = step_knows(point, REG_SP) ? walk_point_stack(point) : 0;
        walk->trail.user = (StackSpan){sp, sp};
    }
    // The first frame has no callee to be checked against, even if it is in a call.
    return (frame.flags & FRAME_RETURN) && walk->depth > 0
               ? add_caller(walk, source, frames, frame)
               : add_running(walk, source, frames, frame);
}

bool walk_run(Walk *walk, WalkSource *source, Frame *frames)
{
    Progress progress = WALK_GOES_ON;
    while (progress == WALK_GOES_ON)
        progress = advance(walk, source, frames);
    if (progress == WALK_ENDED)
        return true;
    step_read_saved(&walk->point, source->stack);
    step_read_saved(&walk->callee, source->stack);
    return false;
}

bool walk_check_calls(WalkSource *source, const Frame *frames, uint32_t *depth, StackEnd *end)
{
    for (uint32_t i = 1; i < *depth; i++) {
        const Frame *caller = &frames[i];
        const Frame *callee = &frames[i - 1];
        CallVerdict verdict = source->check_call(source, caller, callee);
        if (verdict == CALL_THEN_JUMPS) {
            *depth = i;
            *end = STACK_WHOLE;
            return true;
        }
        if (verdict != CALL_LEADS_ELSEWHERE)
            continue;
        uint32_t callee_flags =
            callee->page ? source->find_rule(source, callee, RANK_FIRST)->flags : RULE_ASSUMED;
        bool root =
            starts_thread(callee_flags, &(WalkPoint){caller->address, .flags = caller->flags},
                          source->find_rule(source, caller, RANK_FIRST)->flags);
        *depth = i - (i > 1 && !callee->page);
        *end = end_at(root ? STACK_WHOLE : STACK_CUT_BAD_CALLER,
                      callee->flags & ~frames[0].flags & FRAME_USER, callee->flags);
        return true;
    }
    return false;
}
