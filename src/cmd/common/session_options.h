// The flags that choose a guest and say how to sample it, for every command that does.
#pragma once

#include "cmd/common/options.h"
#include "session/session.h"

// The flags' text, as given.
typedef struct {
    char *qmp;
    char *gdb;
    char *pid;
    gboolean keep_running;
    char **kernels;
    char **symbol_dirs;
    char *event;
    char *sampler;
    char *clock;
    char *frequency;
    char *call_graph;
    char *max_stack;
    char *max_pause;
    char *task_name;
    char *task_id;
    gboolean witness;
} SessionFlags;

#define SESSION_GUEST_HEADING "The guest (default: the one QEMU that you are running)"

// Both fill in a SessionFlags.
extern const Option session_guest_options[];
extern const Option session_sampling_options[];

// Checks the flags and the operands. `options` borrows from both.
// `host_command` is what follows `--` when a running guest was chosen too, else NULL.
bool session_flags_resolve(const SessionFlags *flags, int argc, char **argv,
                           SessionOptions *options, char ***host_command, GError **error);
