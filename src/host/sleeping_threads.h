// Tells whether a thread of another process has slept through some span of time.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct Sleepers Sleepers;

// Starts that span for all of a process's threads. `pid` may be 0.
Sleepers *sleepers_note(pid_t pid);
void sleepers_free(Sleepers *sleepers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sleepers, sleepers_free)

// False too if that cannot be known.
bool sleepers_slept_through(const Sleepers *sleepers, pid_t thread);
