#include "annotate/annotation_output.h"

#include <inttypes.h>

#include "profile/short_name.h"
#include "view/json_writer.h"
#include "view/summary.h"

#define MAX_CHOICES 40u
#define HOTTEST_LINES 5u
#define HOT_PERCENT 10

typedef struct {
    const Annotation *annotation;
    const AnnotationStyle *style;
    GString *out;
    int count_width;
} Listing;

static void put_styled(const Listing *listing, const char *style, const char *text)
{
    if (style && listing->style->colour)
        g_string_append_printf(listing->out, "\033[%sm%s\033[0m", style, text);
    else
        g_string_append(listing->out, text);
}

static void put_weight(const Listing *listing, uint64_t weight, bool is_sum)
{
    double percent = percent_of(weight, listing->annotation->total);
    g_autofree char *text =
        weight ? g_strdup_printf("%*" PRIu64 " %5.1f%%  ", listing->count_width, weight, percent)
               : g_strnfill(listing->count_width + strlen(" 100.0%  "), ' ');
    const char *heat = percent >= HOT_PERCENT ? "31" : "32";
    if (weight)
        put_styled(listing, is_sum ? "2" : heat, text);
    else
        put_styled(listing, NULL, text);
}

static void put_row(const Listing *listing, AnnotationRow row, bool is_sum)
{
    static const char *const styles[] = {[ANNOTATION_HEADING] = "1",
                                         [ANNOTATION_GAP] = "2",
                                         [ANNOTATION_INLINED] = "33",
                                         [ANNOTATION_SOURCE] = "36",
                                         [ANNOTATION_INSTRUCTION] = NULL};
    g_autofree char *brief = NULL;
    if (row.kind == ANNOTATION_INLINED && !listing->style->full_names)
        row.text = brief = short_name(row.text, (NameDetail){0});
    // The source row that follows tells more.
    bool weighed = row.kind != ANNOTATION_INLINED;
    put_weight(listing, weighed ? row.self : 0, is_sum);
    put_weight(listing, weighed ? row.calls : 0, is_sum);
    g_autofree char *label = annotation_row_label(&row);
    put_styled(listing, styles[row.kind], label);
    g_string_append_c(listing->out, '\n');
}

static bool has_line(const Annotation *annotation, const AnnotationRow *row)
{
    if (row->kind == ANNOTATION_INSTRUCTION && row->parent != ANNOTATION_NONE)
        row = &g_array_index(annotation->rows, AnnotationRow, row->parent);
    return row->kind == ANNOTATION_SOURCE;
}

// Without this row, the next instructions would seem to belong to the line above.
static void put_lack_of_line(const Listing *listing, uint32_t depth)
{
    put_weight(listing, 0, true);
    put_weight(listing, 0, true);
    g_string_append_printf(listing->out, "%*s(no line)\n", 2 * (int)depth, "");
}

static void put_titles(const Listing *listing, const char *subject)
{
    int width = listing->count_width + (int)strlen(" 100.0%");
    g_autofree char *titles =
        g_strdup_printf("%*s  %*s  %s", width, "Self", width, "Calls", subject);
    g_string_append_c(listing->out, '\n');
    put_styled(listing, "1", titles);
    g_string_append_c(listing->out, '\n');
}

static int compare_heat(const void *left, const void *right)
{
    const AnnotationLine *a = left;
    const AnnotationLine *b = right;
    return (a->self + a->calls < b->self + b->calls) - (a->self + a->calls > b->self + b->calls);
}

static void put_hottest_lines(const Listing *listing)
{
    g_autoptr(GArray) lines = g_array_copy(listing->annotation->lines);
    g_array_sort(lines, compare_heat);
    for (guint i = 0; i < MIN(lines->len, HOTTEST_LINES); i++) {
        const AnnotationLine *line = &g_array_index(lines, AnnotationLine, i);
        if (line->self + line->calls == 0)
            break;
        if (i == 0)
            put_titles(listing, "Hottest lines");
        AnnotationRow row = {ANNOTATION_SOURCE,  .text = line->text, .file = line->file,
                             .line = line->line, .self = line->self, .calls = line->calls};
        put_row(listing, row, false);
    }
}

static void put_head(const Listing *listing, const Selection *selection)
{
    const Annotation *annotation = listing->annotation;
    GString *out = listing->out;
    g_autofree char *brief = short_name(annotation->name, (NameDetail){.parameters = true});
    put_styled(listing, "1", listing->style->full_names ? annotation->name : brief);
    if (annotation->file)
        g_string_append_printf(out, "  %s", annotation->file);
    if (annotation->image)
        g_string_append_printf(out, "  in %s", annotation->image);
    const char *unit = summary_unit(selection->profile);
    uint64_t all = selection->counts.selected;
    if (annotation->total == 0) {
        g_string_append_printf(out, "\nIt has none of the %" PRIu64 " %s.\n", all, unit);
        return;
    }
    g_string_append_printf(out,
                           "\nSelf %" PRIu64 " (%.2f%%), total %" PRIu64 " (%.2f%%) of %" PRIu64
                           " %s. Shares below are of its total.\n",
                           annotation->self, percent_of(annotation->self, all), annotation->total,
                           percent_of(annotation->total, all), all, unit);
    if (annotation->note)
        g_string_append_printf(out, "%s\n", annotation->note);
}

