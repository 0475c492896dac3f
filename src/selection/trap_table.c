// The stacks of one entry form a tree of functions. One node of it is taken for the dispatcher, and
// a stack's handler is its first function that is not on the way there. Weight cannot find that
// node, since one handler may have nearly all the time. Two things can:
//
// - it calls through a pointer, or through a thunk or a switch that jumps on;
// - system calls from different places in the program part ways there.
//
// Of such nodes, the one that sends the most weight on is chosen. Failing that, it is the first
// fork. All of the recording's samples have a say, so that a filter renames no row.
#include "selection/trap_table.h"

#include "profile/numbering.h"
#include "tasks/origins.h"

#define NO_NODE UINT32_MAX
// The deepest dispatcher, with the entry at 0. Linux on arm64 has its own at 5.
#define MAX_DISPATCH_DEPTH 7
// One that sends less of its entry's weight on is a detail of some handler.
#define MIN_DISPATCH_SHARE 0.05
// Fewer samples from one place in the program may miss a callee by chance.
#define MIN_SITE_SAMPLES 10
// A callee that more of those places reach is common to all system calls.
#define MAX_PRIVATE_SITES 0.75

typedef struct {
    unsigned kind;
    uint32_t function;
    uint32_t parent, root;
    uint32_t callees, last_callee;
    uint64_t weight;
    uint64_t by_pointer; // of its callees' weight

    uint32_t sites;        // well-sampled places that reach it
    uint32_t parent_sites; // those of its parent that reach it
    uint32_t private_callees;
    uint64_t private_weight, callee_weight;

    uint32_t dispatcher;              // of a root's tree
    bool on_way;                      // from the entry to the dispatcher, both included
    uint64_t selected, selected_self; // the weights that pass the filter
} Node;

// The samples of one stack and kind.
typedef struct {
    uint32_t stack;
    unsigned kind;
    uint32_t samples;
    uint64_t weight, selected;
} StackSum;

typedef struct {
    const Profile *profile;
    const Tasks *tasks;
    GArray *nodes;    // a parent comes before its callees
    Numbering *known; // their numbers, by parent, function and kind
    Numbering *calls; // by call site and callee; the value says whether through a pointer
    Numbering *sites; // by node and the place that a system call came from; samples as the weight
} Forest;

static Node *node_at(const Forest *forest, uint32_t index)
{
    return &g_array_index(forest->nodes, Node, index);
}

static uint32_t add_node(Forest *forest, unsigned kind, uint32_t parent, uint32_t function)
{
    bool added;
    uint32_t index = numbering_get(forest->known, (Key){{parent, function, kind}}, &added)->number;
    if (!added)
        return index;
    Node node = {kind, function, parent, index, .dispatcher = NO_NODE};
    if (parent != NO_NODE) {
        node.root = node_at(forest, parent)->root;
        node_at(forest, parent)->callees++;
        node_at(forest, parent)->last_callee = index;
    }
    g_array_append_val(forest->nodes, node);
    return index;
}

static bool is_dispatched(Forest *forest, uint32_t stack)
{
    const Profile *profile = forest->profile;
    Key key = {{profile->stacks[profile->stacks[stack].caller].location,
                evidence_function(profile, stack)}};
    bool added;
    Numbered *call = numbering_get(forest->calls, key, &added);
    if (added)
        call->value = origins_called_indirectly(profile, stack);
    return call->value;
}

static bool reaches_entry(const Forest *forest, uint32_t stack)
{
    const Profile *profile = forest->profile;
    StackEnd end = profile->stacks[stack].end;
    return stack != PROFILE_EMPTY_STACK &&
           (end == STACK_WHOLE || end == STACK_CUT_IN_USER ||
            evidence_enters_trap(profile, forest->tasks->trap_entries[stack]));
}

