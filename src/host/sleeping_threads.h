// Tells whether a thread of another process has slept through some span of time.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

// Starts that span for all of a process's threads. `pid` may be 0. The table maps each thread to
// which of its sleeps it is in, or to 0.
GHashTable *sleeping_threads_note(pid_t pid);

// False too if that cannot be known.
bool sleeping_threads_slept_through(GHashTable *noted, pid_t pid, pid_t thread);
