#include "cmd/top/pages.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "cmd/top/console.h"
#include "cmd/top/display.h"
#include "selection/peek.h"
#include "view/advice.h"
#include "view/summary.h"
#include "view/task_lines.h"

#define HOT_PERCENT 5
#define WARM_PERCENT 0.5
#define BAR_CELLS 10
#define WIDTH_FOR_COUNTS 50
#define WIDTH_FOR_BARS 72
#define NARROWEST_FOLD 20
#define CONSOLE_LINES 500

static void row_clear(void *data)
{
    Row *row = data;
    g_free(row->text);
    g_free(row->key);
}

void page_init(Page *page)
{
    *page = (Page){.rows = g_array_new(false, false, sizeof(Row))};
    g_array_set_clear_func(page->rows, row_clear);
}

void page_clear(Page *page)
{
    g_clear_pointer(&page->title, g_free);
    g_clear_pointer(&page->rows, g_array_unref);
}

Row *page_add(Page *page, char *key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Row row = {g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    row.key = key;
    g_array_append_val(page->rows, row);
    return &g_array_index(page->rows, Row, page->rows->len - 1);
}

static int columns_of(const char *lead)
{
    int columns = 0;
    for (; *lead; lead++)
        columns += *lead >= ' ';
    return columns;
}

// The end of the words that fit.
static const char *fold_point(const char *text, int width)
{
    const char *space = NULL;
    const char *end = text;
    for (; *end && *end != '\n' && width > 0; end = g_utf8_next_char(end), width--)
        space = *end == ' ' && end > text ? end : space;
    return *end && *end != '\n' && *end != ' ' && space ? space : end;
}

void page_add_folded(Page *page, int width, const char *lead, const char *text)
{
    g_autofree char *printable = text_printable_lines(text);
    g_autofree char *indent = g_strdup(lead);
    int room = MAX(width - columns_of(lead), NARROWEST_FOLD);
    for (const char *rest = printable; *rest;) {
        const char *end = fold_point(rest, room);
        page_add(page, NULL, "%s%.*s", indent, (int)(end - rest), rest);
        rest = end + (*end == ' ' || *end == '\n');
        for (char *at = indent; *at; at++)
            *at = *at >= ' ' ? ' ' : *at;
    }
}

void scene_put_share(const Scene *scene, GString *line, uint64_t weight)
{
    double percent = percent_of(weight, scene->selection->counts.selected);
    const char *style = percent >= WARM_PERCENT ? GREEN : DIM;
    g_string_append_printf(line, "%s%7.2f%%" PLAIN, percent >= HOT_PERCENT ? RED : style, percent);
}

// Ids change with every refresh.
static char *function_key(const ProfileFunction *function)
{
    bool only_inlined = function->start == 0 && function->file;
    return g_strdup_printf("%" PRIx32 " %" PRIx64 " %s %s", function->image, function->start,
                           only_inlined ? function->file : "", function->name);
}

bool scene_find_function(const Scene *scene, const char *key, BreakdownRow *found)
{
    g_autoptr(GArray) rows = breakdown_new(scene->selection, BREAKDOWN_FUNCTION, BREAKDOWN_BY_SELF);
    for (guint i = 0; i < rows->len; i++) {
        *found = g_array_index(rows, BreakdownRow, i);
        g_autofree char *candidate = function_key(found->function);
        if (strcmp(candidate, key) == 0)
            return true;
    }
    return false;
}

static void put_count(const Scene *scene, GString *line, uint64_t weight, uint64_t longest)
{
    if (scene->width >= WIDTH_FOR_COUNTS)
        g_string_append_printf(line, " %8" PRIu64, weight);
    g_string_append(line, "  ");
    if (scene->width < WIDTH_FOR_BARS)
        return;
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    int left = (int)lround(percent_of(weight, longest) / 100 * BAR_CELLS * 8);
    g_string_append(line, DIM);
    for (int cell = 0; cell < BAR_CELLS; cell++, left -= 8) {
        const char *plain = left >= 4 ? "#" : " ";
        g_string_append(line, scene->top->report.unicode ? eighths[CLAMP(left, 0, 8)] : plain);
    }
    g_string_append(line, PLAIN " ");
}

static char *title_new(const Scene *scene, const char *shares, const char *subject)
{
    return g_strdup_printf("%s%s  %*s%s", shares,
                           scene->width >= WIDTH_FOR_COUNTS ? "  Samples" : "",
                           scene->width >= WIDTH_FOR_BARS ? BAR_CELLS + 1 : 0, "", subject);
}

static void put_name(const Scene *scene, GString *line, uint32_t id)
{
    const Profile *profile = scene->selection->profile;
    const ProfileFunction *function = selection_function(scene->selection, id);
    g_string_append_printf(line, "%s%s" PLAIN, function->bucket ? YELLOW : "",
                           display_names_get(scene->labels, id));
    if (profile->image_count > 1 && function->image != PROFILE_NO_IMAGE)
        g_string_append_printf(line, DIM "  [%s]" PLAIN,
                               display_base_name(profile->images[function->image].path));
}

static void put_marks(GString *line, const BreakdownRow *row)
{
    if (row->some_inlined)
        g_string_append(line, row->some_real ? DIM " (partly inlined)" : DIM " (inlined)");
    if (drift_inflates(row->suspect, row->self))
        g_string_append(line, YELLOW "  (likely inflated)");
}

static void add_function(Page *page, const Scene *scene, uint32_t id, const GString *line)
{
    char *key = function_key(selection_function(scene->selection, id));
    page_add(page, key, "%s", line->str)->is_function = true;
}

static void add_why_empty(Page *page, const Scene *scene)
{
    g_autofree char *why = summary_explain_empty(scene->selection);
    if (scene->selection->profile->sample_count == 0)
        page_add(page, NULL, DIM "  No samples yet.");
    else
        page_add_folded(page, scene->width, "  ", why);
}

void page_functions(Page *page, const Scene *scene, const char *search)
{
    bool by_self = scene->top->report.order == BREAKDOWN_BY_SELF;
    page->title = title_new(scene, by_self ? "   >Self   Total" : "    Self  >Total", "Function");
    g_autoptr(GArray) rows =
        breakdown_within_groups(scene->selection, BREAKDOWN_FUNCTION, scene->top->report.order);
    g_autoptr(Pattern) pattern = *search ? pattern_new_search(search) : NULL;
    uint64_t longest = 0;
    for (guint i = 0; i < rows->len; i++) {
        const BreakdownRow *row = &g_array_index(rows, BreakdownRow, i);
        if (pattern && !pattern_matches(pattern, row->function))
            continue;
        uint64_t weight = by_self ? row->self : row->total;
        longest = MAX(longest, weight);
        g_autoptr(GString) line = g_string_new(NULL);
        scene_put_share(scene, line, row->self);
        scene_put_share(scene, line, row->total);
        put_count(scene, line, weight, longest);
        if (row->frame->group)
            g_string_append_printf(line, YELLOW "%s: " PLAIN,
                                   selection_function(scene->selection, row->frame->group)->name);
        put_name(scene, line, row->frame->function);
        put_marks(line, row);
        add_function(page, scene, row->frame->function, line);
    }
    if (rows->len == 0)
        add_why_empty(page, scene);
    else if (page->rows->len == 0)
        page_add(page, NULL, "  No function matches. Esc shows all.");
}

// The number in a name changes as old samples leave the window.
static char *lasting_name(const Task *task)
{
    return task->id == TASK_NO_ID ? g_strdup(task->plain) : g_strdup_printf("%" PRId64, task->id);
}

static char *task_key(const Scene *scene, const Task *task)
{
    if (scene->top->report.layout == REPORT_PROCESSES)
        return lasting_name(task);
    g_autofree char *process =
        lasting_name(&selection_tasks(scene->selection)->processes[task->process]);
    g_autofree char *thread = lasting_name(task);
    return g_strconcat(process, "\n", thread, NULL);
}

void page_tasks(Page *page, const Scene *scene)
{
    g_auto(TaskLines) table = task_lines_make(
        scene->selection, scene->labels, &(ReportOptions){.layout = scene->top->report.layout});
    page->title = title_new(scene, "   Share", table.title);
    if (scene->selection->counts.selected == 0) {
        add_why_empty(page, scene);
        return;
    }
    for (guint i = 0; i < table.lines->len; i++) {
        const TaskLine *row = &g_array_index(table.lines, TaskLine, i);
        g_autoptr(GString) line = g_string_new(NULL);
        scene_put_share(scene, line, row->weight);
        put_count(scene, line, row->weight, scene->selection->counts.selected);
        const char *style = row->heading ? BOLD : "";
        page_add(page, row->task ? task_key(scene, row->task) : NULL, "%s%s%s" DIM "%s", line->str,
                 row->bucket ? YELLOW : style, row->text, row->detail)
            ->is_task = row->task != NULL;
    }
}

static void add_neighbours(Page *page, const Scene *scene, const char *title,
                           const GArray *neighbours, uint64_t whole)
{
    page_add(page, NULL, " ");
    page_add(page, NULL, BOLD "  %s%s", title, neighbours->len ? "" : PLAIN DIM " nothing");
    for (guint i = 0; i < neighbours->len; i++) {
        const PeekNeighbour *neighbour = &g_array_index(neighbours, PeekNeighbour, i);
        g_autoptr(GString) line = g_string_new(NULL);
        scene_put_share(scene, line, neighbour->weight);
        g_string_append_printf(line, "%7.1f%%", percent_of(neighbour->weight, whole));
        put_count(scene, line, neighbour->weight, whole);
        put_name(scene, line, neighbour->function);
        add_function(page, scene, neighbour->function, line);
    }
}

void page_neighbours(Page *page, const Scene *scene, const BreakdownRow *function)
{
    uint32_t id = function->frame->function;
    page->title = title_new(scene, "  Of all Of this", "Callers and callees");
    g_autoptr(GString) line = g_string_new("  " BOLD);
    put_name(scene, line, id);
    put_marks(line, function);
    uint64_t selected = scene->selection->counts.selected;
    g_string_append_printf(line, PLAIN ": self %.2f%%, total %.2f%%",
                           percent_of(function->self, selected),
                           percent_of(function->total, selected));
    // With a key of its own, since a recursive function is among its neighbours too.
    page_add(page, g_strdup(""), "%s", line->str);

    g_autoptr(GArray) peeks =
        peek_new(scene->selection, function->function->name, BREAKDOWN_BY_SELF);
    for (guint i = 0; i < peeks->len; i++) {
        const Peek *peek = &g_array_index(peeks, Peek, i);
        if (peek->row.frame->function != id)
            continue;
        add_neighbours(page, scene, "Called by", peek->callers, function->total);
        add_neighbours(page, scene, "Calls", peek->callees, function->total);
    }
}

void page_information(Page *page, const Scene *scene)
{
    const Profile *profile = scene->selection->profile;
    page->title = g_strdup(" The sampler, and its warnings");
    g_autoptr(GArray) lines = summary_lines(scene->selection);
    for (guint i = 0; i < lines->len; i++) {
        const SummaryLine *line = &g_array_index(lines, SummaryLine, i);
        g_autofree char *lead =
            g_strdup_printf(BOLD " %-11s%s", line->topic, line->caution ? YELLOW : PLAIN);
        page_add_folded(page, scene->width, lead, line->text->str);
    }
    for (uint32_t i = 0; i < profile->warning_count; i++)
        page_add_folded(page, scene->width, BOLD " Warning    " YELLOW, profile->warnings[i]);
    for (guint i = 0; i < scene->top->notes->len; i++)
        page_add_folded(page, scene->width, BOLD " Note       " PLAIN, scene->top->notes->pdata[i]);
    g_auto(GStrv) hints = advice_on_names(scene->selection);
    for (char **hint = hints; *hint; hint++)
        page_add_folded(page, scene->width, BOLD " Hint       " PLAIN, *hint);
}

void page_console(Page *page, const Scene *scene)
{
    g_autofree char *path = text_printable(scene->top->console);
    page->title = g_strdup_printf(" The command's output, from %s", path);
    g_auto(GStrv) lines = console_tail(scene->top->console, CONSOLE_LINES);
    for (char **line = lines; *line; line++)
        page_add_folded(page, scene->width, "", **line ? *line : " ");
    page->first_choice = (int)page->rows->len - 1;
}

void page_help(Page *page)
{
    static const char *const keys[][2] = {
        {"Up Down j k", "Move; also PgUp, PgDn, Home and End"},
        {"Enter Right", "The function's callers and callees, or the task's functions"},
        {"a", "Its source and instructions"},
        {"Esc Left", "Go back; on the table, drop the filter"},
        {"b", "Rows for functions, processes, threads or traps"},
        {"s", "Sort by self or by total"},
        {"/", "Filter the table by a name or a regular expression"},
        {"m", "Count kernel code, user code, or all"},
        {"z", "Count idle time, or not"},
        {"n", "Give inlined functions rows of their own, or not"},
        {"p Space", "Pause the display; the guest runs on"},
        {"r", "Reset: forget the samples so far"},
        {"w", "Write the samples on show as a recording"},
        {"i", "The sampler, and all its warnings"},
        {"o", "The output of the command after --"},
        {"? h", "This help"},
        {"q", "Quit"},
    };
    page->title = g_strdup(" Keys");
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        page_add(page, NULL, BOLD " %-13s" PLAIN "%s", keys[i][0], keys[i][1]);
}
