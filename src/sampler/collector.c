#include "sampler/collector.h"

#include "base/clock.h"
#include "base/setup.h"
#include "sampler/accounting.h"
#include "sampler/labeller.h"
#include "sampler/steal_filter.h"
#include "unwind/code_view.h"
#include "unwind/freed_page.h"
#include "unwind/page_cache.h"

// Each check of a page may cost a round trip to QEMU.
#define KERNEL_TRUST_NS (100 * NS_PER_MS)
#define USER_TRUST_NS (2 * NS_PER_MS)
// Fewer kernel samples in a row than this may lack a task by chance.
#define TASKLESS_SAMPLES 16

enum {
    PAGE_OFFERED = 1,
    PAGE_DELIVERED = 2
};

typedef struct {
    int64_t latest_ns;
    bool seen;
    bool parked;  // at its latest sample
    bool counted; // it has given a sample that counts
    CpuPast past;
    TaskMemo task_memo;
} CpuHistory;

struct Collector {
    SharedMemory shared;
    CodeCache *code_cache;
    ImageSet *images;
    RuleBuilder *rules;
    CallCheck *calls;
    uint32_t max_depth;
    SampleSink sink;
    int64_t start_ns;
    StealFilter *steal_filter;
    uint64_t weights[SAMPLE_KIND_COUNT];
    uint64_t call_count;
    uint32_t cpu_count;
    GArray *cpus;
    GateMap *gates;
    Labeller *labeller;
    TaskQuery task_query;
    bool saw_task;
    uint64_t taskless_count; // of kernel samples in a row
    Frame taskless_frame;
    bool refuses_traps;
    bool paging_seen; // on any vCPU, since the last reset
    PageCache pages;
    HaltCache halts;
    uint8_t page_marks[CODE_CACHE_MAX_PAGES];
    Frame frames[WALK_MAX_DEPTH + 1];
};

// What the walk and the rewind call back into.
typedef struct {
    union {
        WalkSource walk;
        RewindSource rewind;
    };
    Collector *collector;
    const Stack *stack;
    int64_t now_ns;
    const uint32_t *depth; // of the walk, if there is one
    bool crossed;          // it is in the context that stack->trap interrupted
} Lookup;

static CpuHistory *history_of(Collector *collector, uint32_t cpu)
{
    if (cpu >= collector->cpus->len)
        g_array_set_size(collector->cpus, cpu + 1);
    return &g_array_index(collector->cpus, CpuHistory, cpu);
}

static void release_sample(void *context, const Sample *released)
{
    Collector *collector = context;
    // A start mark moves the start, while earlier samples may still be on their way.
    if (released->time_ns < collector->start_ns)
        return;
    CpuHistory *history = history_of(collector, released->cpu);
    Sample sample = *released;
    sample.time_ns = MAX(history->latest_ns, sample.time_ns - collector->start_ns);
    history->latest_ns = sample.time_ns;
    Durations durations;
    if (sample.durations) {
        durations = *sample.durations;
        durations.slowest.start_ns = MAX(durations.slowest.start_ns - collector->start_ns, 0);
        sample.durations = &durations;
    }
    collector->weights[sample.kind] += sample.weight;
    if (sample.depth && !(sample.frames[0].flags & FRAME_JUMPED))
        collector->call_count += sample.more_values[VALUE_CALLS];
    if (sample_kind_counts(sample.kind)) {
        collector->cpu_count += !history->counted;
        history->counted = true;
    }
    collector->sink.add_sample(collector->sink.context, &sample);
}

Collector *collector_new(ImageSet *images, CallGraph method, uint32_t max_depth, GError **error)
{
    SharedMemory shared;
    if (!shared_memory_create(&shared, sizeof(CodeCache), error))
        return NULL;
    Collector *collector = g_new0(Collector, 1);
    collector->shared = shared;
    collector->code_cache = collector->pages.code_cache = shared.data;
    code_cache_init(collector->code_cache);
    collector->images = images;
    collector->rules = rule_builder_new(collector->code_cache, images, method);
    collector->calls = call_check_new(images, collector->code_cache);
    collector->max_depth = method == CALL_GRAPH_NONE ? 0 : MIN(max_depth, WALK_MAX_DEPTH);
    collector->cpus = g_array_new(false, true, sizeof(CpuHistory));
    collector->gates = gate_map_new();
    collector->labeller = labeller_new(collector->code_cache, collector->gates);
    collector->steal_filter = steal_filter_new(release_sample, collector);
    collector->pages.kernel_trust_ns = KERNEL_TRUST_NS;
    collector->pages.user_trust_ns = USER_TRUST_NS;
    return collector;
}

