#include "recording/stack_tree.h"

#include <glib.h>

#include "recording/format.h"

struct StackTree {
    GPtrArray *nodes;         // owns them; by id, less one
    GHashTable *node_set;     // by caller, frame and end
    GPtrArray *locations;     // for each location, the first node that had it
    GHashTable *location_set; // the same nodes, by frame
    GPtrArray *latest;        // for each vCPU, the nodes of its last stack, outermost first
};

static guint hash_with_frame(uint64_t seed, const Frame *frame)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (seed << 32 | frame->page) * golden_ratio;
    return (guint)(((hash ^ frame->address) * golden_ratio) >> 32);
}

static guint hash_location(const void *key)
{
    return hash_with_frame(0, &((const StackNode *)key)->frame);
}

static gboolean locations_equal(const void *a, const void *b)
{
    return frames_equal(&((const StackNode *)a)->frame, &((const StackNode *)b)->frame);
}

static guint hash_node(const void *key)
{
    const StackNode *node = key;
    return hash_with_frame(node->caller, &node->frame);
}

static gboolean nodes_equal(const void *first, const void *second)
{
    const StackNode *a = first;
    const StackNode *b = second;
    return a->caller == b->caller && a->end == b->end && frames_equal(&a->frame, &b->frame);
}

StackTree *stack_tree_new(void)
{
    StackTree *tree = g_new(StackTree, 1);
    *tree = (StackTree){
        .nodes = g_ptr_array_new_with_free_func(g_free),
        .node_set = g_hash_table_new(hash_node, nodes_equal),
        .locations = g_ptr_array_new(),
        .location_set = g_hash_table_new(hash_location, locations_equal),
        .latest = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
    };
    return tree;
}

void stack_tree_free(StackTree *tree)
{
    g_ptr_array_unref(tree->latest);
    g_hash_table_unref(tree->location_set);
    g_ptr_array_unref(tree->locations);
    g_hash_table_unref(tree->node_set);
    g_ptr_array_unref(tree->nodes);
    g_free(tree);
}

static StackNode *add_node(StackTree *tree, const StackNode *key)
{
    StackNode *node = g_memdup2(key, sizeof *key);
    g_ptr_array_add(tree->nodes, node);
    node->id = tree->nodes->len;
    g_hash_table_add(tree->node_set, node);

    const StackNode *same_place = g_hash_table_lookup(tree->location_set, node);
    node->location = same_place ? same_place->location : tree->locations->len;
    if (!same_place) {
        g_ptr_array_add(tree->locations, node);
        g_hash_table_add(tree->location_set, node);
    }
    return node;
}

uint32_t stack_tree_intern(StackTree *tree, const Sample *sample)
{
    while (tree->latest->len <= sample->cpu)
        g_ptr_array_add(tree->latest, g_ptr_array_new());
    GPtrArray *latest = tree->latest->pdata[sample->cpu];

    uint32_t depth = MIN(sample->depth, FORMAT_MAX_DEPTH);
    if (latest->len < depth)
        g_ptr_array_set_size(latest, (gint)depth);

    StackNode key = {.end = depth < sample->depth ? STACK_CUT_DEPTH : sample->end};
    for (uint32_t level = 0; level < depth; level++) {
        key.frame = sample->frames[depth - 1 - level];
        // A vCPU's outer frames seldom change between samples, which saves most of the lookups.
        StackNode *node = latest->pdata[level];
        if (!node || !nodes_equal(node, &key)) {
            node = g_hash_table_lookup(tree->node_set, &key);
            if (!node)
                node = add_node(tree, &key);
            latest->pdata[level] = node;
        }
        key.caller = node->id;
    }
    return key.caller;
}

uint32_t stack_tree_last_id(const StackTree *tree)
{
    return tree->nodes->len;
}

const StackNode *stack_tree_node(const StackTree *tree, uint32_t id)
{
    return tree->nodes->pdata[id - 1];
}

uint32_t stack_tree_location_count(const StackTree *tree)
{
    return tree->locations->len;
}

Frame stack_tree_location(const StackTree *tree, uint32_t location)
{
    return ((const StackNode *)tree->locations->pdata[location])->frame;
}