static void add_stack(Forest *forest, const StackSum *sum)
{
    const Profile *profile = forest->profile;
    uint32_t stack = sum->stack;
    unsigned kind = sum->kind;
    if (!reaches_entry(forest, stack)) {
        node_at(forest, add_node(forest, kind, NO_NODE, TRAP_NO_FUNCTION))->selected_self +=
            sum->selected;
        return;
    }
    const ProfileStack *entry = &profile->stacks[forest->tasks->trap_entries[stack]];
    uint32_t path[MAX_DISPATCH_DEPTH + 2] = {0};
    uint32_t length = MIN(profile->stacks[stack].depth - entry->depth + 1, G_N_ELEMENTS(path));
    for (uint32_t at = stack; profile->stacks[at].depth >= entry->depth;
         at = profile->stacks[at].caller) {
        if (profile->stacks[at].depth - entry->depth < length)
            path[profile->stacks[at].depth - entry->depth] = at;
    }
    uint32_t node = NO_NODE;
    for (uint32_t i = 0; i < length; i++) {
        uint32_t function = evidence_function(profile, path[i]);
        // Unnamed code that calls unnamed code, or a function that calls itself, is one step.
        if (i > 0 && function == node_at(forest, node)->function)
            continue;
        if (i > 0 && is_dispatched(forest, path[i]))
            node_at(forest, node)->by_pointer += sum->weight;
        node = add_node(forest, kind, node, function);
        node_at(forest, node)->weight += sum->weight;
        node_at(forest, node)->selected += sum->selected;
        if (kind == TRAP_SYSTEM_CALL && entry->caller != PROFILE_EMPTY_STACK) {
            Key site = {{node, profile->stacks[entry->caller].location}};
            numbering_get(forest->sites, site, NULL)->weight += sum->samples;
        }
    }
    node_at(forest, node)->selected_self += sum->selected;
}

static void find_private_callees(const Forest *forest)
{
    for (uint32_t i = 0; i < numbering_count(forest->sites); i++) {
        const Numbered *site = numbering_at(forest->sites, i);
        Node *node = node_at(forest, site->key.parts[0]);
        const Numbered *above =
            numbering_find(forest->sites, (Key){{node->parent, site->key.parts[1]}});
        node->sites += site->weight >= MIN_SITE_SAMPLES;
        node->parent_sites += above && above->weight >= MIN_SITE_SAMPLES;
    }
    for (guint i = 0; i < forest->nodes->len; i++) {
        const Node *node = node_at(forest, i);
        if (node->parent == NO_NODE)
            continue;
        Node *parent = node_at(forest, node->parent);
        parent->callee_weight += node->weight;
        if (node->parent_sites > 0 && node->parent_sites <= MAX_PRIVATE_SITES * parent->sites) {
            parent->private_callees++;
            parent->private_weight += node->weight;
        }
    }
}

static uint64_t weight_sent_on(const Node *node)
{
    bool parts_sites = node->private_callees > 1 && node->private_weight > node->callee_weight / 2;
    return parts_sites ? node->callee_weight : node->by_pointer;
}

// The root itself, if its tree has no fork.
static uint32_t first_fork(const Forest *forest, uint32_t root)
{
    uint32_t at = root;
    while (node_at(forest, at)->callees == 1)
        at = node_at(forest, at)->last_callee;
    return node_at(forest, at)->callees > 1 ? at : root;
}

static bool is_better(const Forest *forest, uint32_t index, uint32_t chosen)
{
    const Node *node = node_at(forest, index);
    double rival = (double)weight_sent_on(node_at(forest, chosen));
    // A thread's start-up code may take several steps, each through a pointer.
    bool goes_on = node->kind == TRAP_KERNEL && node->parent == chosen;
    return (double)weight_sent_on(node) > (goes_on ? rival / 2 : rival);
}

static void find_dispatchers(const Forest *forest)
{
    for (guint i = 0; i < forest->nodes->len; i++) {
        Node *root = node_at(forest, node_at(forest, i)->root);
        uint64_t weight = weight_sent_on(node_at(forest, i));
        if ((double)weight > MIN_DISPATCH_SHARE * (double)root->weight &&
            (root->dispatcher == NO_NODE || is_better(forest, i, root->dispatcher)))
            root->dispatcher = i;
    }
    for (guint i = 0; i < forest->nodes->len; i++) {
        const Node *root = node_at(forest, i);
        if (root->parent != NO_NODE)
            continue;
        uint32_t at = root->dispatcher == NO_NODE ? first_fork(forest, i) : root->dispatcher;
        for (; at != NO_NODE; at = node_at(forest, at)->parent)
            node_at(forest, at)->on_way = true;
    }
}

