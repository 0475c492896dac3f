// Chooses the functions whose code the page shows, and writes their annotations.
#include "html/recording.h"

#define HOTTEST_BY_SELF 40
#define HOTTEST_BY_TOTAL 20

typedef struct {
    uint32_t function;
    uint64_t weight;
} Heat;

static int compare_heat(const void *left, const void *right)
{
    const Heat *a = left;
    const Heat *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->function > b->function) - (a->function < b->function);
}

static bool holds(const GArray *functions, uint32_t function)
{
    for (guint i = 0; i < functions->len; i++) {
        if (g_array_index(functions, uint32_t, i) == function)
            return true;
    }
    return false;
}

// By total, recursion counts several times, which does no harm to a choice.
static void choose(const Selection *selection, bool by_total, guint count, GArray *chosen)
{
    g_autofree Heat *heat = g_new0(Heat, selection->function_count);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        heat[frame->function].function = frame->function;
        heat[frame->function].weight += by_total ? frame->total : frame->self;
    }
    qsort(heat, selection->function_count, sizeof *heat, compare_heat);
    guint wanted = chosen->len + count;
    for (uint32_t i = 0; i < selection->function_count && chosen->len < wanted; i++) {
        // A bucket's code may be all that ran.
        if (heat[i].weight > 0 && !selection_function(selection, heat[i].function)->bucket &&
            !holds(chosen, heat[i].function))
            g_array_append_val(chosen, heat[i].function);
    }
}

static void add_row(const PageRecording *page, json_object *object, const AnnotationRow *row)
{
    json_add_text(object, "kind", annotation_kind_names[row->kind]);
    json_add_count(object, "depth", row->depth);
    json_add_text(object, "text", row->text);
    page_add_index(object, "file", page_file_index(page, row->file));
    json_add_count(object, "line", row->line);
    json_add_address_or_null(object, "address", row->kind == ANNOTATION_INSTRUCTION, row->address);
    json_add_count(object, "self", row->self);
    json_add_count(object, "calls", row->calls);
    page_add_index(object, "parent", row->parent);
    page_add_index(object, "lineIndex", row->line_index);
}

static void add_line(const PageRecording *page, json_object *object, const AnnotationLine *line)
{
    page_add_index(object, "file", page_file_index(page, line->file));
    json_add_count(object, "line", line->line);
    json_add_text(object, "text", line->text);
    json_add_count(object, "self", line->self);
    json_add_count(object, "calls", line->calls);
}

static void add_annotation(const PageRecording *page, json_object *object,
                           const Annotation *annotation)
{
    json_add_count(object, "self", annotation->self);
    json_add_count(object, "total", annotation->total);
    json_object *warnings = json_add_array(object, "warnings");
    for (guint i = 0; i < annotation->warnings->len; i++)
        json_add_text(warnings, NULL, annotation->warnings->pdata[i]);
    json_add_text(object, "note", annotation->note);
    json_object *rows = json_add_array(object, "rows");
    for (guint i = 0; i < annotation->rows->len; i++)
        add_row(page, json_add_object(rows, NULL),
                &g_array_index(annotation->rows, AnnotationRow, i));
    json_object *lines = json_add_array(object, "lines");
    for (guint i = 0; i < annotation->lines->len; i++)
        add_line(page, json_add_object(lines, NULL),
                 &g_array_index(annotation->lines, AnnotationLine, i));
    json_object *places = json_add_array(object, "places");
    for (guint i = 0; i < annotation->places->len; i++) {
        const AnnotationPlace *place = &g_array_index(annotation->places, AnnotationPlace, i);
        json_object *pair = json_add_array(places, NULL);
        json_add_count(pair, NULL, (uint64_t)place->location + 1);
        json_add_count(pair, NULL, place->row);
    }
}

bool page_add_annotations(const PageRecording *page, json_object *annotations, Annotator *annotator,
                          GError **error)
{
    g_autoptr(GArray) chosen = g_array_new(false, false, sizeof(uint32_t));
    choose(page->selection, false, HOTTEST_BY_SELF, chosen);
    choose(page->selection, true, HOTTEST_BY_TOTAL, chosen);
    const uint32_t *functions = (const void *)chosen->data;
    g_autoptr(GPtrArray) made =
        annotation_new_many(annotator, page->selection, functions, chosen->len, error);
    for (guint i = 0; made && i < made->len; i++) {
        if (!made->pdata[i])
            continue;
        json_object *object = json_add_object(annotations, NULL);
        json_add_count(object, "func", page->functions[functions[i]]);
        add_annotation(page, object, made->pdata[i]);
    }
    return made != NULL;
}
