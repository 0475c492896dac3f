#include "qemu/qmp/mtree.h"

// "  0000000000100000-0000000007ffffff (prio 0, ram): pc.ram @0000000000100000 owner:{obj path=/a}"
// Not "ramd", which is a real device's memory. Of I/O regions, only a controller's upstream side.
#define RANGE_PATTERN                                                             \
    "^ +([0-9a-f]{1,16})-([0-9a-f]{1,16}) \\(prio -?\\d+, (?:nv-)?"               \
    "(?:ram|rom|romd|(i/o)(?=\\): \\S*-upstream))\\): (.*?)(?: @([0-9a-f]{16}))?" \
    "(?: owner:\\{\\w+ (?:path=([\\w/.\\[\\]-]+)\\})?.*| parent:\\{.*| orphan.*| KVM)?\\r?$"
#define CPU_PATTERN "^ AS \"cpu-(?:secure-)?memory-(\\d+)\","
#define ROOT_LABEL "\n Root memory region: "

enum {
    MATCH_FIRST = 1,
    MATCH_LAST,
    MATCH_CONTROLLER,
    MATCH_NAME,
    MATCH_OFFSET,
    MATCH_OWNER
};

// One flat view, which several address spaces may share.
typedef struct {
    uint64_t cpus; // see ram_map_cpu_bit()
    bool is_bus;
    char *root;
    GArray *ranges;
} View;

struct Mtree {
    GArray *views;
};

static void clear_view(void *view)
{
    g_free(((View *)view)->root);
    g_array_unref(((View *)view)->ranges);
}

// Empty if that group did not take part.
static void fetch_text(const GMatchInfo *match, int group, char text[MTREE_NAME_BYTES])
{
    g_autofree char *found = g_match_info_fetch(match, group);
    g_strlcpy(text, found ? found : "", MTREE_NAME_BYTES);
}

static uint64_t fetch_number(const GMatchInfo *match, int group, unsigned base)
{
    char text[MTREE_NAME_BYTES];
    fetch_text(match, group, text);
    return g_ascii_strtoull(text, NULL, base);
}

static void add_range(View *view, const GMatchInfo *match)
{
    char kind[MTREE_NAME_BYTES];
    fetch_text(match, MATCH_CONTROLLER, kind);
    uint64_t start = fetch_number(match, MATCH_FIRST, 16);
    uint64_t last = fetch_number(match, MATCH_LAST, 16);
    MtreeRange range = {start, last - start + 1, fetch_number(match, MATCH_OFFSET, 16),
                        .controller = kind[0] != '\0'};
    fetch_text(match, MATCH_NAME, range.name);
    fetch_text(match, MATCH_OWNER, range.owner);
    if (last >= start && range.size > 0 && range.size - 1 <= UINT64_MAX - range.offset)
        g_array_append_val(view->ranges, range);
}

static View parse_view(const char *text, const GRegex *cpu_pattern, const GRegex *range_pattern)
{
    const char *root = strstr(text, ROOT_LABEL);
    root = root ? root + strlen(ROOT_LABEL) : "";
    View view = {0, strstr(text, " AS \"memory\",") != NULL, g_strndup(root, strcspn(root, "\r\n")),
                 g_array_new(false, true, sizeof(MtreeRange))};
    g_autoptr(GMatchInfo) cpu = NULL;
    for (g_regex_match(cpu_pattern, text, 0, &cpu); g_match_info_matches(cpu);
         g_match_info_next(cpu, NULL))
        view.cpus |= ram_map_cpu_bit(fetch_number(cpu, 1, 10));
    g_autoptr(GMatchInfo) range = NULL;
    for (g_regex_match(range_pattern, text, 0, &range); g_match_info_matches(range);
         g_match_info_next(range, NULL))
        add_range(&view, range);
    return view;
}

Mtree *mtree_parse(const char *text)
{
    const GRegexCompileFlags flags = G_REGEX_MULTILINE | G_REGEX_RAW;
    g_autoptr(GRegex) cpu_pattern = g_regex_new(CPU_PATTERN, flags, 0, NULL);
    g_autoptr(GRegex) range_pattern = g_regex_new(RANGE_PATTERN, flags, 0, NULL);
    Mtree *tree = g_new(Mtree, 1);
    tree->views = g_array_new(false, false, sizeof(View));
    g_array_set_clear_func(tree->views, clear_view);
    g_auto(GStrv) parts = g_strsplit(text, "\nFlatView #", -1);
    for (char **part = parts; *part; part++) {
        View view = parse_view(*part, cpu_pattern, range_pattern);
        g_array_append_val(tree->views, view);
    }
    return tree;
}

