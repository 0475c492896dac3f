// Folded stacks, as flamegraph.pl reads them: "root;caller;leaf COUNT", sorted. The text can be far
// larger than the tree of its stacks, so it is sorted there and never held whole.
#include <inttypes.h>
#include <string.h>

#include "export/export.h"
#include "profile/numbering.h"

// A path of the tree gives two entries: "name" for its own line, and "name;" for those below it.
// No name holds a ';', so sorting the entries among their siblings sorts the lines.
typedef struct {
    uint32_t parent; // a path's number plus one; 0 for the root
    uint32_t path;   // likewise
    const char *text;
    uint64_t weight; // 0 for "name;"
} Entry;

static const char *folded_name(GStringChunk *strings, const char *name)
{
    // The format has no escapes, and Rust spells arrays as [T; N].
    g_autofree char *copy = g_strdup(name);
    return g_string_chunk_insert_const(strings, g_strdelimit(copy, ";", ','));
}

// By parent and name, since different functions may share a name.
static Numbering *merge_paths(const Selection *selection, GStringChunk *strings)
{
    Numbering *paths = numbering_new();
    g_autofree const char **names = g_new0(const char *, selection->function_count);
    g_autofree uint32_t *frame_paths = g_new0(uint32_t, selection->frame_count);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (frame->total == 0)
            continue;
        const char **name = &names[frame->function];
        if (!*name)
            *name = folded_name(strings, selection_function(selection, frame->function)->name);
        Key key = {{frame_paths[frame->caller], (uintptr_t)*name}};
        Numbered *path = numbering_get(paths, key, NULL);
        path->weight += frame->self;
        frame_paths[i] = path->number + 1;
    }
    return paths;
}

static int compare_entries(gconstpointer left, gconstpointer right)
{
    const Entry *a = left;
    const Entry *b = right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    return strcmp(a->text, b->text);
}

static GArray *list_entries(const Numbering *paths, GStringChunk *strings)
{
    GArray *entries = g_array_new(false, false, sizeof(Entry));
    for (uint32_t i = 0; i < numbering_count(paths); i++) {
        const Numbered *path = numbering_at(paths, i);
        Entry entry = {path->key.parts[0], i + 1, (const char *)(uintptr_t)path->key.parts[1],
                       path->weight};
        if (entry.weight > 0)
            g_array_append_val(entries, entry);
        g_autofree char *opening = g_strconcat(entry.text, ";", NULL);
        entry.text = g_string_chunk_insert_const(strings, opening);
        entry.weight = 0;
        g_array_append_val(entries, entry);
    }
    g_array_sort(entries, compare_entries);
    return entries;
}

static void write_folded(const Selection *selection, FILE *out)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(1 << 16);
    g_autoptr(Numbering) paths = merge_paths(selection, strings);
    g_autoptr(GArray) entries = list_entries(paths, strings);
    const Entry *all = (const Entry *)entries->data;
    g_autofree guint *next_entries = g_new0(guint, numbering_count(paths) + 1); // by parent
    for (guint i = entries->len; i-- > 0;)
        next_entries[all[i].parent] = i;

    g_autoptr(GString) callers = g_string_new(NULL);
    for (uint32_t at = 0; !ferror(out);) {
        guint next = next_entries[at]++;
        if (next < entries->len && all[next].parent == at && all[next].weight > 0) {
            fprintf(out, "%s%s %" PRIu64 "\n", callers->str, all[next].text, all[next].weight);
        } else if (next < entries->len && all[next].parent == at) {
            g_string_append(callers, all[next].text);
            at = all[next].path;
        } else if (at != 0) {
            const Key *left = &numbering_at(paths, at - 1)->key;
            g_string_truncate(callers,
                              callers->len - strlen((const char *)(uintptr_t)left->parts[1]) - 1);
            at = left->parts[0];
        } else {
            break;
        }
    }
}

const ExportFormat export_folded = {"folded", write_folded};
