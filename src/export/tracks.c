#include "export/tracks.h"

#include "profile/numbering.h"

// Far above the ids that systems hand out, and yet within the 32 bits that readers may expect.
#define MADE_UP_IDS 1000000000u

// The first part of a group's key.
enum {
    GROUP_OF_ONE,
    GROUP_BY_NAME,
    GROUP_OF_THE_REST,
};

// A *source* is a vCPU, a thread or a process, by its index. A *group* is the sources of one track.
typedef struct {
    Tracks *result;
    const Tasks *tasks; // NULL for vCPUs
    uint32_t source_count;
    uint64_t *weights;        // by source
    uint32_t *destinations;   // by source: its group, and in the end its track
    uint64_t first_id;        // that is made up
    uint64_t first_shared_id; // past those that single tasks may get
} Builder;

static uint32_t source_of(const Builder *builder, size_t sample)
{
    if (!builder->tasks)
        return builder->result->selection->profile->samples[sample].cpu;
    return builder->result->unit == TRACKS_BY_THREAD
               ? builder->tasks->sample_threads[sample]
               : tasks_thread_of(builder->tasks, sample)->process;
}

static uint64_t first_made_up_id(const Tasks *tasks)
{
    int64_t highest = 0;
    for (uint32_t i = 0; i < tasks->process_count; i++)
        highest = MAX(highest, tasks->processes[i].id);
    for (uint32_t i = 0; i < tasks->thread_count; i++)
        highest = MAX(highest, tasks->threads[i].id);
    return ((uint64_t)highest / MADE_UP_IDS + 1) * MADE_UP_IDS;
}

static TrackOwner owner_of(const Task *task, uint64_t spare_id)
{
    bool made_up = task->id == TASK_NO_ID;
    return (TrackOwner){task->name, task->plain, made_up ? spare_id : (uint64_t)task->id, made_up,
                        task->bucket};
}

// Made-up ids follow from the tasks' indices, so that no filter changes them.
static Track own_track(const Builder *builder, uint32_t source)
{
    const Tasks *tasks = builder->tasks;
    if (!tasks)
        return (Track){.cpu = source};
    bool is_thread = builder->result->unit == TRACKS_BY_THREAD;
    uint32_t process = is_thread ? tasks->threads[source].process : source;
    Track track = {.process = owner_of(&tasks->processes[process], builder->first_id + process)};
    track.thread = is_thread ? owner_of(&tasks->threads[source],
                                        builder->first_id + tasks->process_count + source)
                             : track.process;
    return track;
}

Track track_of_thread(const Tasks *tasks, uint32_t thread)
{
    Tracks by_thread = {.unit = TRACKS_BY_THREAD};
    return own_track(&(Builder){&by_thread, tasks, .first_id = first_made_up_id(tasks)}, thread);
}

static Track shared_track(const Builder *builder, const Numbered *group)
{
    bool by_name = group->key.parts[0] == GROUP_BY_NAME;
    g_autofree char *text = g_strdup_printf(
        "%s (%u small %s)", by_name ? (const char *)(uintptr_t)group->key.parts[1] : "[others]",
        group->value, builder->result->unit == TRACKS_BY_THREAD ? "threads" : "processes");
    const char *name = g_string_chunk_insert(builder->result->strings, text);
    uint64_t id = builder->first_shared_id + builder->result->count;
    TrackOwner owner = {name, name, id, .made_up = true, .bucket = true};
    return (Track){owner, owner};
}

// Each group's value counts its sources.
static Numbering *group_sources(const Builder *builder, uint64_t least_for_own_track)
{
    Numbering *groups = numbering_new();
    for (uint32_t source = 0; source < builder->source_count; source++) {
        if (builder->weights[source] == 0)
            continue;
        Key key = {{GROUP_OF_ONE, source}};
        if (builder->weights[source] < least_for_own_track)
            key = (Key){{GROUP_BY_NAME, (uintptr_t)own_track(builder, source).process.plain}};
        Numbered *group = numbering_get(groups, key, NULL);
        group->weight += builder->weights[source];
        group->value++;
        builder->destinations[source] = group->number;
    }
    return groups;
}

static int compare_numbers(const void *left, const void *right)
{
    const Numbered *a = *(const Numbered *const *)left;
    const Numbered *b = *(const Numbered *const *)right;
    return (a->number > b->number) - (a->number < b->number);
}

static int compare_weights(const void *left, const void *right)
{
    const Numbered *a = *(const Numbered *const *)left;
    const Numbered *b = *(const Numbered *const *)right;
    return a->weight == b->weight ? compare_numbers(left, right) : a->weight < b->weight ? 1 : -1;
}

