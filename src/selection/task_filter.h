// The filter's processes and threads: which tasks they match, and what to say if none.
#pragma once

#include "selection/selection.h"

// Whether the text is the task's plain name, its numbered name or its id.
bool task_is_called(const Task *task, const char *text);

// For each thread, whether --process and --thread let it pass. The caller frees the array.
bool *task_filter_threads(const Filter *filter, const Tasks *tasks);

// The plain names of the tasks that the filter gives by an id or a number, sorted and joined by
// "and". Empty if there are none. The caller frees it.
char *task_filter_resolve_ids(const Selection *selection);

// Fails with ERROR_FAILED if the profile cannot tell whose its samples are. `flag` is what asked.
bool task_filter_check_known(const Selection *selection, const char *flag, GError **error);

// Fails with ERROR_USAGE, and lists the busiest tasks, if a process or a thread of the filter is
// not in the profile. Without `each`, one match for either flag is enough.
bool task_filter_check(const Selection *selection, bool each, GError **error);

// As in "process gzip or 81, thread worker"; NULL if the filter names none. The caller frees it.
char *task_filter_describe(const Filter *filter);
