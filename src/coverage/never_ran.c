#include "coverage/never_ran.h"

#include <string.h>

#include "view/json_writer.h"

typedef struct {
    const char *file;
    const CoveredFunction *function;
} Row;

// Functions without a source come last.
static int compare_rows(gconstpointer left, gconstpointer right)
{
    const Row *a = left;
    const Row *b = right;
    if (a->file != b->file)
        return a->file && b->file ? strcmp(a->file, b->file) : a->file ? -1 : 1;
    return (a->function->line > b->function->line) - (a->function->line < b->function->line);
}

static GArray *list_rows(const Coverage *coverage, guint *all)
{
    GArray *rows = g_array_new(false, false, sizeof(Row));
    *all = 0;
    FOR_EACH_NODE (file_node, coverage->files) {
        const CoveredFile *file = g_tree_node_value(file_node);
        *all += g_tree_nnodes(file->functions);
        FOR_EACH_NODE (node, file->functions) {
            Row row = {file->path, g_tree_node_value(node)};
            if (row.function->entries == 0)
                g_array_append_val(rows, row);
        }
    }
    g_array_sort(rows, compare_rows);
    return rows;
}

void never_ran_text(const Coverage *coverage, uint32_t limit, GString *out)
{
    guint all;
    g_autoptr(GArray) rows = list_rows(coverage, &all);
    g_string_append_printf(out, "%u of %u functions never ran\n", rows->len, all);
    guint shown = limit ? MIN(limit, rows->len) : rows->len;
    for (guint i = 0; i < shown; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        if (row->file)
            g_string_append_printf(out, "%s:%u: ", row->file, row->function->line);
        else
            g_string_append_printf(out, "%s: ", row->function->image);
        g_string_append_printf(out, "%s\n", row->function->name);
    }
    if (shown < rows->len)
        g_string_append_printf(out, "%u more; --limit 0 shows all\n", rows->len - shown);
}

void never_ran_json(const Coverage *coverage, uint32_t limit, GString *out)
{
    guint all;
    g_autoptr(GArray) rows = list_rows(coverage, &all);
    json_object *root = json_object_new_object();
    json_add_count(root, "function_count", all);
    json_add_count(root, "never_ran_count", rows->len);
    json_object *warnings = json_add_array(root, "warnings");
    for (guint i = 0; i < coverage->warnings->len; i++)
        json_add_text(warnings, NULL, coverage->warnings->pdata[i]);
    json_object *list = json_add_array(root, "never_ran");
    for (guint i = 0; i < rows->len && (!limit || i < limit); i++) {
        const Row *row = &g_array_index(rows, Row, i);
        json_object *entry = json_add_object(list, NULL);
        json_add_text(entry, "name", row->function->name);
        json_add_text(entry, "image", row->function->image);
        json_add_text(entry, "file", row->file);
        json_add_id(entry, "line", row->function->line ? (int64_t)row->function->line : -1);
    }
    json_finish(root, out);
}
