#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "selection/peek.h"
#include "view/advice.h"
#include "view/console_output.h"
#include "view/display_names.h"
#include "view/next_step.h"
#include "view/report.h"
#include "view/summary.h"
#include "view/task_lines.h"
#include "view/wait_output.h"

#define BOLD "1"
#define DIM "2"
#define RED "31"
#define GREEN "32"
#define YELLOW "33"
#define CYAN "36"

#define HOT_PERCENT 5
#define WARM_PERCENT 0.5
#define BAR_CELLS 10
#define MAX_INDENT_LEVELS 48

typedef struct {
    const Selection *selection;
    const ReportOptions *options;
    const DisplayNames *labels;
    GString *out;
    const char *count_title;
    int count_width;
    Metric metric;
    int calls_width; // 0 without the columns about calls
} Page;

// Appends text in a style, which may be NULL.
G_GNUC_PRINTF(3, 4) static void put(const Page *page, const char *style, const char *format, ...)
{
    bool styled = style && page->options->colour;
    if (styled)
        g_string_append_printf(page->out, "\033[%sm", style);
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(page->out, format, arguments);
    va_end(arguments);
    if (styled)
        g_string_append(page->out, "\033[0m");
}

static void end_line(const Page *page)
{
    g_string_append_c(page->out, '\n');
}

static void put_share(const Page *page, uint64_t weight)
{
    double percent = percent_of(weight, page->selection->counts.selected);
    const char *style = percent >= WARM_PERCENT ? GREEN : DIM;
    put(page, percent >= HOT_PERCENT ? RED : style, "%7.2f%%", percent);
}

static void put_count(const Page *page, uint64_t weight)
{
    if (page->metric == METRIC_TIME)
        put(page, NULL, "  %*s  ", page->count_width, summary_duration((double)weight).text);
    else
        put(page, NULL, "  %*" PRIu64 "  ", page->count_width, weight);
}

static void put_calls_title(const Page *page)
{
    if (page->calls_width)
        put(page, BOLD, "%*s  %9s  ", page->calls_width, "Calls", "Per call");
}

static void put_calls(const Page *page, uint64_t calls, uint64_t total)
{
    if (page->calls_width && calls)
        put(page, NULL, "%*" PRIu64 "  %9s  ", page->calls_width, calls,
            summary_amount(page->metric, (double)total / (double)calls).text);
    else if (page->calls_width)
        put(page, DIM, "%*s  %9s  ", page->calls_width, "-", "-");
}

static int measure_calls(const Selection *selection, const ReportOptions *options)
{
    if (!profile_has_calls(selection->profile) ||
        profile_metric(selection->profile) == METRIC_CALLS || options->by != BREAKDOWN_FUNCTION)
        return 0;
    uint64_t calls = 0;
    for (uint32_t i = 0; i < selection->frame_count; i++)
        calls += selection->frames[i].calls;
    return MAX(g_snprintf(NULL, 0, "%" PRIu64, calls), (int)strlen("Calls"));
}

static void put_bar(const Page *page, uint64_t weight, uint64_t longest)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    if (!page->options->unicode)
        return;
    int left = (int)lround(percent_of(weight, longest) / 100 * BAR_CELLS * 8);
    g_autoptr(GString) bar = g_string_new(NULL);
    for (int cell = 0; cell < BAR_CELLS; cell++, left -= 8)
        g_string_append(bar, eighths[CLAMP(left, 0, 8)]);
    put(page, DIM, "%s ", bar->str);
}

static void put_function(const Page *page, uint32_t function, bool some_inlined, bool some_real)
{
    bool bucket = selection_function(page->selection, function)->bucket;
    put(page, bucket ? YELLOW : NULL, "%s", display_names_get(page->labels, function));
    if (some_inlined)
        put(page, DIM, some_real ? " (partly inlined)" : " (inlined)");
}

static void put_drift(const Page *page, uint64_t suspect, uint64_t self)
{
    if (drift_inflates(suspect, self))
        put(page, YELLOW, "  (likely inflated)");
}

static void put_row_function(const Page *page, const BreakdownRow *row)
{
    put_function(page, row->frame->function, row->some_inlined, row->some_real);
}

static void put_omitted(const Page *page, guint count, const char *what)
{
    guint omitted = count - report_limit(page->options, count);
    if (omitted == 0)
        return;
    put(page, DIM, "%u more %s%s; --limit 0 shows all", omitted, what, omitted == 1 ? "" : "s");
    end_line(page);
}

