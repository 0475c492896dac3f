// Finds the file that says where the guest keeps its running task, and keeps the collector's
// TaskQuery in step with where that file runs.
#pragma once

#include "expr/systems.h"
#include "expr/thread_list.h"
#include "sampler/collector.h"

typedef struct TaskSource TaskSource;

// Tries the files that there are. It fails if the user's expressions are wrong, or fit none of them
// while no `more_files` can come. It borrows all that it is given.
TaskSource *task_source_open(Collector *collector, const Arch *arch, TaskExpressions given,
                             bool more_files, GPtrArray *notes, GError **error);
// Before the images.
void task_source_free(TaskSource *source);

// Follows the placement. A thread tries the files that have been found since, and this may `wait`
// for it. Returns whether the query has just become ready.
bool task_source_update(TaskSource *source, bool wait);

// A warning that no sample had a task, and why. It lives as long as the source. NULL if a
// sample had one, or the user gave no expression.
const char *task_source_explain_silence(TaskSource *source);

// NULL unless the guest is a known system. If its list cannot be read, a note says why.
ThreadList *task_source_compile_list(TaskSource *source, GPtrArray *notes);
// How far the file of that list runs from where it was linked. False until it has been seen
// running.
bool task_source_offset(TaskSource *source, uint64_t *offset);
