#include "selection/wait_table.h"

#include "base/compare.h"
#include "profile/numbering.h"
#include "selection/off_cpu.h"

static void clear_thread(void *thread)
{
    g_array_unref(((WaitingThread *)thread)->places);
}

// Frames are call sites. This gives one number to all that have the same functions above them.
static uint32_t *number_paths(const Selection *selection)
{
    g_autoptr(Numbering) known = numbering_new();
    uint32_t *paths = g_new0(uint32_t, selection->frame_count);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (frame->total)
            paths[i] =
                numbering_get(known, (Key){{paths[frame->caller], frame->function}}, NULL)->number +
                1;
    }
    return paths;
}

static int compare_places(const void *left, const void *right)
{
    return compare_leading_u64(right, left);
}

// A thread that mostly halts its vCPU is the idle one, which waits whenever there is work.
static int compare_threads(const void *left, const void *right)
{
    const WaitingThread *a = left;
    const WaitingThread *b = right;
    int by_halts = (a->halted_ns > a->ran_ns) - (b->halted_ns > b->ran_ns);
    return by_halts ? by_halts : (a->ran_ns < b->ran_ns) - (a->ran_ns > b->ran_ns);
}

static void add_wait(WaitingThread *row, Numbered *known, const Wait *wait, uint32_t frame,
                     uint64_t ns)
{
    if (!known->value)
        known->value =
            g_array_append_val(row->places, ((WaitPlace){0, 0, frame, wait->preempted}))->len;
    WaitPlace *place = &g_array_index(row->places, WaitPlace, known->value - 1);
    place->ns += ns;
    place->count++;
    place->open |= wait->open;
    *(wait->preempted ? &row->preempted_ns : &row->blocked_ns) += ns;
    row->count++;
}

GArray *wait_table_new(const Selection *selection)
{
    const Profile *profile = selection->profile;
    const Tasks *tasks = selection_tasks(selection);
    g_auto(Waits) waits = waits_find(profile);
    g_autofree RunTime *ran = off_cpu_run_times(profile, tasks, &waits, selection->filter);
    g_autofree uint32_t *paths = number_paths(selection);
    g_autofree guint *row_numbers = g_new0(guint, tasks->thread_count + 1);
    g_autoptr(Numbering) places = numbering_new();
    GArray *rows = g_array_new(false, false, sizeof(WaitingThread));
    g_array_set_clear_func(rows, clear_thread);
    for (guint i = 0; i < waits.waits->len; i++) {
        const Wait *wait = &g_array_index(waits.waits, Wait, i);
        uint32_t frame = selection->sample_frames[wait->sample];
        uint32_t thread = tasks->sample_threads[wait->sample];
        uint64_t ns = profile_weight(profile, wait->sample);
        if (frame == SELECTION_ROOT || !ns)
            continue;
        if (!row_numbers[thread]) {
            WaitingThread row = {&tasks->threads[thread], tasks_process_of(tasks, wait->sample),
                                 ran[thread].ns - ran[thread].halted_ns, ran[thread].halted_ns,
                                 .places = g_array_new(false, false, sizeof(WaitPlace))};
            row_numbers[thread] = g_array_append_val(rows, row)->len;
        }
        add_wait(&g_array_index(rows, WaitingThread, row_numbers[thread] - 1),
                 numbering_get(places, (Key){{thread, paths[frame], wait->preempted}}, NULL), wait,
                 frame, ns);
    }
    for (guint i = 0; i < rows->len; i++)
        g_array_sort(g_array_index(rows, WaitingThread, i).places, compare_places);
    g_array_sort(rows, compare_threads);
    return rows;
}