static void put_task_line(const Page *page, const TaskLine *line)
{
    const char *style = line->heading ? BOLD : NULL;
    put(page, line->bucket ? YELLOW : style, "%s", line->text);
    if (*line->detail)
        put(page, DIM, "%s", line->detail);
    end_line(page);
}

static void put_busiest(const Page *page)
{
    g_auto(TaskLines) busiest = task_lines_of_busiest(page->selection);
    for (guint i = 0; i < busiest.lines->len; i++) {
        const TaskLine *line = &g_array_index(busiest.lines, TaskLine, i);
        put(page, BOLD, "%-11s", i ? "" : busiest.title);
        put(page, NULL, "%4.1f%% ", percent_of(line->weight, page->selection->counts.selected));
        put_task_line(page, line);
    }
    if (busiest.omitted == 0)
        return;
    put(page, DIM, "%11s%u more; --by process shows all", "", busiest.omitted);
    end_line(page);
}

static void put_header(const Page *page)
{
    g_autoptr(GArray) lines = summary_lines(page->selection);
    for (guint i = 0; i < lines->len; i++) {
        const SummaryLine *line = &g_array_index(lines, SummaryLine, i);
        put(page, BOLD, "%-11s", line->topic);
        put(page, line->caution ? YELLOW : NULL, "%s", line->text->str);
        end_line(page);
    }
    // Finding the tasks takes longer than any other part of a report.
    if (page->options->layout == REPORT_TABLE && page->options->by == BREAKDOWN_FUNCTION)
        put_busiest(page);
    end_line(page);
}

static void put_hints(const Page *page)
{
    g_auto(GStrv) hints = advice_on_names(page->selection);
    if (hints[0])
        end_line(page);
    for (char **hint = hints; *hint; hint++) {
        put(page, DIM, "%s", *hint);
        end_line(page);
    }
}

static void put_row_subject(const Page *page, const BreakdownRow *row, bool names_image)
{
    const SelectionFrame *frame = row->frame;
    BreakdownKey by = page->options->by;
    const char *image = report_row_image(page->selection, by, row);
    if (by == BREAKDOWN_IMAGE && image) {
        put(page, NULL, "%s", image);
        return;
    }
    if (by == BREAKDOWN_ADDRESS && frame->location)
        put(page, CYAN, "0x%" PRIx64 " ", frame->location->frame.address);
    put_row_function(page, row);
    if (by == BREAKDOWN_ADDRESS && image && !frame->inlined) {
        const ProfileLocation *location = frame->location;
        uint64_t in_file =
            location->file_address + location->frame.address - frame_code_address(&location->frame);
        if (row->function->bucket || row->function->synthetic) {
            put(page, DIM, " at %s 0x%" PRIx64, display_base_name(image), in_file);
            return;
        }
        put(page, DIM, "+0x%" PRIx64, in_file - row->function->start);
    }
    if ((by == BREAKDOWN_LINE || by == BREAKDOWN_ADDRESS) && frame->file) {
        put(page, DIM, " at ");
        put(page, CYAN, "%s:%" PRIu32,
            page->options->full_names ? frame->file : display_base_name(frame->file), frame->line);
    }
    if (names_image && image && !row->function->synthetic)
        put(page, DIM, "  [%s]", display_base_name(image));
}

static bool several_images_ran(const Profile *profile)
{
    uint32_t placed = 0;
    for (uint32_t i = 0; i < profile->image_count; i++)
        placed += profile->images[i].placed;
    return placed > 1;
}