static int compare_rows(gconstpointer left, gconstpointer right)
{
    const TrapRow *a = left;
    const TrapRow *b = right;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

static GArray *list_rows(const Forest *forest)
{
    GArray *rows = g_array_new(false, false, sizeof(TrapRow));
    g_autoptr(Numbering) known = numbering_new();
    for (guint i = 0; i < forest->nodes->len; i++) {
        const Node *node = node_at(forest, i);
        TrapRow row = {node->kind, node_at(forest, node->root)->function,
                       node->on_way ? TRAP_NO_FUNCTION : node->function};
        uint64_t weight = node->on_way ? node->selected_self : node->selected;
        if (weight == 0 || !(node->on_way || node_at(forest, node->parent)->on_way))
            continue;
        uint32_t number = numbering_get(known, (Key){{node->root, row.handler}}, NULL)->number;
        if (number == rows->len)
            g_array_append_val(rows, row);
        g_array_index(rows, TrapRow, number).weight += weight;
    }
    g_array_sort(rows, compare_rows);
    return rows;
}

unsigned trap_table_kind_of(const Profile *profile, const Tasks *tasks, size_t sample)
{
    return profile->samples[sample].kind == SAMPLE_IDLE ? TRAP_IDLE : tasks->sample_traps[sample];
}

TrapTable trap_table_make(const Selection *selection)
{
    const Profile *profile = selection->profile;
    const Tasks *tasks = selection_tasks(selection);
    TrapTable table = {0};
    g_autoptr(Numbering) stacks = numbering_new();
    g_autoptr(GArray) sums = g_array_new(false, false, sizeof(StackSum));
    for (size_t i = 0; i < profile->sample_count; i++) {
        unsigned kind = trap_table_kind_of(profile, tasks, i);
        uint64_t weight = profile_weight(profile, i);
        uint64_t selected = selection->sample_frames[i] == SELECTION_ROOT ? 0 : weight;
        table.weights[kind] += selected;
        if (kind == TRAP_USER || kind == TRAP_UNKNOWN || kind == TRAP_IDLE)
            continue;
        uint32_t stack = profile->samples[i].stack;
        uint32_t number = numbering_get(stacks, (Key){{stack, kind}}, NULL)->number;
        if (number == sums->len)
            g_array_append_val(sums, ((StackSum){stack, kind}));
        StackSum *sum = &g_array_index(sums, StackSum, number);
        sum->samples++;
        sum->weight += weight;
        sum->selected += selected;
    }

    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(Node));
    g_autoptr(Numbering) known = numbering_new();
    g_autoptr(Numbering) calls = numbering_new();
    g_autoptr(Numbering) sites = numbering_new();
    Forest forest = {profile, tasks, nodes, known, calls, sites};
    for (guint i = 0; i < sums->len; i++)
        add_stack(&forest, &g_array_index(sums, StackSum, i));
    find_private_callees(&forest);
    find_dispatchers(&forest);
    table.rows = list_rows(&forest);
    return table;
}

void trap_table_clear(TrapTable *table)
{
    g_clear_pointer(&table->rows, g_array_unref);
}

const char *trap_table_kind_name(unsigned kind)
{
    static const char *const names[TRAP_TABLE_KINDS] = {
        [TRAP_USER] = "user",
        [TRAP_SYSTEM_CALL] = "system call",
        [TRAP_FAULT] = "fault",
        [TRAP_INTERRUPT] = "interrupt",
        [TRAP_KERNEL] = "kernel thread",
        [TRAP_OTHER] = "[unknown trap]",
        [TRAP_UNKNOWN] = "[unknown]",
        [TRAP_IDLE] = "[idle]",
    };
    return names[kind];
}

unsigned trap_table_list_kinds(const TrapTable *table, unsigned kinds[TRAP_TABLE_KINDS])
{
    static const unsigned always[] = {TRAP_USER, TRAP_SYSTEM_CALL, TRAP_FAULT, TRAP_INTERRUPT,
                                      TRAP_KERNEL};
    static const unsigned others[] = {TRAP_OTHER, TRAP_UNKNOWN, TRAP_IDLE};
    unsigned count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(always); i++)
        kinds[count++] = always[i];
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (table->weights[others[i]] > 0)
            kinds[count++] = others[i];
    }
    return count;
}