static void make_tracks(const Builder *builder, uint32_t most)
{
    Tracks *result = builder->result;
    g_autoptr(Numbering) groups = group_sources(builder, 0);
    if (most && numbering_count(groups) > most) {
        numbering_free(groups);
        groups = group_sources(builder, result->selection->counts.selected / most + 1);
    }
    g_autoptr(GPtrArray) sorted =
        numbering_sorted(groups, builder->tasks ? compare_weights : compare_numbers);
    g_autofree uint32_t *some_source = g_new0(uint32_t, sorted->len);
    for (uint32_t source = 0; source < builder->source_count; source++) {
        if (builder->weights[source])
            some_source[builder->destinations[source]] = source;
    }

    uint32_t kept = most && sorted->len > most ? most - 1 : sorted->len;
    g_autofree uint32_t *track_of_group = g_new0(uint32_t, sorted->len);
    Numbered rest = {.key = {{GROUP_OF_THE_REST}}};
    result->tracks = g_new(Track, kept + 1);
    for (uint32_t i = 0; i < sorted->len; i++) {
        const Numbered *group = sorted->pdata[i];
        track_of_group[group->number] = MIN(i, kept);
        if (i >= kept) {
            rest.value += group->value;
            continue;
        }
        Track track = group->value == 1 ? own_track(builder, some_source[group->number])
                                        : shared_track(builder, group);
        result->tracks[result->count++] = track;
    }
    if (rest.value) {
        Track track = shared_track(builder, &rest);
        result->tracks[result->count++] = track;
    }
    for (uint32_t source = 0; source < builder->source_count; source++) {
        if (builder->weights[source])
            builder->destinations[source] = track_of_group[builder->destinations[source]];
    }
}

static int compare_times(const void *left, const void *right, void *samples)
{
    int64_t a = ((const ProfileSample *)samples)[*(const uint32_t *)left].time_ns;
    int64_t b = ((const ProfileSample *)samples)[*(const uint32_t *)right].time_ns;
    return (a > b) - (a < b);
}

static void list_samples(const Builder *builder)
{
    Tracks *result = builder->result;
    const Profile *profile = result->selection->profile;
    g_autofree GArray **lists = g_new(GArray *, result->count);
    for (uint32_t i = 0; i < result->count; i++)
        lists[i] = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        if (!tracks_have_sample(result, i))
            continue;
        uint32_t track = builder->destinations[source_of(builder, i)];
        result->of_sample[i] = track;
        result->tracks[track].weight += profile_weight(profile, i);
        g_array_append_val(lists[track], i);
    }
    for (uint32_t i = 0; i < result->count; i++) {
        // A recording has only each vCPU's own samples in order, and a task moves between vCPUs.
        if (builder->tasks || profile->span_count)
            g_array_sort_with_data(lists[i], compare_times, (void *)profile->samples);
        result->tracks[i].sample_count = lists[i]->len;
        result->tracks[i].samples = (uint32_t *)g_array_free(lists[i], false);
    }
}

Tracks *tracks_new(const Selection *selection, TrackUnit unit, uint32_t most)
{
    const Profile *profile = selection->profile;
    if (unit != TRACKS_BY_CPU && !selection_tasks(selection)->known)
        unit = TRACKS_BY_CPU;
    Tracks *result = g_new(Tracks, 1);
    *result = (Tracks){selection, unit, .of_sample = g_new0(uint32_t, profile->sample_count),
                       .strings = g_string_chunk_new(256)};
    Builder builder = {result, .source_count = profile->cpu_count};
    if (unit != TRACKS_BY_CPU) {
        const Tasks *tasks = builder.tasks = selection_tasks(selection);
        builder.source_count =
            unit == TRACKS_BY_THREAD ? tasks->thread_count : tasks->process_count;
        builder.first_id = first_made_up_id(tasks);
        builder.first_shared_id = builder.first_id + tasks->process_count + tasks->thread_count;
    }
    g_autofree uint64_t *weights = builder.weights = g_new0(uint64_t, builder.source_count);
    g_autofree uint32_t *destinations = g_new0(uint32_t, builder.source_count);
    builder.destinations = destinations;
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (tracks_have_sample(result, i))
            weights[source_of(&builder, i)] += profile_weight(profile, i);
    }
    make_tracks(&builder, builder.tasks ? most : 0);
    list_samples(&builder);
    return result;
}

void tracks_free(Tracks *tracks)
{
    if (!tracks)
        return;
    for (uint32_t i = 0; i < tracks->count; i++)
        g_free(tracks->tracks[i].samples);
    g_free(tracks->tracks);
    g_free(tracks->of_sample);
    g_string_chunk_free(tracks->strings);
    g_free(tracks);
}

char *track_name(const Track *track, bool numbered)
{
    const char *process = numbered ? track->process.name : track->process.plain;
    const char *thread = numbered ? track->thread.name : track->thread.plain;
    if (track->process.bucket)
        return g_strdup(thread);
    if (g_str_equal(thread, process) || g_str_equal(thread, track->process.plain))
        return g_strdup(process);
    return g_strconcat(process, "/", thread, NULL);
}
