#include "view/wait_output.h"

#include <inttypes.h>

#include "selection/wait_table.h"
#include "view/summary.h"
#include "view/task_lines.h"

#define SHOWN_PLACES 3
#define LINE_COLUMNS 100
#define STACK_COLUMN 4

static const char *state_of(const WaitPlace *place)
{
    return place->preempted ? "preempted" : "blocked";
}

static void put_stack(const Selection *selection, const DisplayNames *names, uint32_t frame,
                      GString *out)
{
    glong column = 0;
    for (; frame != SELECTION_ROOT; frame = selection->frames[frame].caller) {
        const char *name = display_names_get(names, selection->frames[frame].function);
        glong width = g_utf8_strlen(name, -1) + (glong)strlen(" < ");
        bool first = column == 0;
        if (first || column + width > LINE_COLUMNS) {
            g_string_append_printf(out, "%s%*s", first ? "" : "\n", STACK_COLUMN - !first, "");
            column = STACK_COLUMN;
        }
        g_string_append_printf(out, "%s%s", first ? "" : " < ", name);
        column += width;
    }
    g_string_append_c(out, '\n');
}

static void put_thread(const Selection *selection, const DisplayNames *names,
                       const WaitingThread *row, guint places, GString *out)
{
    g_autofree char *thread = task_label(row->thread->name, "tid", row->thread->id);
    g_autofree char *process = task_label(row->process->name, "pid", row->process->id);
    g_string_append(out, thread);
    if (!g_str_equal(thread, process))
        g_string_append_printf(out, " in %s", process);
    g_string_append_printf(out, ": ran %s", summary_duration((double)row->ran_ns).text);
    const struct {
        const char *name;
        uint64_t ns;
    } times[] = {
        {"halted", row->halted_ns}, {"blocked", row->blocked_ns}, {"preempted", row->preempted_ns}};
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        if (times[i].ns)
            g_string_append_printf(out, ", %s %s", times[i].name,
                                   summary_duration((double)times[i].ns).text);
    }
    g_string_append_c(out, '\n');
    for (guint i = 0; i < places; i++) {
        const WaitPlace *place = &g_array_index(row->places, WaitPlace, i);
        g_string_append_printf(out, "  %s %s, ", summary_duration((double)place->ns).text,
                               state_of(place));
        if (place->count == 1)
            g_string_append(out, "once");
        else
            g_string_append_printf(out, "%" PRIu64 " times for %s", place->count,
                                   summary_duration((double)place->ns / (double)place->count).text);
        g_string_append(out, place->open ? ", and still at the end\n" : "\n");
        put_stack(selection, names, place->frame, out);
    }
    if (places < row->places->len)
        g_string_append_printf(out, "  and in %u more place%s\n", row->places->len - places,
                               row->places->len - places == 1 ? "" : "s");
}

void wait_text(const Selection *selection, const DisplayNames *names, uint32_t limit, GString *out)
{
    g_autoptr(GArray) rows = wait_table_new(selection);
    guint shown = limit ? MIN(limit, rows->len) : rows->len;
    bool omits = shown < rows->len;
    for (guint i = 0; i < shown; i++) {
        const WaitingThread *row = &g_array_index(rows, WaitingThread, i);
        guint places = limit ? MIN(SHOWN_PLACES, row->places->len) : row->places->len;
        omits |= places < row->places->len;
        g_string_append(out, i ? "\n" : "");
        put_thread(selection, names, row, places, out);
    }
    if (shown < rows->len)
        g_string_append_printf(out, "\n%u more thread%s; ", rows->len - shown,
                               rows->len - shown == 1 ? "" : "s");
    if (omits)
        g_string_append(out,
                        shown < rows->len ? "--limit 0 shows all\n" : "\n--limit 0 shows all\n");
}

static void add_place(json_object *object, const Selection *selection, const WaitPlace *place)
{
    json_add_text(object, "state", state_of(place));
    json_add_count(object, "ns", place->ns);
    json_add_count(object, "count", place->count);
    json_add_flag(object, "open", place->open);
    summary_add_stack(object, selection, place->frame);
}

void wait_json(const Selection *selection, uint32_t limit, json_object *array)
{
    g_autoptr(GArray) rows = wait_table_new(selection);
    for (guint i = 0; i < (limit ? MIN(limit, rows->len) : rows->len); i++) {
        const WaitingThread *row = &g_array_index(rows, WaitingThread, i);
        json_object *object = json_add_object(array, NULL);
        json_add_text(object, "thread", row->thread->name);
        json_add_id(object, "tid", row->thread->id);
        json_add_text(object, "process", row->process->name);
        json_add_id(object, "pid", row->process->id);
        json_add_count(object, "ran_ns", row->ran_ns);
        json_add_count(object, "halted_ns", row->halted_ns);
        json_add_count(object, "blocked_ns", row->blocked_ns);
        json_add_count(object, "preempted_ns", row->preempted_ns);
        json_object *places = json_add_array(object, "places");
        for (guint place = 0; place < row->places->len; place++)
            add_place(json_add_object(places, NULL), selection,
                      &g_array_index(row->places, WaitPlace, place));
    }
}
