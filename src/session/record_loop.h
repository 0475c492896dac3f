// Samples a session into a recording until its triggers say stop, and adds the warnings that the
// recording's readers need.
#pragma once

#include "session/triggers.h"

// Call it after triggers_await_start(). It lets go of the guest. If sampling fails, the samples
// until then are still written.
bool record_loop_run(Session *session, Triggers *triggers, const char *path,
                     const char *command_line, const Reporter *reporter, GError **error);
