#include "html/recording.h"

static json_object *add_task(json_object *list, const Task *task)
{
    json_object *object = json_add_object(list, NULL);
    json_add_text(object, "name", task->plain);
    if (!g_str_equal(task->name, task->plain))
        json_add_text(object, "numbered", task->name);
    if (task->id != TASK_NO_ID) {
        g_autofree char *id = g_strdup_printf("%" G_GINT64_FORMAT, task->id);
        json_add_text(object, "id", id);
    }
    if (task->bucket)
        json_add_flag(object, "bucket", true);
    return object;
}

uint32_t *page_add_tasks(const PageRecording *page, const Chart *chart)
{
    const Selection *selection = page->selection;
    const Tasks *tasks = selection_tasks(selection);
    if (!tasks->known) {
        json_add_text(page->root, "tasks", NULL);
        return NULL;
    }
    json_object *object = json_add_object(page->root, "tasks");
    json_object *processes = json_add_array(object, "processes");
    json_object *threads = json_add_array(object, "threads");
    g_autofree uint32_t *process_numbers = g_new0(uint32_t, tasks->process_count);
    uint32_t *thread_numbers = g_new0(uint32_t, tasks->thread_count);
    const Profile *profile = selection->profile;
    for (size_t i = 0; i < profile->sample_count + chart->spans->len; i++) {
        bool is_sample = i < profile->sample_count;
        uint32_t index =
            is_sample ? tasks->sample_threads[i]
                      : g_array_index(chart->spans, ChartSpan, i - profile->sample_count).thread;
        uint32_t *number = &thread_numbers[index];
        if (*number || (is_sample && (selection->sample_frames[i] == SELECTION_ROOT ||
                                      !profile_weight(profile, i))))
            continue;
        const Task *thread = &tasks->threads[index];
        if (!process_numbers[thread->process]) {
            add_task(processes, &tasks->processes[thread->process]);
            process_numbers[thread->process] = json_object_array_length(processes);
        }
        json_add_count(add_task(threads, thread), "process", process_numbers[thread->process] - 1);
        *number = json_object_array_length(threads);
    }
    return thread_numbers;
}
