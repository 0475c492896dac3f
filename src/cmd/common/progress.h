// What a command says about a session on standard error: before, during and after sampling.
#pragma once

#include "session/reporter.h"

// The sampler, and why it is not a better one.
void progress_begin(const Session *session);

// Rewrites one line, if standard error is a terminal. Where a started guest has its console
// there, the progress goes into the window's title instead.
void progress_update(const Session *session);
void progress_clear(void);

// The rate reached and the time paused.
void progress_end(const Session *session);

// These functions, with command_note() and command_warn().
extern const Reporter progress_reporter;
