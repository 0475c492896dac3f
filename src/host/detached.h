// A process that outlives this one, whatever ends it.
#pragma once

#include <stdbool.h>

typedef void DetachedMain(int channel, void *data);

// Forks a process with that name, outside this one's session and its tree of processes. It ignores
// the signals that end or suspend a job. Of the descriptors it keeps only `channel`, as its
// highest, and the standard streams lead to /dev/null. Call it before any thread is started. Sets
// errno if it fails.
bool detached_start(const char *name, int channel, DetachedMain *run, void *data);
