#include "selection/groups.h"

#include "profile/numbering.h"

char *groups_plain_thread_name(const Tasks *tasks, const Task *thread)
{
    const Task *process = &tasks->processes[thread->process];
    return process->bucket || process->plain == thread->plain
               ? g_strdup(thread->plain)
               : g_strconcat(process->plain, "/", thread->plain, NULL);
}

// For each plain name of a thread, the value says whether processes of several names have one.
static Numbering *find_shared_names(const Tasks *tasks)
{
    Numbering *names = numbering_new();
    for (uint32_t i = 0; i < tasks->thread_count; i++) {
        const Task *thread = &tasks->threads[i];
        uintptr_t process = (uintptr_t)tasks->processes[thread->process].name;
        bool added;
        Numbered *name = numbering_get(names, (Key){{(uintptr_t)thread->plain}}, &added);
        name->value |= !added && name->weight != process;
        name->weight = process;
    }
    return names;
}

static char *name_group(const Filter *filter, const Tasks *tasks, const Task *thread,
                        const Numbering *shared)
{
    const Task *process = &tasks->processes[thread->process];
    if (filter->group == GROUP_PROCESS)
        return g_strdup(filter->plain_groups ? process->plain : process->name);
    if (filter->plain_groups)
        return groups_plain_thread_name(tasks, thread);
    // Else the `main` of every program would be one group.
    if (!numbering_find(shared, (Key){{(uintptr_t)thread->plain}})->value)
        return g_strdup(thread->name);
    return thread->name == process->plain ? g_strdup(process->name)
                                          : g_strconcat(process->name, "/", thread->name, NULL);
}

// Returns each thread's group, as a function. Tasks with equal names share one.
static uint32_t *add_groups(Selection *selection)
{
    const Tasks *tasks = selection_tasks(selection);
    g_autoptr(Numbering) shared = find_shared_names(tasks);
    g_autoptr(Numbering) known = numbering_new();
    uint32_t *of_thread = g_new(uint32_t, tasks->thread_count + 1);
    selection->groups = g_new(ProfileFunction, tasks->thread_count + 1);
    selection->group_names = g_string_chunk_new(1024);
    for (uint32_t i = 0; i < tasks->thread_count; i++) {
        g_autofree char *text = name_group(selection->filter, tasks, &tasks->threads[i], shared);
        const char *name = g_string_chunk_insert_const(selection->group_names, text);
        uint32_t group = numbering_get(known, (Key){{(uintptr_t)name}}, NULL)->number;
        selection->groups[group] =
            (ProfileFunction){.name = name, .image = PROFILE_NO_IMAGE, .bucket = true};
        of_thread[i] = selection->function_count + group;
    }
    selection->function_count += numbering_count(known);
    return of_thread;
}

typedef struct {
    const SelectionFrame *originals;
    GArray *frames;
    Numbering *copies; // from a group and an original, to the copy as the value
    GArray *pending;   // of uint32_t: originals on the way out to one that has a copy
} Copier;

// The copy of the root is the group's own frame.
static uint32_t copy_stack(Copier *copier, uint32_t group, uint32_t innermost)
{
    uint32_t copy = SELECTION_ROOT;
    for (uint32_t at = innermost;; at = copier->originals[at].caller) {
        const Numbered *known = numbering_find(copier->copies, (Key){{group, at}});
        if (known)
            copy = known->value;
        else
            g_array_append_val(copier->pending, at);
        if (known || at == SELECTION_ROOT)
            break;
    }
    for (guint i = copier->pending->len; i-- > 0;) {
        uint32_t at = g_array_index(copier->pending, uint32_t, i);
        SelectionFrame frame = copier->originals[at];
        frame.function = at == SELECTION_ROOT ? group : frame.function;
        frame.group = group;
        frame.caller = copy;
        frame.self = frame.suspect = 0;
        copy = g_array_append_val(copier->frames, frame)->len - 1;
        numbering_get(copier->copies, (Key){{group, at}}, NULL)->value = copy;
    }
    copier->pending->len = 0;
    return copy;
}

void groups_split_frames(Selection *selection)
{
    const Profile *profile = selection->profile;
    const Tasks *tasks = selection_tasks(selection);
    g_autofree uint32_t *of_thread = add_groups(selection);
    g_autofree SelectionFrame *originals = selection->frames;
    g_autoptr(Numbering) copies = numbering_new();
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint32_t));
    Copier copier = {originals, g_array_new(false, false, sizeof(SelectionFrame)), copies, pending};
    g_array_append_val(copier.frames, originals[SELECTION_ROOT]);

    g_autoptr(DriftFinder) drift = drift_finder_new(profile);
    for (size_t i = 0; i < profile->sample_count; i++) {
        uint32_t *index = &selection->sample_frames[i];
        if (*index == SELECTION_ROOT)
            continue;
        bool suspect =
            originals[*index].suspect && drift_finder_suspects(drift, profile->samples[i].stack);
        *index = copy_stack(&copier, of_thread[tasks->sample_threads[i]], *index);
        SelectionFrame *frame = &g_array_index(copier.frames, SelectionFrame, *index);
        frame->self += profile_weight(profile, i);
        frame->suspect += suspect ? profile_weight(profile, i) : 0;
    }
    selection->frame_count = copier.frames->len;
    selection->frames = (SelectionFrame *)g_array_free(copier.frames, false);
}