void mtree_free(Mtree *tree)
{
    g_array_unref(tree->views);
    g_free(tree);
}

static bool same_place(const MtreeRange *a, const MtreeRange *b)
{
    return a->start - a->offset == b->start - b->offset && strcmp(a->name, b->name) == 0 &&
           strcmp(a->owner, b->owner) == 0;
}

static bool bus_holds(const Mtree *tree, const MtreeRange *range)
{
    for (guint i = 0; i < tree->views->len; i++) {
        const View *view = &g_array_index(tree->views, View, i);
        for (guint j = 0; view->is_bus && j < view->ranges->len; j++) {
            const MtreeRange *held = &g_array_index(view->ranges, MtreeRange, j);
            uint64_t offset = range->start - held->start;
            if (offset < held->size && range->size <= held->size - offset &&
                same_place(held, range))
                return true;
        }
    }
    return false;
}

// The entry for that range, which is added if it is new.
static MtreeRange *entry_of(GArray *ranges, const MtreeRange *range, uint64_t all_cpus)
{
    for (guint i = 0; i < ranges->len; i++) {
        MtreeRange *entry = &g_array_index(ranges, MtreeRange, i);
        if (entry->start == range->start && entry->size == range->size && same_place(entry, range))
            return entry;
    }
    g_array_append_vals(ranges, range, 1);
    MtreeRange *entry = &g_array_index(ranges, MtreeRange, ranges->len - 1);
    entry->hidden_from = all_cpus;
    return entry;
}

// QEMU lists its views in no fixed order, so nothing may be left to that.
static int compare_ranges(const void *first, const void *second)
{
    const MtreeRange *a = first;
    const MtreeRange *b = second;
    return a->start == b->start ? memcmp(a, b, sizeof *a) : a->start < b->start ? -1 : 1;
}

GArray *mtree_cpu_ranges(const Mtree *tree)
{
    uint64_t all_cpus = 0;
    for (guint i = 0; i < tree->views->len; i++)
        all_cpus |= g_array_index(tree->views, View, i).cpus;
    GArray *ranges = g_array_new(false, true, sizeof(MtreeRange));
    for (guint i = 0; i < tree->views->len; i++) {
        const View *view = &g_array_index(tree->views, View, i);
        bool wanted = all_cpus ? view->cpus != 0 : view->is_bus;
        for (guint j = 0; wanted && j < view->ranges->len; j++) {
            const MtreeRange *range = &g_array_index(view->ranges, MtreeRange, j);
            MtreeRange *entry = entry_of(ranges, range, all_cpus);
            entry->hidden_from &= ~view->cpus;
            entry->on_bus = bus_holds(tree, range);
        }
    }
    g_array_sort(ranges, compare_ranges);
    return ranges;
}

// The name of a memory region, from its path: "/machine/unattached/ssram-0[0]", in quotes.
static char *region_name(const char *reply)
{
    g_autofree char *path = g_strndup(reply, strcspn(reply, "\r\n"));
    char *name = strrchr(path, '/');
    if (path[0] != '"' || !name)
        return NULL;
    return g_strndup(name + 1, strcspn(name + 1, "[\""));
}

// NULL if there is none, or if the name does not tell which of several it is.
static const View *view_of_root(const Mtree *tree, const char *root)
{
    const View *found = NULL;
    for (guint i = 0; i < tree->views->len; i++) {
        const View *view = &g_array_index(tree->views, View, i);
        if (view->ranges->len == 0 || g_strcmp0(view->root, root) != 0)
            continue;
        if (found)
            return NULL;
        found = view;
    }
    return found;
}

GArray *mtree_ranges_behind(const Mtree *tree, const MtreeRange *controller, const char *reply)
{
    GArray *ranges = g_array_new(false, true, sizeof(MtreeRange));
    g_autofree char *root = region_name(reply);
    const View *view = view_of_root(tree, root);
    for (guint i = 0; view && i < view->ranges->len; i++) {
        MtreeRange range = g_array_index(view->ranges, MtreeRange, i);
        uint64_t first = MAX(range.start, controller->offset);
        uint64_t last =
            MIN(range.start + (range.size - 1), controller->offset + (controller->size - 1));
        if (range.controller || first > last)
            continue;
        range.offset += first - range.start;
        range.start = controller->start + (first - controller->offset);
        range.size = last - first + 1;
        range.hidden_from = controller->hidden_from;
        g_array_append_val(ranges, range);
    }
    return ranges;
}