bool collector_check_method(Collector *collector, GPtrArray *notes, GError **error)
{
    return rule_builder_check(collector->rules, notes, error);
}

void collector_free(Collector *collector)
{
    rule_builder_free(collector->rules);
    call_check_free(collector->calls);
    steal_filter_free(collector->steal_filter);
    g_array_unref(collector->cpus);
    labeller_free(collector->labeller);
    gate_map_free(collector->gates);
    shared_memory_clear(&collector->shared);
    g_free(collector);
}

void collector_start(Collector *collector, const SampleSink *sink, int64_t start_ns)
{
    collector->sink = *sink;
    collector->start_ns = start_ns;
    for (guint cpu = 0; cpu < collector->cpus->len; cpu++)
        g_array_index(collector->cpus, CpuHistory, cpu).latest_ns = 0;
}

GateMap *collector_gates(const Collector *collector)
{
    return collector->gates;
}

TaskQuery *collector_task_query(Collector *collector)
{
    return &collector->task_query;
}

TaskAccount collector_read_task(Collector *collector, const Arch *arch, uint32_t cpu,
                                Memory *physical, CpuState *state)
{
    TaskAccount task;
    task_query_run(&collector->task_query, arch, cpu, physical, state,
                   &history_of(collector, cpu)->task_memo, &task);
    return task;
}

bool collector_saw_task(const Collector *collector)
{
    return collector->saw_task;
}

const Frame *collector_taskless_frame(const Collector *collector)
{
    return collector->taskless_count >= TASKLESS_SAMPLES ? &collector->taskless_frame : NULL;
}

ImageSet *collector_images(const Collector *collector)
{
    return collector->images;
}

const SharedMemory *collector_code_cache(const Collector *collector)
{
    return &collector->shared;
}

const CodePage *collector_page(const Collector *collector, uint32_t id)
{
    return code_cache_page(collector->code_cache, id);
}

uint32_t collector_max_depth(const Collector *collector)
{
    return collector->max_depth;
}

uint64_t collector_sample_count(const Collector *collector)
{
    uint64_t count = 0;
    for (SampleKind kind = 0; sample_kind_counts(kind); kind++)
        count += collector->weights[kind];
    return count;
}

uint64_t collector_weight(const Collector *collector, SampleKind kind)
{
    return collector->weights[kind];
}

uint64_t collector_call_count(const Collector *collector)
{
    return collector->call_count;
}

uint32_t collector_cpu_limit(const Collector *collector)
{
    return collector->cpus->len;
}

uint32_t collector_cpu_count(const Collector *collector)
{
    return collector->cpu_count;
}

void collector_note_reset(Collector *collector)
{
    for (guint cpu = 0; cpu < collector->cpus->len; cpu++)
        g_array_index(collector->cpus, CpuHistory, cpu).past = (CpuPast){0};
    collector->paging_seen = false;
}

static void refresh(Collector *collector)
{
    rule_builder_refresh(collector->rules);
    call_check_refresh(collector->calls);
}

// The page, once the images have had their chance to place it.
static const CodePage *offered_page(Collector *collector, uint32_t id)
{
    const CodePage *page = code_cache_page(collector->code_cache, id);
    if (page && !(collector->page_marks[id] & PAGE_OFFERED)) {
        collector->page_marks[id] |= PAGE_OFFERED;
        image_set_add_page(collector->images, page);
        refresh(collector);
    }
    return page;
}

static void view_code(Collector *collector, const Stack *stack, const Frame *frame, CodeView *view)
{
    code_view_init(view, collector->images, offered_page(collector, frame->page), frame,
                   stack->code);
}

