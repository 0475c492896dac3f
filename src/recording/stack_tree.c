#include "recording/stack_tree.h"

#include <glib.h>

#include "recording/format.h"

// With their slots, these take 20 MiB.
#define REMEMBERED_NODES ((1U << 20) - FORMAT_MAX_DEPTH)
#define FIRST_SLOTS 1024
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

// A hash table of the items in an array. GHashTable would take several times the memory.
typedef struct {
    GArray *items;
    uint32_t *slots; // an item's index plus one, or 0; at most half are in use
    uint32_t mask;
    GHashFunc hash;
    GEqualFunc equal;
} Numbering;

// One frame of a vCPU's last stack.
typedef struct {
    Frame frame;
    uint32_t id;
} Level;

struct StackTree {
    Numbering locations; // of Frame
    Numbering nodes;     // of StackNode
    uint32_t forgotten;  // the ids up to this one are not among `nodes`
    GHashTable *pinned;  // page id to its CodePage, without the bytes
    GPtrArray *latest;   // for each vCPU, the Levels of its last stack, outermost first
};

static Numbering numbering_new(guint item_bytes, GHashFunc hash, GEqualFunc equal)
{
    return (Numbering){g_array_new(false, false, item_bytes), g_new0(uint32_t, FIRST_SLOTS),
                       FIRST_SLOTS - 1, hash, equal};
}

static void numbering_clear(Numbering *numbering)
{
    g_array_unref(numbering->items);
    g_free(numbering->slots);
}

static const void *item_at(const Numbering *numbering, uint32_t index)
{
    return numbering->items->data + (size_t)index * g_array_get_element_size(numbering->items);
}

// The slot that holds the item, or the empty one where it belongs.
static uint32_t *find_slot(const Numbering *numbering, const void *item)
{
    for (uint32_t at = numbering->hash(item);; at++) {
        uint32_t *slot = &numbering->slots[at & numbering->mask];
        if (!*slot || numbering->equal(item_at(numbering, *slot - 1), item))
            return slot;
    }
}

static void grow(Numbering *numbering)
{
    g_free(numbering->slots);
    numbering->mask = numbering->mask * 2 + 1;
    numbering->slots = g_new0(uint32_t, (size_t)numbering->mask + 1);
    for (uint32_t i = 0; i < numbering->items->len; i++)
        *find_slot(numbering, item_at(numbering, i)) = i + 1;
}

// The item's index, which is the next one if it is new.
static uint32_t number(Numbering *numbering, const void *item)
{
    if (numbering->items->len > numbering->mask / 2)
        grow(numbering);
    uint32_t *slot = find_slot(numbering, item);
    if (!*slot)
        *slot = g_array_append_vals(numbering->items, item, 1)->len;
    return *slot - 1;
}

static guint hash_frame(const void *key)
{
    const Frame *frame = key;
    return (guint)((frame->page * MIXER ^ frame->address) * MIXER >> 32);
}

static gboolean is_same_frame(const void *a, const void *b)
{
    return frames_equal(a, b);
}

static guint hash_node(const void *key)
{
    const StackNode *node = key;
    return (guint)((node->caller * MIXER ^ node->location) * MIXER >> 32);
}

static gboolean is_same_node(const void *first, const void *second)
{
    const StackNode *a = first;
    const StackNode *b = second;
    return a->caller == b->caller && a->location == b->location && a->end == b->end;
}

StackTree *stack_tree_new(void)
{
    StackTree *tree = g_new(StackTree, 1);
    *tree = (StackTree){
        .locations = numbering_new(sizeof(Frame), hash_frame, is_same_frame),
        .nodes = numbering_new(sizeof(StackNode), hash_node, is_same_node),
        .pinned = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .latest = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
    };
    return tree;
}

void stack_tree_free(StackTree *tree)
{
    g_ptr_array_unref(tree->latest);
    g_hash_table_unref(tree->pinned);
    numbering_clear(&tree->nodes);
    numbering_clear(&tree->locations);
    g_free(tree);
}

void stack_tree_pin_page(StackTree *tree, const CodePage *page)
{
    g_hash_table_insert(tree->pinned, GUINT_TO_POINTER(page->id), g_memdup2(page, sizeof *page));
}

static uint32_t location_of(StackTree *tree, Frame frame)
{
    const CodePage *page = frame.flags & FRAME_USER
                               ? g_hash_table_lookup(tree->pinned, GUINT_TO_POINTER(frame.page))
                               : NULL;
    uint64_t address = frame_code_address(&frame);
    if (page)
        frame.address += page_own_address(page, address) - address;
    return number(&tree->locations, &frame);
}

static void forget_stacks(StackTree *tree)
{
    tree->forgotten += tree->nodes.items->len;
    g_array_set_size(tree->nodes.items, 0);
    memset(tree->nodes.slots, 0, ((size_t)tree->nodes.mask + 1) * sizeof(uint32_t));
    g_ptr_array_set_size(tree->latest, 0);
}

uint32_t stack_tree_intern(StackTree *tree, const Sample *sample)
{
    if (tree->nodes.items->len >= REMEMBERED_NODES)
        forget_stacks(tree);
    while (tree->latest->len <= sample->cpu)
        g_ptr_array_add(tree->latest, g_array_new(false, true, sizeof(Level)));
    GArray *latest = tree->latest->pdata[sample->cpu];

    uint32_t depth = MIN(sample->depth, FORMAT_MAX_DEPTH);
    if (latest->len < depth)
        g_array_set_size(latest, depth);

    StackNode key = {.end = depth < sample->depth ? STACK_CUT_DEPTH : sample->end};
    for (uint32_t i = 0; i < depth; i++) {
        const Frame *frame = &sample->frames[depth - 1 - i];
        // A vCPU's outer frames seldom change between samples, which saves most of the lookups.
        Level *level = &g_array_index(latest, Level, i);
        const StackNode *node = level->id ? stack_tree_node(tree, level->id) : NULL;
        if (!node || node->caller != key.caller || node->end != key.end ||
            !frames_equal(&level->frame, frame)) {
            key.location = location_of(tree, *frame);
            *level = (Level){*frame, tree->forgotten + number(&tree->nodes, &key) + 1};
        }
        key.caller = level->id;
    }
    return key.caller;
}

uint32_t stack_tree_last_id(const StackTree *tree)
{
    return tree->forgotten + tree->nodes.items->len;
}

const StackNode *stack_tree_node(const StackTree *tree, uint32_t id)
{
    return &g_array_index(tree->nodes.items, StackNode, id - tree->forgotten - 1);
}

uint32_t stack_tree_location_count(const StackTree *tree)
{
    return tree->locations.items->len;
}

Frame stack_tree_location(const StackTree *tree, uint32_t location)
{
    return g_array_index(tree->locations.items, Frame, location);
}
