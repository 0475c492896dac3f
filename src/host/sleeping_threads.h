// Tells whether a thread of another process has slept through some span of time.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct SleepingThreads SleepingThreads;

// Starts that span for all of a process's threads. `pid` may be 0.
SleepingThreads *sleeping_threads_note(pid_t pid);
void sleeping_threads_free(SleepingThreads *sleeping_threads);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SleepingThreads, sleeping_threads_free)

// False too if that cannot be known.
bool sleeping_threads_slept_through(const SleepingThreads *sleeping_threads, pid_t thread);
