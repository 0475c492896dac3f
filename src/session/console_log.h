// The guest's console lines, on their way from the process that watches them into the recording.
#pragma once

#include "recording/recorder.h"

typedef struct ConsoleLog ConsoleLog;

// Call it before that process is forked.
ConsoleLog *console_log_new(GError **error);
void console_log_free(ConsoleLog *log);

// For that process. Never waits. `time_ns` is from clock_now_ns().
void console_log_add(ConsoleLog *log, int64_t time_ns, const char *text, size_t length);

// Makes room while the start of the recording is awaited.
void console_log_forget_old(ConsoleLog *log);

// By clock_now_ns().
typedef struct {
    int64_t from_ns, to_ns; // of the lines to keep
    int64_t origin_ns;      // of the recording's times
} ConsoleWindow;

// Records the lines that have come. False if some in the window have had to be left out.
bool console_log_record(ConsoleLog *log, Recorder *recorder, const ConsoleWindow *window);
