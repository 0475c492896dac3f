#include "view/task_lines.h"

#include <inttypes.h>

#include "profile/numbering.h"
#include "selection/trap_table.h"

#define BUSIEST_LINES 5
// A smaller process is summed with the other small ones of its name.
#define OWN_LINE_PERCENT 10

static void line_clear(gpointer data)
{
    TaskLine *line = data;
    g_free(line->text);
    g_free(line->detail);
}

static TaskLines lines_new(const char *title)
{
    TaskLines lines = {title, g_array_new(false, false, sizeof(TaskLine))};
    g_array_set_clear_func(lines.lines, line_clear);
    return lines;
}

void task_lines_clear(TaskLines *lines)
{
    g_clear_pointer(&lines->lines, g_array_unref);
}

char *task_label(const char *name, const char *id_name, int64_t id)
{
    return id == TASK_NO_ID ? g_strdup(name)
                            : g_strdup_printf("%s (%s %" PRId64 ")", name, id_name, id);
}

static void add_task(TaskLines *lines, const Tasks *tasks, const TaskRow *row, bool thread)
{
    const Task *task = row->task;
    const Task *process = thread ? &tasks->processes[task->process] : task;
    g_autofree char *owner = task_label(process->name, "pid", process->id);
    TaskLine line = {row->weight, task_label(task->name, thread ? "tid" : "pid", task->id),
                     thread && !task->bucket ? g_strconcat("  in ", owner, NULL) : g_strdup(""),
                     task->bucket, .task = task};
    g_array_append_val(lines->lines, line);
}

static TaskLines list_tasks(const Selection *selection, const ReportOptions *options)
{
    bool threads = options->layout == REPORT_THREADS;
    TaskLines lines = lines_new(threads ? "Thread" : "Process");
    g_autoptr(GArray) rows = breakdown_by_task(selection, threads);
    for (guint i = 0; i < report_limit(options, rows->len); i++)
        add_task(&lines, selection_tasks(selection), &g_array_index(rows, TaskRow, i), threads);
    lines.omitted = rows->len - lines.lines->len;
    return lines;
}

static void add_trap(TaskLines *lines, const DisplayNames *names, const TrapRow *row)
{
    TaskLine line = {row->weight, .bucket = row->entry == TRAP_NO_FUNCTION};
    const char *entry = line.bucket ? "[cut]" : display_names_get(names, row->entry);
    if (row->handler == TRAP_NO_FUNCTION) {
        line.text = g_strconcat("  ", entry, NULL);
        line.detail = g_strdup(line.bucket ? "  (the stack does not reach the entry)"
                                           : "  (up to the handlers)");
    } else {
        line.text = g_strconcat("  ", entry, " > ", display_names_get(names, row->handler), NULL);
        line.detail = g_strdup("");
    }
    g_array_append_val(lines->lines, line);
}

static TaskLines list_traps(const Selection *selection, const DisplayNames *names,
                            const ReportOptions *options)
{
    static const char *const details[TRAP_TABLE_KINDS] = {
        [TRAP_OTHER] = "  (nothing showed which kind)",
        [TRAP_UNKNOWN] = "  (kernel code whose stack shows neither a trap nor its root)",
    };
    TaskLines lines = lines_new("Kind, then each entry > handler");
    g_auto(TrapTable) table = trap_table_make(selection);
    guint shown = report_limit(options, table.rows->len);
    unsigned kinds[TRAP_TABLE_KINDS];
    unsigned count = trap_table_list_kinds(&table, kinds);
    for (const unsigned *kind = kinds; kind < kinds + count; kind++) {
        const char *name = trap_table_kind_name(*kind);
        const char *detail = details[*kind] ? details[*kind] : "";
        if (*kind == TRAP_INTERRUPT && !table.weights[*kind] &&
            filter_names_tasks(selection->filter))
            detail = "  (interrupts count for [interrupts], and not for the task that they strike)";
        TaskLine line = {table.weights[*kind], g_strdup(name), g_strdup(detail), name[0] == '[',
                         .heading = true};
        g_array_append_val(lines.lines, line);
        for (guint i = 0; i < shown; i++) {
            if (g_array_index(table.rows, TrapRow, i).kind == *kind)
                add_trap(&lines, names, &g_array_index(table.rows, TrapRow, i));
        }
    }
    lines.omitted = table.rows->len - shown;
    return lines;
}

TaskLines task_lines_make(const Selection *selection, const DisplayNames *names,
                          const ReportOptions *options)
{
    return options->layout == REPORT_TRAPS ? list_traps(selection, names, options)
                                           : list_tasks(selection, options);
}

// One line's processes.
typedef struct {
    TaskRow row; // the busiest of them, with the weight of all
    guint count;
    bool follows; // another of the name has a line of its own
} Namesakes;

static int compare_namesakes(gconstpointer left, gconstpointer right)
{
    uint64_t a = ((const Namesakes *)left)->row.weight;
    uint64_t b = ((const Namesakes *)right)->row.weight;
    return (a < b) - (a > b);
}

static GArray *sum_namesakes(const Selection *selection, const GArray *rows)
{
    GArray *sums = g_array_new(false, false, sizeof(Namesakes));
    g_autoptr(Numbering) names = numbering_new(); // the value is the index of their sum, plus one
    for (guint i = 0; i < rows->len; i++) {
        const TaskRow *row = &g_array_index(rows, TaskRow, i);
        bool added;
        Numbered *name = numbering_get(names, (Key){{(uintptr_t)row->task->plain}}, &added);
        if (name->value) {
            Namesakes *sum = &g_array_index(sums, Namesakes, name->value - 1);
            sum->row.weight += row->weight;
            sum->count++;
            continue;
        }
        g_array_append_val(sums, ((Namesakes){*row, 1, !added}));
        if (percent_of(row->weight, selection->counts.selected) < OWN_LINE_PERCENT)
            name->value = sums->len;
    }
    g_array_sort(sums, compare_namesakes);
    return sums;
}

TaskLines task_lines_of_busiest(const Selection *selection)
{
    TaskLines lines = lines_new("Processes");
    if (selection->profile->labelled_count == 0)
        return lines;
    g_autoptr(GArray) rows = breakdown_by_task(selection, false);
    guint real = 0;
    for (guint i = 0; i < rows->len; i++)
        real += !g_array_index(rows, TaskRow, i).task->bucket;
    if (real < 2)
        return lines;
    g_autoptr(GArray) sums = sum_namesakes(selection, rows);
    for (guint i = 0; i < sums->len; i++) {
        const Namesakes *sum = &g_array_index(sums, Namesakes, i);
        if (i >= BUSIEST_LINES) {
            lines.omitted += sum->count;
        } else if (sum->count == 1) {
            add_task(&lines, selection_tasks(selection), &sum->row, false);
        } else {
            TaskLine line = {
                sum->row.weight, g_strdup(sum->row.task->plain),
                g_strdup_printf(" (%u %sprocesses)", sum->count, sum->follows ? "more " : "")};
            g_array_append_val(lines.lines, line);
        }
    }
    return lines;
}