static Memory *code_of(const Lookup *lookup)
{
    return lookup->crossed ? lookup->stack->trap_code : lookup->stack->code;
}

static uint32_t find_page(WalkSource *source, const Frame *frame)
{
    const Lookup *lookup = (const Lookup *)source;
    Collector *collector = lookup->collector;
    const Stack *stack = lookup->stack;
    const CpuState *state = lookup->crossed ? &stack->trap->interrupted : &stack->state;
    if (stack->tentative &&
        !page_cache_find(&collector->pages, state, NULL, frame, lookup->now_ns) &&
        (frame->flags & FRAME_RETURN
             ? !isa_preceded_by(frame->isa, code_of(lookup), frame->address, FLOW_CALL)
             : lookup->depth && *lookup->depth == 1))
        return 0;
    // Processes that followed each other in one address space must not seem to be one, however
    // quickly their samples are worked off.
    int64_t now_ns =
        stack->captured_ns && (frame->flags & FRAME_USER) ? stack->captured_ns : lookup->now_ns;
    return page_cache_find(&collector->pages, state, code_of(lookup), frame, now_ns);
}

static const Rule *find_rule(WalkSource *source, const Frame *frame, RuleRank rank)
{
    const Lookup *lookup = (const Lookup *)source;
    offered_page(lookup->collector, frame->page);
    return rule_builder_find(lookup->collector->rules, frame, rank, code_of(lookup),
                             lookup->stack->state.vector);
}

static uint32_t find_freed_page(WalkSource *source, const Frame *caller, const Frame *callee)
{
    Collector *collector = ((const Lookup *)source)->collector;
    return freed_page_find(collector->code_cache, collector->images, caller, callee);
}

static CallVerdict check_call(WalkSource *source, const Frame *caller, const Frame *callee)
{
    Lookup *lookup = (Lookup *)source;
    Collector *collector = lookup->collector;
    offered_page(collector, callee->page);
    offered_page(collector, caller->page);
    return call_check(collector->calls, code_of(lookup), caller, callee);
}

static const TrapRecord *find_trap(WalkSource *source, uint64_t stack)
{
    const TrapRecord *trap = ((const Lookup *)source)->stack->trap;
    return trap && trap->stack == stack ? trap : NULL;
}

static void enter_trap(WalkSource *source, const TrapRecord *trap)
{
    Lookup *lookup = (Lookup *)source;
    lookup->crossed = true;
    if (lookup->stack->trap_stack)
        source->stack = lookup->stack->trap_stack;
}

static Lookup walk_lookup(Collector *collector, const Stack *stack, Memory *stack_memory)
{
    return (Lookup){{.walk = {stack_memory, find_page, find_rule, find_freed_page, check_call,
                              find_trap, enter_trap}},
                    collector,
                    stack,
                    clock_now_ns()};
}

const CodePage *collector_begin_stack(Collector *collector, Stack *stack)
{
    const CpuState *state = &stack->state;
    stack->trail = walk_trail_of(state);
    Frame *top = &stack->frames[0];
    *top = (Frame){state->pc, 0, state->user ? FRAME_USER : 0, state->isa};
    top->page = page_cache_find(&collector->pages, state, stack->code, top, clock_now_ns());
    return code_cache_page(collector->code_cache, top->page);
}

void collector_finish_walk(Collector *collector, Stack *stack, Walk *walk, Memory *stack_memory)
{
    Lookup lookup = walk_lookup(collector, stack, stack_memory);
    lookup.depth = &walk->depth;
    lookup.crossed = walk->crossed_record && stack->trap;
    walk_run(walk, &lookup.walk, stack->frames);
    stack->depth = walk->depth;
    stack->end = walk->end;
    stack->trail = walk->trail;
}

bool collector_check_calls(Collector *collector, Stack *stack)
{
    Lookup lookup = walk_lookup(collector, stack, NULL);
    return walk_check_calls(&lookup.walk, stack->frames, &stack->depth, &stack->end);
}

