// Starts `-- COMMAND`, and waits until the QEMU that it is or runs has come under qprof's control.
#pragma once

#include "host/terminal.h"
#include "qemu/guard/guard.h"
#include "qemu/qmp/qmp.h"

typedef struct Launch Launch;

// Call it before the command is run, since it notes the terminal's modes.
Launch *launch_new(Guard *guard, bool keep_running, Outputs outputs);

// Returns the connection to a QEMU that is held before its first instruction, and sets
// *plugin_absent to why it has no plugin, or NULL. From here on the guard ends the command.
// SIGINT, SIGTERM and SIGHUP end qprof during the wait, which a build can make long.
Qmp *launch_run(Launch *launch, char **command, const char *plugin_path, char **plugin_absent,
                GError **error);

// Lets the guest run. Only from now on does `keep_running` keep it.
bool launch_release(Launch *launch, Qmp *qmp, GError **error);

// Restores the terminal. Call it after guard_finish().
void launch_free(Launch *launch);
