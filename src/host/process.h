// The host's processes, as /proc shows them.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// The start time tells a process from a later one with the same id.
typedef struct {
    pid_t pid; // 0 for none
    uint64_t start_time;
} Process;

// Its pid is 0 if there is no such process.
Process process_identify(pid_t pid);

// A zombie is not alive.
bool process_is_alive(Process process);
bool process_is_suspended(Process process);

// Does nothing if the process has ended.
void process_signal(Process process, int signal_number);

// Whether it has ended within that time.
bool process_await_end(Process process, int timeout_ms);

// Arrays of Process: all that are alive, and all that descend from one.
GArray *process_list(void);
GArray *process_descendants(pid_t ancestor);

// Adds their descendants to an array of living processes, and suspends them all, so that none
// starts another that the array would lack.
void process_freeze_families(GArray *processes);

bool process_is_mine(pid_t pid);
bool process_has_thread(pid_t pid, pid_t thread);

// How long the thread has run, to a tick of the host's clock; 0 if that cannot be read.
uint64_t process_thread_cpu_ns(pid_t pid, pid_t thread);

// NULL if they cannot be read. The caller frees them.
char **process_arguments(pid_t pid);
char *process_executable(pid_t pid);

// What its descriptors lead to; none if they cannot be read. Free them with g_strfreev().
char **process_open_files(pid_t pid);

// What a path on that process's command line means here. The caller frees it.
char *process_resolve_path(pid_t pid, const char *path);

// A path to what that process would open now, even from inside a container. The caller frees it.
char *process_reach_path(pid_t pid, const char *path);

// Whether a network address means the same to that process as to this one.
bool process_shares_network(pid_t pid);
