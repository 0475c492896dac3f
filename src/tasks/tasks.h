// Whose each sample is, and why it runs: the processes, threads and traps of a profile.
//
// A recording holds only evidence, as labels. It is weighed here, where the whole run and the
// latest names are known. docs/internals/tasks.md explains the method.
#pragma once

#include "tasks/traps.h"

#define TASK_NO_ID (-1)

typedef struct {
    const char *name;  // numbered, as in "ls#2", if no id tells it from others of its name
    const char *plain; // without that number
    int64_t id;        // the guest's own, or TASK_NO_ID
    bool bucket;       // [kernel], [interrupts], [idle] or [unknown]: no task of the guest's
    uint32_t process;  // for a thread, its process's index
} Task;

typedef struct {
    // False for a recording without the evidence, such as one of format 1. All of its samples are
    // then in [unknown], [idle] or [interrupts].
    bool known;
    Task *processes; // in the order of their first samples
    uint32_t process_count;
    Task *threads; // likewise
    uint32_t thread_count;
    uint32_t *sample_threads; // an index for each of the profile's samples
    uint8_t *sample_traps;    // a TrapKind for each, by the innermost trap
    // For each of the profile's stacks, the one among its callers, or itself, whose location is the
    // innermost trap's entry stub. If it shows no trap, its outermost.
    uint32_t *trap_entries;
    GStringChunk *strings;
} Tasks;

Tasks *tasks_new(const Profile *profile);
void tasks_free(Tasks *tasks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tasks, tasks_free)

static inline const Task *tasks_thread_of(const Tasks *tasks, size_t sample)
{
    return &tasks->threads[tasks->sample_threads[sample]];
}

static inline const Task *tasks_process_of(const Tasks *tasks, size_t sample)
{
    return &tasks->processes[tasks_thread_of(tasks, sample)->process];
}
