#include "sampler/labeller.h"

#include <inttypes.h>

#include "sampler/handler_trace.h"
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
    GArray *latest;    // by vCPU
    uint64_t vector;   // whose entries have been followed
    GHashTable *stubs; // an address in their code, to the TrapCause of those that lead there
};

Labeller *labeller_new(CodeCache *code_cache)
{
    Labeller *labeller = g_new(Labeller, 1);
    *labeller = (Labeller){
        code_cache, label_pool_new(), stack_owners_new(), g_array_new(false, true, sizeof(Latest)),
        .stubs = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    return labeller;
}

void labeller_free(Labeller *labeller)
{
    g_hash_table_unref(labeller->stubs);
    g_array_unref(labeller->latest);
    stack_owners_free(labeller->owners);
    label_pool_free(labeller->pool);
    g_free(labeller);
}

// What follows a stub's first call is often shared by all kinds of trap, or is the next stub.
static bool ends_after_call(void *unused, uint64_t address)
{
    return true;
}

static void follow_entries(Labeller *labeller, const Stack *stack, TrapEntries entries)
{
    g_hash_table_remove_all(labeller->stubs);
    labeller->vector = stack->state.vector;
    for (unsigned i = 0; i < entries.count; i++) {
        TrapCause cause = entries.interrupts >> i & 1 ? CAUSE_INTERRUPT : CAUSE_NO_INTERRUPT;
        g_autoptr(GHashTable) points =
            handler_trace(stack->code, stack->state.isa,
                          entries.first + (uint64_t)i * entries.stride, ends_after_call, NULL);
        GHashTableIter each;
        g_hash_table_iter_init(&each, points);
        for (void *address, *other; g_hash_table_iter_next(&each, &address, NULL);) {
            bool shared = g_hash_table_lookup_extended(labeller->stubs, address, NULL, &other) &&
                          GPOINTER_TO_UINT(other) != cause;
            g_hash_table_insert(labeller->stubs, g_memdup2(address, sizeof(uint64_t)),
                                GUINT_TO_POINTER(shared ? CAUSE_UNKNOWN : cause));
        }
    }
}

// For a CPU that has vectors of their own for interrupts.
static TrapCause cause_by_entry(Labeller *labeller, const Stack *stack, const Frame *stub)
{
    const IsaInfo *info = isa_info(stack->state.isa);
    if (!info->trap_entries || !stack->state.vector || !stack->code)
        return CAUSE_UNKNOWN;
    TrapEntries entries = info->trap_entries(stack->state.vector);
    if (entries.interrupts && labeller->vector != stack->state.vector)
        follow_entries(labeller, stack, entries);
    return GPOINTER_TO_UINT(g_hash_table_lookup(labeller->stubs, &stub->address));
}

static TrapCause find_cause(Labeller *labeller, const Stack *stack)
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
    return stack->trail.cause ? stack->trail.cause
                              : cause_by_entry(labeller, stack, &stack->frames[depth - 1]);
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
    Facts facts = {find_owner(labeller, stack, has_room), find_cause(labeller, stack)};
    if (cpu >= labeller->latest->len)
        g_array_set_size(labeller->latest, cpu + 1);
    Latest *latest = &g_array_index(labeller->latest, Latest, cpu);
    if (memcmp(&facts, &latest->facts, sizeof facts) != 0)
        *latest = (Latest){facts, intern(labeller, &facts)};
    return latest->labels;
}