static void put_table(const Page *page)
{
    static const char *const titles[] = {
        [BREAKDOWN_FUNCTION] = "Function",
        [BREAKDOWN_LINE] = "Line",
        [BREAKDOWN_ADDRESS] = "Address",
        [BREAKDOWN_IMAGE] = "Image",
    };
    const ReportOptions *options = page->options;
    put(page, BOLD, "%8s%8s  %*s  ", "Self", "Total", page->count_width, page->count_title);
    put_calls_title(page);
    put(page, BOLD, "%*s%s", options->unicode ? BAR_CELLS + 1 : 0, "", titles[options->by]);
    end_line(page);

    g_autoptr(GArray) rows = breakdown_within_groups(page->selection, options->by, options->order);
    bool names_images = several_images_ran(page->selection->profile);
    uint64_t longest = 0;
    for (guint i = 0; i < report_limit(options, rows->len); i++) {
        const BreakdownRow *row = &g_array_index(rows, BreakdownRow, i);
        uint64_t weight = options->order == BREAKDOWN_BY_SELF ? row->self : row->total;
        longest = MAX(longest, weight);
        put_share(page, row->self);
        put_share(page, row->total);
        put_count(page, weight);
        put_calls(page, row->calls, row->total);
        put_bar(page, weight, longest);
        if (row->frame->group)
            put(page, YELLOW, "%s: ", selection_function(page->selection, row->frame->group)->name);
        put_row_subject(page, row, names_images);
        put_drift(page, row->suspect, row->self);
        end_line(page);
    }
    put_omitted(page, rows->len, "row");
    if (!options->suggests || options->by != BREAKDOWN_FUNCTION ||
        options->order != BREAKDOWN_BY_SELF || rows->len == 0)
        return;
    g_autofree char *step = next_step(page->selection, &g_array_index(rows, BreakdownRow, 0));
    if (step)
        put(page, NULL, "\n%s\n", step);
}

static void put_labels(const Page *page)
{
    put(page, BOLD, "%8s  %*s  Label", "Share", page->count_width, page->count_title);
    end_line(page);
    g_autoptr(GArray) rows = breakdown_by_label(page->selection, page->options->label);
    for (guint i = 0; i < report_limit(page->options, rows->len); i++) {
        const LabelRow *row = &g_array_index(rows, LabelRow, i);
        put_share(page, row->weight);
        put_count(page, row->weight);
        put(page, NULL, "%s\n", row->text ? row->text : "[none]");
    }
    put_omitted(page, rows->len, "row");
}

static void put_tasks(const Page *page)
{
    g_auto(TaskLines) table = task_lines_make(page->selection, page->labels, page->options);
    put(page, BOLD, "%8s  %*s  %s", "Share", page->count_width, page->count_title, table.title);
    end_line(page);
    for (guint i = 0; i < table.lines->len; i++) {
        const TaskLine *line = &g_array_index(table.lines, TaskLine, i);
        put_share(page, line->weight);
        put_count(page, line->weight);
        put_task_line(page, line);
    }
    put_omitted(page, table.omitted ? page->options->limit + table.omitted : 0, "row");
}

static void put_why_empty(const Page *page)
{
    g_autofree char *why = summary_explain_empty(page->selection);
    put(page, NULL, "%s\n", why);
}

static void put_cpus(const Page *page)
{
    put(page, BOLD, "%8s  %*s  %8s%8s%8s  vCPU", "Share", page->count_width, page->count_title,
        "Kernel", "User", "Idle");
    end_line(page);
    g_autoptr(GArray) cpus = report_cpus(page->selection);
    for (guint i = 0; i < report_limit(page->options, cpus->len); i++) {
        uint32_t cpu = g_array_index(cpus, uint32_t, i);
        const SampleCounts *counts = &page->selection->cpus[cpu];
        uint64_t total = counts_total(counts);
        put_share(page, counts->selected);
        put_count(page, counts->selected);
        put(page, NULL, "%7.1f%%%7.1f%%%7.1f%%  %" PRIu32 "\n",
            percent_of(counts_kernel(counts), total), percent_of(counts->kinds[SAMPLE_USER], total),
            percent_of(counts->kinds[SAMPLE_IDLE], total), cpu);
    }
    put_omitted(page, cpus->len, "vCPU");
}

// `continues` says, for each level above the node, whether more siblings come at that level.
static void put_indent(const Page *page, const CallNode *node, bool *continues)
{
    uint32_t levels = MIN(node->depth, MAX_INDENT_LEVELS);
    continues[levels] = !node->last;
    if (!page->options->unicode) {
        put(page, NULL, "%*s", (int)levels * 2, "");
    } else if (levels > 0) {
        g_autoptr(GString) lines = g_string_new(NULL);
        for (uint32_t level = 1; level < levels; level++)
            g_string_append(lines, continues[level] ? "│ " : "  ");
        put(page, DIM, "%s%s ", lines->str, node->last ? "└" : "├");
    }
    if (node->depth > levels)
        put(page, DIM, "(%" PRIu32 ") ", node->depth);
}