// The stack's own frames are the better witness: the guest has moved on since.
static const CodePage *find_page_again(RewindSource *source, Frame *frame)
{
    Lookup *lookup = (Lookup *)source;
    const Stack *stack = lookup->stack;
    frame->page = 0;
    for (uint32_t i = 0; i < MIN(stack->depth, REWIND_FRAMES) && !frame->page; i++) {
        const Frame *known = &stack->frames[i];
        if (PAGE_START(frame_code_address(known)) == PAGE_START(frame_code_address(frame)) &&
            !((known->flags ^ frame->flags) & FRAME_USER))
            frame->page = known->page;
    }
    if (!frame->page)
        frame->page = find_page(&lookup->walk, frame);
    return code_cache_page(lookup->collector->code_cache, frame->page);
}

static bool may_call(RewindSource *source, const Frame *caller, const Frame *callee)
{
    WalkSource *lookup = &((Lookup *)source)->walk;
    return (find_rule(lookup, caller, RANK_FIRST)->flags & RULE_AFTER_CALL) &&
           check_call(lookup, caller, callee) <= CALL_UNDECIDED;
}

static uint32_t count_traps(const Stack *stack)
{
    uint32_t count = 0;
    for (uint32_t i = 1; i < stack->depth; i++)
        count += !(stack->frames[i].flags & FRAME_RETURN);
    return count;
}

void collector_rewind(Collector *collector, Stack *stack, const Block *block, uint64_t shift)
{
    WalkPoint point = walk_point_of(&stack->state);
    const TrapHooks *hooks = step_trap_hooks(&point);
    bool plain_trap_returns = hooks->calls_handlers && hooks->calls_handlers(&point);
    Lookup lookup = {{.rewind = {find_page_again, may_call, plain_trap_returns}},
                     collector,
                     stack,
                     clock_now_ns()};
    // A cause with no pc to check it by tells of the later block, which may be in another trap.
    bool unchecked = stack->state.cause && !stack->state.cause_pc;
    uint32_t traps = unchecked ? count_traps(stack) : 0;
    stack->depth = rewind_stack(&lookup.rewind, block, shift, stack->frames, stack->depth);
    if (unchecked && count_traps(stack) != traps)
        stack->state.cause = CAUSE_UNKNOWN;
    if (stack->depth > collector->max_depth) {
        stack->depth = MAX(collector->max_depth, 1);
        stack->end = collector->max_depth ? STACK_CUT_DEPTH : STACK_NOT_WALKED;
    }
}

SampleKind collector_classify(Collector *collector, uint32_t cpu, const Stack *stack)
{
    const CpuState *state = &stack->state;
    const Frame *top = &stack->frames[0];
    CpuPast *past = &history_of(collector, cpu)->past;
    collector->paging_seen |= state->mmu.enabled;
    if (top->flags & FRAME_USER) {
        *past = (CpuPast){.left_firmware = true};
        return SAMPLE_USER;
    }
    if (accounting_surely_runs(state, past))
        return SAMPLE_KERNEL;

    CodeView code;
    view_code(collector, stack, top, &code);
    return accounting_classify(
        &(CpuObservation){cpu, state, stack->frames, stack->depth, &code, &collector->halts}, past);
}

static void note_task(Collector *collector, SampleKind kind, const Stack *stack)
{
    if (stack->task.kind == ACCOUNT_READ) {
        collector->saw_task = true;
        collector->taskless_count = 0;
    } else if (kind == SAMPLE_KERNEL && stack->depth > 0) {
        collector->taskless_count++;
        collector->taskless_frame = stack->frames[0];
    }
}

static void deliver_pages(Collector *collector, const Stack *stack)
{
    // A search of --symbol-dir may have placed a file since the last sample.
    refresh(collector);
    for (uint32_t i = 0; i < stack->depth; i++) {
        uint32_t id = stack->frames[i].page;
        if (id < CODE_CACHE_MAX_PAGES && (collector->page_marks[id] & PAGE_DELIVERED))
            continue;
        const CodePage *page = offered_page(collector, id);
        if (!page) {
            stack->frames[i].page = 0;
            continue;
        }
        collector->page_marks[id] |= PAGE_DELIVERED;
        collector->sink.add_page(collector->sink.context, page);
    }
}

