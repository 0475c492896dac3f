// A command on the host, during which a running guest is recorded.
#pragma once

#include "base/error.h"
#include "host/terminal.h"

typedef struct {
    Outputs outputs; // may be set before it starts
    const char *name;
    GPid pid; // 0 if none is running
    bool ended;
    int wait_status;
} HostCommand;

// `arguments` must outlive the command.
bool host_command_start(HostCommand *command, char **arguments, GError **error);

// Whether it has ended, which is never so for one that was not started.
bool host_command_ended(HostCommand *command);

// Ends it if it still runs. If it had failed by itself, and not through Ctrl-C, returns a warning
// for the caller to free; else NULL.
char *host_command_finish(HostCommand *command);