static void put_tree(const Page *page)
{
    const ReportOptions *options = page->options;
    put(page, BOLD, "%8s%8s  %*s  ", "Total", "Self", page->count_width, page->count_title);
    put_calls_title(page);
    put(page, BOLD, "%s",
        options->inverted ? "Function, then its callers" : "Function, then its callees");
    end_line(page);
    g_autoptr(GArray) nodes = report_tree(page->selection, options);
    bool continues[MAX_INDENT_LEVELS + 1] = {false};
    for (guint i = 0; i < nodes->len; i++) {
        const CallNode *node = &g_array_index(nodes, CallNode, i);
        put_share(page, node->total);
        if (node->self > 0)
            put_share(page, node->self);
        else
            put(page, DIM, "%8s", "-");
        put_count(page, node->total);
        put_calls(page, node->calls, node->total);
        put_indent(page, node, continues);
        put_function(page, node->function, node->inlined, false);
        put_drift(page, node->suspect, node->self);
        end_line(page);
    }
    if (percent_of(1, page->selection->counts.selected) < options->min_percent) {
        put(page, DIM, "Calls under %g%% are left out; --min-percent 0 shows all",
            options->min_percent);
        end_line(page);
    }
}

static void put_neighbours(const Page *page, const char *title, const GArray *neighbours)
{
    if (neighbours->len == 0)
        return;
    put(page, BOLD, "%8s  %*s  %s", "Share", page->count_width, page->count_title, title);
    end_line(page);
    for (guint i = 0; i < neighbours->len; i++) {
        const PeekNeighbour *neighbour = &g_array_index(neighbours, PeekNeighbour, i);
        put_share(page, neighbour->weight);
        put_count(page, neighbour->weight);
        put_function(page, neighbour->function, false, true);
        end_line(page);
    }
}

static void put_peeks(const Page *page, const GArray *peeks)
{
    Metric metric = profile_metric(page->selection->profile);
    uint64_t selected = page->selection->counts.selected;
    for (guint i = 0; i < report_limit(page->options, peeks->len); i++) {
        const Peek *peek = &g_array_index(peeks, Peek, i);
        if (i > 0)
            end_line(page);
        put_row_function(page, &peek->row);
        put_drift(page, peek->row.suspect, peek->row.self);
        put(page, NULL, ": self %.2f%% (%s), total %.2f%% (%s)\n",
            percent_of(peek->row.self, selected),
            summary_amount(metric, (double)peek->row.self).text,
            percent_of(peek->row.total, selected),
            summary_amount(metric, (double)peek->row.total).text);
        if (peek->row.calls)
            put(page, NULL, "  Called %" PRIu64 " times\n", peek->row.calls);
        for (const char *const *alias = peek->row.function->aliases; alias && *alias; alias++)
            put(page, NULL, "  Also named %s\n", *alias);
        put_neighbours(page, "Called by", peek->callers);
        put_neighbours(page, "Calls", peek->callees);
    }
    put_omitted(page, peeks->len, "function");
}

bool report_text(const Selection *selection, const ReportOptions *options, GString *out,
                 GError **error)
{
    g_autoptr(GArray) peeks = NULL;
    if (options->layout == REPORT_PEEK) {
        peeks = report_peeks(selection, options, error);
        if (!peeks)
            return false;
    }
    g_autoptr(DisplayNames) labels = display_names_new(selection, options->full_names);
    Metric metric = profile_metric(selection->profile);
    g_autofree char *count_title =
        g_strdup(metric == METRIC_TIME ? "time" : summary_unit(selection->profile));
    count_title[0] = g_ascii_toupper(count_title[0]);
    g_autofree char *widest = g_strdup_printf("%" PRIu64, selection->counts.selected);
    int count_width =
        (int)MAX(strlen(metric == METRIC_TIME ? "1.00 ms" : widest), strlen(count_title));
    Page page = {selection,   options,     labels, out,
                 count_title, count_width, metric, measure_calls(selection, options)};

    put_header(&page);
    if (peeks)
        put_peeks(&page, peeks);
    else if (options->layout == REPORT_CPUS && counts_total(&selection->counts) > 0)
        put_cpus(&page);
    else if (options->layout == REPORT_CONSOLE)
        console_text(selection, labels, options->limit, out);
    else if (selection->counts.selected == 0)
        put_why_empty(&page);
    else if (options->layout == REPORT_WAITS)
        wait_text(selection, labels, options->limit, out);
    else if (options->layout == REPORT_LABELS)
        put_labels(&page);
    else if (report_shows_tasks(options))
        put_tasks(&page);
    else if (options->layout == REPORT_TREE)
        put_tree(&page);
    else
        put_table(&page);
    if (options->layout == REPORT_TABLE || options->layout == REPORT_TREE)
        put_hints(&page);
    return true;
}