// `sample` lacks what the stack gives.
static void deliver(Collector *collector, Sample sample, const Stack *stack)
{
    uint32_t cpu = sample.cpu;
    SampleKind kind = sample.kind;
    deliver_pages(collector, stack);
    CpuHistory *history = history_of(collector, cpu);
    // Firmware may hold a vCPU in a busy loop, as OpenSBI does when an interrupt is pending.
    bool waits = kind == SAMPLE_IDLE || kind == SAMPLE_STUCK ||
                 (kind == SAMPLE_KERNEL && !history->past.left_firmware);
    // Decided only now, since the plugin has a wait classified once, however long it lasts.
    if (waits && collector->paging_seen && accounting_waits_unpaged(&stack->state))
        kind = SAMPLE_PARKED;
    history->parked = kind == SAMPLE_PARKED;
    history->seen = true;
    note_task(collector, kind, stack);
    sample.kind = kind;
    sample.end = stack->end;
    sample.depth = stack->depth;
    sample.frames = stack->frames;
    sample.labels = labeller_label(collector->labeller, cpu, stack);
    steal_filter_add(collector->steal_filter, &sample);
}

void collector_deliver(Collector *collector, int64_t time_ns, uint32_t cpu, SampleKind kind,
                       const Stack *stack)
{
    if (time_ns >= collector->start_ns)
        deliver(collector, (Sample){time_ns, 1, cpu, kind}, stack);
}

void collector_deliver_missed(Collector *collector, int64_t time_ns, uint32_t cpu, uint64_t count)
{
    const CpuHistory *history = history_of(collector, cpu);
    if (count && history->seen)
        steal_filter_add(collector->steal_filter,
                         &(Sample){time_ns, count, cpu,
                                   history->parked ? SAMPLE_PARKED : SAMPLE_MISSED,
                                   STACK_NOT_WALKED});
}

void collector_note_thread(Collector *collector, uint32_t cpu, const ThreadTimes *times,
                           int64_t period_ns)
{
    if (times->time_ns)
        steal_filter_note(collector->steal_filter, cpu, times, period_ns);
}

void collector_settle(Collector *collector)
{
    steal_filter_close(collector->steal_filter);
}

void collector_deliver_sum(Collector *collector, Sample sample, const Stack *stack)
{
    sample.time_ns = MAX(sample.time_ns, collector->start_ns);
    deliver(collector, sample, stack);
}

void collector_deliver_span(Collector *collector, uint32_t cpu, Span span, const Stack *stack)
{
    deliver_pages(collector, stack);
    span.start_ns -= collector->start_ns;
    Sample sample = {.cpu = cpu,
                     .end = stack->end,
                     .depth = stack->depth,
                     .frames = stack->frames,
                     .span = &span};
    if (span_is_run(span.kind))
        sample.labels = labeller_label(collector->labeller, cpu, stack);
    collector->sink.add_sample(collector->sink.context, &sample);
}

void collector_refuse_traps(Collector *collector)
{
    collector->refuses_traps = true;
}

bool collector_refuses_traps(const Collector *collector)
{
    return collector->refuses_traps;
}

bool collector_is_root(Collector *collector, const Frame *frame)
{
    return offered_page(collector, frame->page) &&
           rule_builder_find(collector->rules, frame, RANK_FIRST, NULL, 0)->kind == RULE_END;
}

bool collector_locate(Collector *collector, const Frame *frame, Placement *placement)
{
    return offered_page(collector, frame->page) &&
           image_set_locate(collector->images, frame, placement);
}

void collector_add(Collector *collector, int64_t time_ns, uint32_t cpu, const CpuState *state,
                   const TaskAccount *task, Memory *memory)
{
    Stack stack = {*state, memory, STACK_NOT_WALKED, 1, collector->frames};
    if (task)
        stack.task = *task;
    if (memory && collector->max_depth && (state->known >> REG_SP & 1)) {
        Walk walk;
        walk_begin(&walk, state, collector->max_depth);
        collector_finish_walk(collector, &stack, &walk, memory);
    } else {
        collector_begin_stack(collector, &stack);
    }
    collector_deliver(collector, time_ns, cpu, collector_classify(collector, cpu, &stack), &stack);
}