void annotation_text(const Annotation *annotation, const Selection *selection,
                     const AnnotationStyle *style, GString *out)
{
    g_autofree char *widest = g_strdup_printf("%" PRIu64, annotation->total);
    Listing listing = {annotation, style, out, (int)strlen(widest)};
    put_head(&listing, selection);
    put_hottest_lines(&listing);
    put_titles(&listing, "Code");
    bool under_line = false;
    for (guint i = 0; i < annotation->rows->len; i++) {
        AnnotationRow row = g_array_index(annotation->rows, AnnotationRow, i);
        if (row.kind == ANNOTATION_HEADING && i > 0)
            g_string_append_c(out, '\n');
        if (row.kind == ANNOTATION_INSTRUCTION && under_line && !has_line(annotation, &row))
            put_lack_of_line(&listing, row.depth);
        if (row.kind != ANNOTATION_GAP)
            under_line = has_line(annotation, &row);
        put_row(&listing, row, row.kind != ANNOTATION_INSTRUCTION);
    }
}

static void add_line(json_object *object, const AnnotationLine *line)
{
    json_add_text(object, "text", line->text);
    json_add_text(object, "file", line->file);
    json_add_count(object, "line", line->line);
    json_add_count(object, "self", line->self);
    json_add_count(object, "calls", line->calls);
}

static void add_row(json_object *rows, const AnnotationRow *row)
{
    json_object *object = json_add_object(rows, NULL);
    json_add_text(object, "kind", annotation_kind_names[row->kind]);
    json_add_count(object, "depth", row->depth);
    if (row->kind == ANNOTATION_INSTRUCTION) {
        json_add_address(object, "address", row->address);
        json_add_address(object, "file_address", row->file_address);
    }
    add_line(object, &(AnnotationLine){row->file, row->line, row->text, row->self, row->calls});
}

void annotation_json(const Annotation *annotation, const Selection *selection, GString *out)
{
    json_object *root = json_object_new_object();
    json_add_text(root, "name", annotation->name);
    json_add_text(root, "file", annotation->file);
    json_add_text(root, "image", annotation->image);
    json_add_text(root, "unit", summary_unit(selection->profile));
    json_add_count(root, "selected", selection->counts.selected);
    json_add_count(root, "self", annotation->self);
    json_add_count(root, "total", annotation->total);
    json_add_text(root, "note", annotation->note);
    json_object *warnings = json_add_array(root, "warnings");
    for (uint32_t i = 0; i < selection->profile->warning_count; i++)
        json_add_text(warnings, NULL, selection->profile->warnings[i]);
    for (guint i = 0; i < annotation->warnings->len; i++)
        json_add_text(warnings, NULL, annotation->warnings->pdata[i]);
    json_object *lines = json_add_array(root, "lines");
    for (guint i = 0; i < annotation->lines->len; i++)
        add_line(json_add_object(lines, NULL),
                 &g_array_index(annotation->lines, AnnotationLine, i));
    json_object *rows = json_add_array(root, "rows");
    for (guint i = 0; i < annotation->rows->len; i++)
        add_row(rows, &g_array_index(annotation->rows, AnnotationRow, i));
    json_finish(root, out);
}

void annotation_choices_text(const GArray *targets, const Selection *selection, GString *out)
{
    uint64_t all = selection->counts.selected;
    g_string_append(out, "    Self    Total  Function");
    for (guint i = 0; i < MIN(targets->len, MAX_CHOICES); i++) {
        const AnnotationTarget *target = &g_array_index(targets, AnnotationTarget, i);
        g_autofree char *spelling = annotation_target_spelling(selection->profile, targets, i);
        g_string_append_printf(out, "\n%7.2f%% %7.2f%%  %s%s", percent_of(target->self, all),
                               percent_of(target->total, all), spelling,
                               target->real || target->image == PROFILE_NO_IMAGE ? ""
                                                                                 : "  (inlined)");
    }
    if (targets->len > MAX_CHOICES)
        g_string_append_printf(out, "\nand %u more", targets->len - MAX_CHOICES);
}

void annotation_choices_json(const GArray *targets, const Selection *selection, GString *out)
{
    json_object *root = json_object_new_object();
    json_add_count(root, "matches", targets->len);
    json_object *choices = json_add_array(root, "choices");
    for (guint i = 0; i < MIN(targets->len, MAX_CHOICES); i++) {
        const AnnotationTarget *target = &g_array_index(targets, AnnotationTarget, i);
        g_autofree char *spelling = annotation_target_spelling(selection->profile, targets, i);
        json_object *choice = json_add_object(choices, NULL);
        json_add_text(choice, "argument", spelling);
        json_add_text(choice, "name", target->name);
        json_add_text(choice, "file", target->file);
        json_add_count(choice, "self", target->self);
        json_add_count(choice, "total", target->total);
    }
    json_finish(root, out);
}
