#include "sampler/labeller.h"

#include <inttypes.h>

#include "sampler/stack_owners.h"

// Beyond this, new sets get only the labels that repeat. A thread makes about five sets.
#define MAX_LABEL_SETS (1U << 18)
// And beyond this, a guest that keeps making up names gets no more of them recorded.
#define MAX_NAMED_SETS (2 * MAX_LABEL_SETS)
// The longest system call instruction, which a kernel may have stepped the saved pc past.
#define MAX_CALL_BYTES 4

// What a set of labels is made from.
typedef struct {
    StackOwner owner;
    uint64_t cause; // a TrapCause
    TaskAccount task;
    const char *verdict;
} Facts;

typedef struct {
    Facts facts;
    const LabelSet *labels;
} Latest;

struct Labeller {
    CodeCache *code_cache;
    LabelPool *pool;
    StackOwners *owners;
    GArray *latest; // by vCPU
    GateMap *gates;
};

Labeller *labeller_new(CodeCache *code_cache, GateMap *gates)
{
    Labeller *labeller = g_new(Labeller, 1);
    *labeller = (Labeller){code_cache, label_pool_new(), stack_owners_new(),
                           g_array_new(false, true, sizeof(Latest)), gates};
    return labeller;
}

void labeller_free(Labeller *labeller)
{
    g_array_unref(labeller->latest);
    stack_owners_free(labeller->owners);
    label_pool_free(labeller->pool);
    g_free(labeller);
}

// How many of the frames are the innermost trap's.
static uint32_t trap_depth(const Stack *stack)
{
    uint32_t depth = 1;
    while (depth < stack->depth && (stack->frames[depth].flags & FRAME_RETURN))
        depth++;
    return depth;
}

static TrapCause find_cause(Labeller *labeller, uint32_t cpu, const Stack *stack)
{
    const CpuState *state = &stack->state;
    uint32_t depth = trap_depth(stack);
    bool crossed = depth < stack->depth;
    if (state->user || (stack->frames[0].flags & FRAME_USER))
        return CAUSE_UNKNOWN;
    // The registers may be those of a later trap, which has come and gone.
    if (state->cause &&
        (!state->cause_pc ||
         (crossed && stack->frames[depth].address - state->cause_pc <= MAX_CALL_BYTES)))
        return state->cause;
    if (!crossed && !stack->trail.from_user)
        return CAUSE_UNKNOWN;
    return gate_map_cause(labeller->gates, cpu, stack, &stack->frames[depth - 1]);
}

static StackOwner find_owner(Labeller *labeller, const Stack *stack, bool may_add)
{
    const WalkTrail *trail = &stack->trail;
    if (stack->shadowed || stack->owner.stack)
        return stack->owner;
    StackEvidence seen = {
        trail,
        trail->space ? trail->space : stack->state.space,
        trail->space ? trail->thread_pointer : stack->state.thread_pointer,
        stack->end == STACK_WHOLE,
        stack->frames[stack->depth - 1].flags & FRAME_USER,
        may_add,
    };
    return stack_owners_find(labeller->owners, &seen);
}

// In the stub that enters or leaves the kernel, a general register may hold the program's value.
static TaskAccount find_task(const Stack *stack)
{
    bool in_stub = !stack->shadowed && stack->end != STACK_NOT_WALKED && trap_depth(stack) == 1 &&
                   (stack->depth > 1 || stack->end != STACK_WHOLE || stack->trail.from_user);
    TaskAccount task = stack->task;
    if (task.used_shared_register && in_stub)
        return (TaskAccount){0};
    // These came through shared memory.
    task.thread_name[TASK_NAME_BYTES - 1] = task.process_name[TASK_NAME_BYTES - 1] = '\0';
    return task;
}

typedef struct {
    LabelSet set;
    char texts[LABEL_SET_MAX][24];
} Draft;

static void add_text(Draft *draft, const char *key, const char *text)
{
    if (*text)
        draft->set.labels[draft->set.count++] = (Label){key, text};
}

static void add_address(Draft *draft, const char *key, uint64_t address)
{
    char *text = draft->texts[draft->set.count];
    g_snprintf(text, sizeof draft->texts[0], "0x%" PRIx64, address);
    if (address)
        add_text(draft, key, text);
}

static void add_id(Draft *draft, const char *key, uint32_t id)
{
    char *text = draft->texts[draft->set.count];
    g_snprintf(text, sizeof draft->texts[0], "%" PRIu32, id);
    add_text(draft, key, text);
}

static void add_identity(Draft *draft, const Facts *facts)
{
    const TaskAccount *task = &facts->task;
    add_address(draft, LABEL_SPACE, facts->owner.space);
    add_address(draft, LABEL_STACK, facts->owner.stack);
    if (task->kind == ACCOUNT_NO_TASK)
        add_text(draft, LABEL_TASK, LABEL_NO_TASK);
    else if (task->parts & 1U << TASK_THREAD_ID)
        add_id(draft, LABEL_THREAD_ID, task->thread_id);
    else
        add_address(draft, LABEL_TASK, task->name_address);
    if (task->parts & 1U << TASK_PROCESS_ID)
        add_id(draft, LABEL_PROCESS_ID, task->process_id);
}

static void add_names(Draft *draft, const TaskAccount *task)
{
    add_text(draft, LABEL_THREAD_NAME, task->thread_name);
    add_text(draft, LABEL_PROCESS_NAME, task->process_name);
}

static void add_cause(Draft *draft, TrapCause cause)
{
    if (cause)
        add_text(draft, LABEL_TRAP, trap_cause_name(cause));
}

static const LabelSet *intern(Labeller *labeller, const Facts *facts)
{
    Draft draft = {0};
    add_identity(&draft, facts);
    add_names(&draft, &facts->task);
    add_cause(&draft, facts->cause);
    add_text(&draft, LABEL_WITNESS, facts->verdict ? facts->verdict : "");
    uint32_t count = label_pool_count(labeller->pool);
    if (count < MAX_LABEL_SETS)
        return label_pool_intern(labeller->pool, &draft.set);
    code_cache_note_limit(labeller->code_cache, LIMIT_TASKS);
    const LabelSet *known = label_pool_find(labeller->pool, &draft.set);
    if (known)
        return known;
    draft.set.count = 0;
    if (count < MAX_NAMED_SETS && *facts->task.thread_name)
        add_names(&draft, &facts->task);
    else if (count < MAX_NAMED_SETS)
        add_address(&draft, LABEL_SPACE, facts->owner.space);
    add_cause(&draft, facts->cause);
    return label_pool_intern(labeller->pool, &draft.set);
}

const LabelSet *labeller_label(Labeller *labeller, uint32_t cpu, const Stack *stack)
{
    if (stack->depth == 0)
        return NULL;
    bool has_room = label_pool_count(labeller->pool) < MAX_LABEL_SETS;
    Facts facts = {find_owner(labeller, stack, has_room), find_cause(labeller, cpu, stack),
                   find_task(stack), stack->verdict};
    if (cpu >= labeller->latest->len)
        g_array_set_size(labeller->latest, cpu + 1);
    Latest *latest = &g_array_index(labeller->latest, Latest, cpu);
    if (memcmp(&facts, &latest->facts, sizeof facts) != 0)
        *latest = (Latest){facts, intern(labeller, &facts)};
    return latest->labels;
}
