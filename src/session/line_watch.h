// Watches a log, or a command's output, for lines that match, and notes when each came.
//
// A process of its own does that, and passes the output on. So the command never waits for qprof,
// and keeps its output when qprof has gone. Where qprof writes to a terminal, the command writes
// to a pseudo-terminal. Its input is not touched.
#pragma once

#include "base/error.h"
#include "host/terminal.h"
#include "session/console_log.h"
#include "session/line_matcher.h"

typedef struct LineWatch LineWatch;

// Watches `log`, or if that is NULL, what is written to line_watch_outputs(). It forks, so call it
// before any thread is started. Unless `console` is NULL, it gets the log's lines, or those of
// standard output.
LineWatch *line_watch_start(GRegex *const patterns[LINE_PATTERNS], const char *log,
                            ConsoleLog *console, GError **error);
void line_watch_free(LineWatch *watch);

// What the command is to write to.
Outputs line_watch_outputs(const LineWatch *watch);

// Takes the next match, if there is one. Never waits.
bool line_watch_next(LineWatch *watch, LineMatch *match);

// Waits briefly until all that has been written is passed on and matched, unfinished lines too.
void line_watch_catch_up(LineWatch *watch);
