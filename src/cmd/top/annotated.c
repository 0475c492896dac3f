// The page of a function's source and instructions.
#include <inttypes.h>

#include "cmd/top/display.h"
#include "cmd/top/pages.h"

static void put_weight(const Scene *scene, GString *line, uint64_t weight)
{
    if (weight)
        scene_put_share(scene, line, weight);
    else
        g_string_append_printf(line, "%8s", "");
}

static void add_code(Page *page, const Scene *scene, const GArray *rows)
{
    static const char *const styles[] = {
        [ANNOTATION_HEADING] = BOLD,      [ANNOTATION_GAP] = DIM,
        [ANNOTATION_INLINED] = YELLOW,    [ANNOTATION_SOURCE] = CYAN,
        [ANNOTATION_INSTRUCTION] = PLAIN,
    };
    uint64_t heaviest = 0;
    for (guint i = 0; i < rows->len; i++) {
        const AnnotationRow *row = &g_array_index(rows, AnnotationRow, i);
        g_autoptr(GString) line = g_string_new(NULL);
        put_weight(scene, line, row->self);
        put_weight(scene, line, row->calls);
        if (row->kind == ANNOTATION_INSTRUCTION && row->self + row->calls > heaviest) {
            heaviest = row->self + row->calls;
            page->first_choice = (int)page->rows->len;
        }
        g_autofree char *label = annotation_row_label(row);
        char *key = g_strdup_printf("%d %" PRIx64 " %" PRIu32, row->kind, row->address, row->line);
        page_add(page, key, "%s  %s%s", line->str, styles[row->kind], label);
    }
}

void page_annotation(Page *page, const Scene *scene, const BreakdownRow *function)
{
    uint32_t id = function->frame->function;
    page->title = g_strdup_printf("    Self   Calls  %s", display_names_get(scene->labels, id));
    g_autoptr(GError) error = NULL;
    g_autoptr(Annotation) annotation =
        annotation_new(scene->annotator, scene->selection, id, &error);
    if (!annotation) {
        page_add_folded(page, scene->width, "  " YELLOW, error->message);
        return;
    }
    add_code(page, scene, annotation->rows);
    // Above the title, since the cursor opens far down a long function.
    for (guint i = 0; i < annotation->warnings->len; i++)
        page_add_folded(scene->header, scene->width, YELLOW, annotation->warnings->pdata[i]);
    if (annotation->note)
        page_add_folded(scene->header, scene->width, DIM, annotation->note);
}
