// The flags that choose a guest and say how to sample it, for every command that does.
#pragma once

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
} SessionFlags;

void session_flags_clear(SessionFlags *flags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SessionFlags, session_flags_clear)

GOptionGroup *session_flags_guest_group(SessionFlags *flags);
GOptionGroup *session_flags_sampling_group(SessionFlags *flags);

// Checks the flags and what command_parse() left of the arguments. `options` borrows from both.
// `host_command` is what follows `--` when a running guest was chosen too, else NULL.
bool session_flags_resolve(const SessionFlags *flags, int argc, char **argv,
                           SessionOptions *options, char ***host_command, GError **error);

// A number from `low` to `high`; `fallback` if `text` is NULL.
bool session_flags_number(const char *flag, const char *text, double low, double high,
                          double fallback, double *number, GError **error);
