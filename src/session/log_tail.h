// Follows a log by its name: it may appear later, be emptied, be written anew or be replaced.
#pragma once

#include "base/error.h"
#include "session/line_matcher.h"

#define LOG_TAIL_REMEMBERED 256

typedef struct {
    const char *path;
    off_t offset;
    // The bytes before the offset. Once the file has others there, it is a new log.
    char last[LOG_TAIL_REMEMBERED];
    size_t last_count;
} LogTail;

// Skips what the file holds by now.
bool log_tail_begin(LogTail *tail, const char *path, GError **error);

// Feeds the matcher what has been added.
void log_tail_read(LogTail *tail, LineMatcher *matcher);
