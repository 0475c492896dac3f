// Folded stacks, as flamegraph.pl reads them: "root;caller;leaf COUNT", sorted.
#include <inttypes.h>
#include <string.h>

#include "export/export.h"
#include "profile/call_tree.h"

typedef struct {
    const char *stack;
    uint64_t weight;
} FoldedLine;

static int compare_lines(gconstpointer left, gconstpointer right)
{
    return strcmp(((const FoldedLine *)left)->stack, ((const FoldedLine *)right)->stack);
}

static GArray *fold(const Selection *selection, GStringChunk *storage)
{
    GArray *lines = g_array_new(false, false, sizeof(FoldedLine));
    g_autoptr(GArray) nodes = call_tree_new(selection, (CallTreeShape){0});
    g_autofree size_t *stack_lengths = g_new0(size_t, nodes->len);
    g_autoptr(GString) stack = g_string_new(NULL);
    for (guint i = 0; i < nodes->len; i++) {
        const CallNode *node = &g_array_index(nodes, CallNode, i);
        g_string_truncate(stack, node->depth ? stack_lengths[node->parent] : 0);
        if (node->depth)
            g_string_append_c(stack, ';');
        size_t name_start = stack->len;
        g_string_append(stack, selection_function(selection, node->function)->name);
        // The format has no escapes, and Rust spells arrays as [T; N].
        g_strdelimit(stack->str + name_start, ";", ',');
        stack_lengths[i] = stack->len;
        if (node->self > 0) {
            FoldedLine line = {g_string_chunk_insert(storage, stack->str), node->self};
            g_array_append_val(lines, line);
        }
    }
    return lines;
}

static void write_folded(const Selection *selection, FILE *out)
{
    g_autoptr(GStringChunk) storage = g_string_chunk_new(1 << 16);
    g_autoptr(GArray) lines = fold(selection, storage);
    g_array_sort(lines, compare_lines);
    uint64_t weight = 0;
    for (guint i = 0; i < lines->len; i++) {
        const FoldedLine *line = &g_array_index(lines, FoldedLine, i);
        weight += line->weight;
        // Different functions may share a name.
        if (i + 1 < lines->len && compare_lines(line, line + 1) == 0)
            continue;
        fprintf(out, "%s %" PRIu64 "\n", line->stack, weight);
        weight = 0;
    }
}

const ExportFormat export_folded = {"folded", write_folded};
