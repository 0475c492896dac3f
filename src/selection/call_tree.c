#include "selection/call_tree.h"

#include <string.h>

// Some stacks that pass through a node, known by the frame at which they do.
typedef struct {
    uint32_t frame;
    uint64_t weight;
} Strand;

// A node that has been found. Its children are only looked for if it is kept, so a pruned tree
// costs little however many stacks there are.
typedef struct {
    CallNode node;
    const char *name;
    GArray *strands;
} Branch;

typedef struct {
    const Selection *selection;
    CallTreeShape shape;
    Branch **child_for; // by child_slot(), among the children of the branch being expanded
    GPtrArray *children;
} Builder;

static void branch_free(gpointer data)
{
    Branch *branch = data;
    g_array_unref(branch->strands);
    g_free(branch);
}

static size_t child_slot(uint32_t function, bool inlined)
{
    return (size_t)function * 2 + inlined;
}

static void add_strand(Builder *builder, uint32_t frame_index, uint64_t weight, uint64_t self)
{
    const SelectionFrame *frame = &builder->selection->frames[frame_index];
    // Calls have no time if all of it was stolen.
    if (frame_index == SELECTION_ROOT ||
        (weight == 0 && (!frame->calls || builder->shape.inverted)))
        return;
    Branch **child = &builder->child_for[child_slot(frame->function, frame->inlined)];
    if (!*child) {
        *child = g_new(Branch, 1);
        **child = (Branch){
            .node = {.function = frame->function, .inlined = frame->inlined},
            .name = selection_function(builder->selection, frame->function)->name,
            .strands = g_array_new(false, false, sizeof(Strand)),
        };
        g_ptr_array_add(builder->children, *child);
    }
    Strand strand = {frame_index, weight};
    g_array_append_val((*child)->strands, strand);
    (*child)->node.total += weight;
    (*child)->node.self += self;
    // Inverted, the callers' own calls are not those of these stacks.
    if (self > 0 || !builder->shape.inverted)
        (*child)->node.calls += frame->calls;
    if (self > 0)
        (*child)->node.suspect += builder->selection->frames[frame_index].suspect;
}

static void follow_strand(Builder *builder, Strand strand)
{
    const SelectionFrame *frames = builder->selection->frames;
    if (builder->shape.inverted) {
        add_strand(builder, frames[strand.frame].caller, strand.weight, 0);
        return;
    }
    for (uint32_t i = frames[strand.frame].first_callee; i; i = frames[i].next_sibling)
        add_strand(builder, i, frames[i].total, frames[i].self);
}

static int compare_lightest_first(gconstpointer left, gconstpointer right)
{
    const Branch *a = *(Branch *const *)left;
    const Branch *b = *(Branch *const *)right;
    if (a->node.total != b->node.total)
        return a->node.total < b->node.total ? -1 : 1;
    return strcmp(b->name, a->name);
}

// Moves the children that were just found onto `pending`, the heaviest on top.
static void push_children(Builder *builder, uint32_t parent, uint32_t depth, GPtrArray *pending)
{
    g_ptr_array_sort(builder->children, compare_lightest_first);
    for (guint i = 0; i < builder->children->len; i++) {
        Branch *child = builder->children->pdata[i];
        builder->child_for[child_slot(child->node.function, child->node.inlined)] = NULL;
        child->node.parent = parent;
        child->node.depth = depth;
        if (child->node.total >= builder->shape.min_total)
            g_ptr_array_add(pending, child);
        else
            branch_free(child);
    }
    g_ptr_array_set_size(builder->children, 0);
}

static GArray *grow(Builder *builder)
{
    const Selection *selection = builder->selection;
    if (builder->shape.inverted) {
        for (uint32_t i = 0; i < selection->frame_count; i++)
            add_strand(builder, i, selection->frames[i].self, selection->frames[i].self);
    } else {
        follow_strand(builder, (Strand){.frame = SELECTION_ROOT});
    }
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    push_children(builder, CALL_TREE_NO_PARENT, 0, pending);

    GArray *nodes = g_array_new(false, false, sizeof(CallNode));
    while (pending->len > 0) {
        Branch *branch = g_ptr_array_steal_index(pending, pending->len - 1);
        g_array_append_val(nodes, branch->node);
        for (guint i = 0; i < branch->strands->len; i++)
            follow_strand(builder, g_array_index(branch->strands, Strand, i));
        push_children(builder, nodes->len - 1, branch->node.depth + 1, pending);
        branch_free(branch);
    }
    return nodes;
}

static int compare_heaviest_first(gconstpointer left, gconstpointer right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

// No node outweighs its parent, and ties go to the earlier one, so what is kept is still a tree.
static void keep_heaviest(GArray *nodes, uint32_t limit)
{
    g_autoptr(GArray) totals = g_array_sized_new(false, false, sizeof(uint64_t), nodes->len);
    for (guint i = 0; i < nodes->len; i++)
        g_array_append_val(totals, g_array_index(nodes, CallNode, i).total);
    g_array_sort(totals, compare_heaviest_first);
    uint64_t lightest = g_array_index(totals, uint64_t, limit - 1);
    uint32_t ties_allowed = 0;
    for (uint32_t i = 0; i < limit; i++)
        ties_allowed += g_array_index(totals, uint64_t, i) == lightest;

    g_autofree uint32_t *new_index = g_new0(uint32_t, nodes->len);
    uint32_t kept = 0;
    for (guint i = 0; i < nodes->len; i++) {
        CallNode node = g_array_index(nodes, CallNode, i);
        if (node.total < lightest || (node.total == lightest && ties_allowed == 0))
            continue;
        ties_allowed -= node.total == lightest;
        if (node.parent != CALL_TREE_NO_PARENT)
            node.parent = new_index[node.parent];
        new_index[i] = kept;
        g_array_index(nodes, CallNode, kept++) = node;
    }
    g_array_set_size(nodes, kept);
}

static void mark_last_siblings(GArray *nodes)
{
    g_autofree bool *has_later_child = g_new0(bool, nodes->len + 1);
    for (guint i = nodes->len; i-- > 0;) {
        CallNode *node = &g_array_index(nodes, CallNode, i);
        guint parent = node->parent == CALL_TREE_NO_PARENT ? nodes->len : node->parent;
        node->last = !has_later_child[parent];
        has_later_child[parent] = true;
    }
}

GArray *call_tree_new(const Selection *selection, CallTreeShape shape)
{
    g_autofree Branch **child_for = g_new0(Branch *, child_slot(selection->function_count, false));
    g_autoptr(GPtrArray) children = g_ptr_array_new();
    Builder builder = {selection, shape, child_for, children};

    GArray *nodes = grow(&builder);
    if (shape.limit > 0 && nodes->len > shape.limit)
        keep_heaviest(nodes, shape.limit);
    mark_last_siblings(nodes);
    return nodes;
}
