#include "sampler/labeller.h"

#include <inttypes.h>

#include "sampler/stack_owners.h"

// Beyond this, samples get only the labels that repeat. A thread makes about five sets.
#define MAX_LABEL_SETS (1U << 18)
// The longest system call instruction, which a kernel may have stepped the saved pc past.
#define MAX_CALL_BYTES 4

// What a set of labels is made from.
typedef struct {
    StackOwner owner;
    uint64_t cause; // a TrapCause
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

static TrapCause find_cause(Labeller *labeller, uint32_t cpu, const Stack *stack)
{
    const CpuState *state = &stack->state;
    uint32_t depth = 1; // of the innermost trap's frames
    while (depth < stack->depth && (stack->frames[depth].flags & FRAME_RETURN))
        depth++;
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

typedef struct {
    LabelSet set;
    char texts[LABEL_SET_MAX][24];
} Draft;

static void add_text(Draft *draft, const char *key, const char *text)
{
    draft->set.labels[draft->set.count++] = (Label){key, text};
}

static void add_address(Draft *draft, const char *key, uint64_t address)
{
    char *text = draft->texts[draft->set.count];
    g_snprintf(text, sizeof draft->texts[0], "0x%" PRIx64, address);
    if (address)
        add_text(draft, key, text);
}

static const LabelSet *intern(Labeller *labeller, const Facts *facts)
{
    Draft draft = {0};
    add_address(&draft, LABEL_SPACE, facts->owner.space);
    add_address(&draft, LABEL_STACK, facts->owner.stack);
    if (facts->cause)
        add_text(&draft, LABEL_TRAP, trap_cause_name(facts->cause));
    return label_pool_intern(labeller->pool, &draft.set);
}

const LabelSet *labeller_label(Labeller *labeller, uint32_t cpu, const Stack *stack)
{
    if (stack->depth == 0)
        return NULL;
    bool has_room = label_pool_count(labeller->pool) < MAX_LABEL_SETS;
    if (!has_room)
        code_cache_note_limit(labeller->code_cache, LIMIT_TASKS);
    Facts facts = {find_owner(labeller, stack, has_room), find_cause(labeller, cpu, stack)};
    if (cpu >= labeller->latest->len)
        g_array_set_size(labeller->latest, cpu + 1);
    Latest *latest = &g_array_index(labeller->latest, Latest, cpu);
    if (memcmp(&facts, &latest->facts, sizeof facts) != 0)
        *latest = (Latest){facts, intern(labeller, &facts)};
    return latest->labels;
}
