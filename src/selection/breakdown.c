#include "selection/breakdown.h"

#include <string.h>

#include "profile/numbering.h"

#define NO_ROW UINT32_MAX

// Frames with equal identities share a row. False if the frame belongs in no row.
static bool identify(const Selection *selection, const SelectionFrame *frame, BreakdownKey key,
                     Key *identity)
{
    *identity = (Key){{frame->function}};
    if (frame->total + frame->calls == 0 || frame->function == selection->cut_function ||
        selection_is_group(selection, frame->function))
        return false;
    switch (key) {
    case BREAKDOWN_FUNCTION:
        break;
    case BREAKDOWN_LINE:
        *identity = (Key){{frame->function, frame->line, (uintptr_t)frame->file}};
        break;
    case BREAKDOWN_ADDRESS:
        *identity = (Key){{frame->function, frame->location ? frame->location->frame.address : 0}};
        break;
    case BREAKDOWN_IMAGE:
        if (frame->location && frame->location->image != PROFILE_NO_IMAGE)
            *identity = (Key){{UINT32_MAX, frame->location->image}};
        break;
    case BREAKDOWN_CALL:
        *identity = (Key){{frame->function, selection->frames[frame->caller].function}};
        return frame->caller != SELECTION_ROOT;
    }
    return true;
}

// Adds the rows, with all but their totals, and returns each frame's row.
static uint32_t *assign_rows(const Selection *selection, BreakdownKey key, bool grouped,
                             GArray *rows)
{
    g_autoptr(Numbering) known = numbering_new();
    uint32_t *frame_rows = g_new(uint32_t, selection->frame_count);
    for (uint32_t i = 0; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        Key identity;
        frame_rows[i] = NO_ROW;
        if (i == SELECTION_ROOT || !identify(selection, frame, key, &identity))
            continue;
        identity.parts[0] |= grouped ? (uint64_t)frame->group << 32 : 0;
        frame_rows[i] = numbering_get(known, identity, NULL)->number;
        if (frame_rows[i] == rows->len) {
            BreakdownRow row = {frame, selection_function(selection, frame->function)};
            g_array_append_val(rows, row);
        }
        BreakdownRow *row = &g_array_index(rows, BreakdownRow, frame_rows[i]);
        row->self += frame->self;
        row->calls += frame->calls;
        row->suspect += frame->suspect;
        row->some_inlined |= frame->inlined;
        row->some_real |= !frame->inlined;
    }
    return frame_rows;
}

// Walks the tree depth first, adding a frame's total only if no caller has the same row.
static void sum_totals(const Selection *selection, const uint32_t *frame_rows, GArray *rows)
{
    const SelectionFrame *frames = selection->frames;
    g_autofree uint32_t *times_on_stack = g_new0(uint32_t, rows->len);
    uint32_t at = SELECTION_ROOT;
    uint32_t callee = frames[at].first_callee; // the next to visit
    while (callee || at != SELECTION_ROOT) {
        if (callee) {
            at = callee;
            callee = frames[at].first_callee;
            if (frame_rows[at] != NO_ROW && times_on_stack[frame_rows[at]]++ == 0)
                g_array_index(rows, BreakdownRow, frame_rows[at]).total += frames[at].total;
        } else {
            if (frame_rows[at] != NO_ROW)
                times_on_stack[frame_rows[at]]--;
            callee = frames[at].next_sibling;
            at = frames[at].caller;
        }
    }
}

static int compare_rows(gconstpointer left, gconstpointer right, gpointer order)
{
    const BreakdownRow *a = left;
    const BreakdownRow *b = right;
    if (*(BreakdownOrder *)order == BREAKDOWN_BY_TOTAL && a->total != b->total)
        return a->total > b->total ? -1 : 1;
    if (a->self != b->self)
        return a->self > b->self ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    int by_name = strcmp(a->function->name, b->function->name);
    return by_name ? by_name
                   : (a->frame->line > b->frame->line) - (a->frame->line < b->frame->line);
}

static GArray *make_rows(const Selection *selection, BreakdownKey key, BreakdownOrder order,
                         bool grouped)
{
    GArray *rows = g_array_new(false, false, sizeof(BreakdownRow));
    g_autofree uint32_t *frame_rows = assign_rows(selection, key, grouped, rows);
    sum_totals(selection, frame_rows, rows);
    g_array_sort_with_data(rows, compare_rows, &order);
    return rows;
}

GArray *breakdown_new(const Selection *selection, BreakdownKey key, BreakdownOrder order)
{
    return make_rows(selection, key, order, false);
}

GArray *breakdown_within_groups(const Selection *selection, BreakdownKey key, BreakdownOrder order)
{
    return make_rows(selection, key, order, true);
}

static int compare_label_rows(gconstpointer left, gconstpointer right)
{
    const LabelRow *a = left;
    const LabelRow *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return g_strcmp0(a->text, b->text);
}

GArray *breakdown_by_label(const Selection *selection, const char *key)
{
    const Profile *profile = selection->profile;
    GArray *rows = g_array_new(false, false, sizeof(LabelRow));
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL); // a text's row, plus one
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (selection->sample_frames[i] == SELECTION_ROOT || !profile_weight(profile, i))
            continue;
        LabelRow row = {label_set_find(profile_labels(profile, i), key)};
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, row.text));
        if (!number) {
            number = g_array_append_val(rows, row)->len;
            g_hash_table_insert(numbers, (void *)row.text, GUINT_TO_POINTER(number));
        }
        g_array_index(rows, LabelRow, number - 1).weight += profile_weight(profile, i);
    }
    g_array_sort(rows, compare_label_rows);
    return rows;
}

static int compare_task_rows(gconstpointer left, gconstpointer right)
{
    const TaskRow *a = left;
    const TaskRow *b = right;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

GArray *breakdown_by_task(const Selection *selection, bool threads)
{
    const Tasks *tasks = selection_tasks(selection);
    const Task *all = threads ? tasks->threads : tasks->processes;
    uint32_t count = threads ? tasks->thread_count : tasks->process_count;
    g_autofree uint64_t *weights = g_new0(uint64_t, count);
    for (size_t i = 0; i < selection->profile->sample_count; i++) {
        const Task *task = threads ? tasks_thread_of(tasks, i) : tasks_process_of(tasks, i);
        if (selection->sample_frames[i] != SELECTION_ROOT)
            weights[task - all] += profile_weight(selection->profile, i);
    }
    GArray *rows = g_array_new(false, false, sizeof(TaskRow));
    for (uint32_t i = 0; i < count; i++) {
        if (weights[i])
            g_array_append_val(rows, ((TaskRow){&all[i], weights[i]}));
    }
    g_array_sort(rows, compare_task_rows);
    return rows;
}
