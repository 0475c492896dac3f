#include "selection/selection.h"

const ProfileFunction *selection_function(const Selection *selection, uint32_t function)
{
    static const ProfileFunction marks[] = {
        {"[cut]", .image = PROFILE_NO_IMAGE, .bucket = true},
        {"[blocked]", .image = PROFILE_NO_IMAGE, .bucket = true},
        {"[preempted]", .image = PROFILE_NO_IMAGE, .bucket = true},
        {"[idle]", .image = PROFILE_NO_IMAGE, .bucket = true},
    };
    if (function < selection->profile->function_count)
        return &selection->profile->functions[function];
    if (selection_is_group(selection, function))
        return &selection->groups[function - selection->idle_function - 1];
    return &marks[MIN(function - selection->cut_function, G_N_ELEMENTS(marks) - 1)];
}

GPtrArray *selection_stack_names(const Selection *selection, uint32_t frame)
{
    gint depth = 0;
    for (uint32_t at = frame; at != SELECTION_ROOT; at = selection->frames[at].caller)
        depth++;
    GPtrArray *names = g_ptr_array_new();
    g_ptr_array_set_size(names, depth);
    for (uint32_t at = frame; depth > 0; at = selection->frames[at].caller)
        names->pdata[--depth] =
            (void *)selection_function(selection, selection->frames[at].function)->name;
    return names;
}

const Tasks *selection_tasks(const Selection *selection)
{
    if (!*selection->tasks)
        *selection->tasks = tasks_new(selection->profile);
    return *selection->tasks;
}

void selection_free(Selection *selection)
{
    if (!selection)
        return;
    g_free(selection->frames);
    g_free(selection->sample_frames);
    g_free(selection->groups);
    g_clear_pointer(&selection->group_names, g_string_chunk_free);
    g_free(selection->cpus);
    g_free(selection->parked_cpus);
    tasks_free(*selection->tasks);
    g_free(selection->tasks);
    g_free(selection);
}

bool selection_shows_callee(const Selection *selection, size_t sample)
{
    const Profile *profile = selection->profile;
    const ProfileLocation *shown = selection->frames[selection->sample_frames[sample]].location;
    return shown &&
           shown == &profile->locations[profile->stacks[profile->samples[sample].stack].location];
}
