#include "sampler/stack_owners.h"

// The outermost frame may be sampled in its prologue, or push arguments. The smallest stacks that
// an RTOS gives its tasks are twice as far apart.
#define TOP_SLACK 128

typedef struct {
    uint64_t space; // KERNEL_STACKS for those
    uint64_t address;
} Position;

#define KERNEL_STACKS UINT64_MAX

typedef struct {
    Position top; // the highest that was seen, until a whole walk has proved it
    uint64_t low;
    bool proved;
    StackOwner owner; // of a kernel stack, the latest
} KnownStack;

struct StackOwners {
    GTree *by_top;
    GTree *by_thread_pointer;
};

static int compare_positions(const void *left, const void *right, void *unused)
{
    const Position *a = left;
    const Position *b = right;
    if (a->space != b->space)
        return a->space > b->space ? 1 : -1;
    return (a->address > b->address) - (a->address < b->address);
}

StackOwners *stack_owners_new(void)
{
    StackOwners *owners = g_new(StackOwners, 1);
    *owners = (StackOwners){g_tree_new_full(compare_positions, NULL, NULL, g_free),
                            g_tree_new_full(compare_positions, NULL, g_free, NULL)};
    return owners;
}

void stack_owners_free(StackOwners *owners)
{
    g_tree_unref(owners->by_thread_pointer);
    g_tree_unref(owners->by_top);
    g_free(owners);
}

// The first stack of that space whose top is not below the address.
static KnownStack *next_above(StackOwners *owners, uint64_t space, uint64_t address)
{
    GTreeNode *node = g_tree_lower_bound(owners->by_top, &(Position){space, address});
    KnownStack *known = node ? g_tree_node_value(node) : NULL;
    return known && known->top.space == space ? known : NULL;
}

static KnownStack *find_overlapped(StackOwners *owners, uint64_t space, StackSpan span, bool whole)
{
    if (!span.low)
        return NULL;
    KnownStack *known =
        next_above(owners, space, whole ? span.high - MIN(span.high, TOP_SLACK) : span.high);
    if (known &&
        (known->low <= span.high || (whole && known->top.address - span.high <= TOP_SLACK)))
        return known;
    known = next_above(owners, space, span.low);
    return known && known->low <= span.high && (!whole || !known->proved) ? known : NULL;
}

static void grow(StackOwners *owners, KnownStack *known, StackSpan span, bool whole)
{
    known->low = MIN(known->low, span.low);
    Position top = {known->top.space, span.high};
    if (!known->proved && span.high > known->top.address && !g_tree_lookup(owners->by_top, &top)) {
        g_tree_steal(owners->by_top, &known->top);
        known->top = top;
        g_tree_insert(owners->by_top, &known->top, known);
    }
    known->proved |= whole;
}

static KnownStack *add(StackOwners *owners, uint64_t space, StackSpan span, bool whole)
{
    Position top = {space, span.high};
    KnownStack *known = g_tree_lookup(owners->by_top, &top);
    if (known)
        return known;
    known = g_new(KnownStack, 1);
    *known = (KnownStack){top, span.low, whole, {space, span.high}};
    g_tree_insert(owners->by_top, &known->top, known);
    return known;
}

static StackOwner find_program_thread(StackOwners *owners, const StackEvidence *seen)
{
    StackSpan span = seen->trail->user;
    bool whole = seen->whole && seen->has_user_frames;
    // With an MMU, no two stacks share a page.
    if (seen->space && span.low && !whole)
        span = (StackSpan){PAGE_START(span.low), span.high};
    Position pointer = {seen->space, seen->thread_pointer};
    KnownStack *known = find_overlapped(owners, seen->space, span, whole);
    KnownStack *pointed =
        pointer.address ? g_tree_lookup(owners->by_thread_pointer, &pointer) : NULL;
    if (known)
        grow(owners, known, span, whole);
    // A whole walk that ends elsewhere is on another stack, whatever the register says.
    else if (pointed && !(whole && pointed->proved))
        return pointed->owner;
    else if (span.low && seen->may_add)
        known = add(owners, seen->space, span, whole);
    if (known && pointer.address && known != pointed && seen->may_add)
        g_tree_insert(owners->by_thread_pointer, g_memdup2(&pointer, sizeof pointer), known);
    return known ? known->owner : (StackOwner){seen->space};
}

// In `exec` the address space is the next program's, while the thread is still the last one's.
static bool is_changing_space(StackOwners *owners, const StackEvidence *seen,
                              const KnownStack *kernel)
{
    if (!kernel || seen->has_user_frames || !kernel->owner.space)
        return false;
    const KnownStack *old = find_overlapped(owners, kernel->owner.space, seen->trail->user, false);
    return old && old->owner.stack == kernel->owner.stack &&
           !find_overlapped(owners, seen->space, seen->trail->user, false);
}

StackOwner stack_owners_find(StackOwners *owners, const StackEvidence *seen)
{
    const WalkTrail *trail = seen->trail;
    bool whole = seen->whole || trail->from_user;
    KnownStack *kernel = find_overlapped(owners, KERNEL_STACKS, trail->kernel, whole);
    if (kernel)
        grow(owners, kernel, trail->kernel, whole);
    else if (whole && trail->kernel.low && seen->may_add)
        kernel = add(owners, KERNEL_STACKS, trail->kernel, true);
    if (!whole || is_changing_space(owners, seen, kernel))
        return kernel ? kernel->owner : (StackOwner){0};
    StackOwner owner = trail->from_user ? find_program_thread(owners, seen)
                                        : (StackOwner){0, kernel ? kernel->top.address : 0};
    if (kernel)
        kernel->owner = owner;
    return owner;
}
