// Finds the lines of a console's output that match patterns, as the bytes arrive. It sees a line as
// a terminal would show it: without escape sequences, and ended by LF, CR or both.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

#define LINE_PATTERNS 2
// In place of a pattern: a line that matched has ended.
#define LINE_ENDED LINE_PATTERNS

typedef struct {
    int64_t time_ns;
    int64_t began_ns; // when its line did
    uint64_t line;    // from 1
    uint32_t stream;
    uint32_t pattern;
} LineMatch;

#define LINE_MAX_BYTES 8192

// Set the first five members, and zero the rest.
typedef struct {
    GRegex *const *patterns; // LINE_PATTERNS of them, of which some may be NULL
    uint32_t stream;
    void (*report)(void *context, const LineMatch *match); // once for a line and a pattern
    void *context;
    // Once for each line that is not empty, with the time of its first byte. May be NULL.
    void (*keep)(void *context, int64_t time_ns, const char *text, size_t length);

    char text[LINE_MAX_BYTES];
    size_t length;
    uint64_t lines; // that have ended
    EscapeState escape;
    bool reported[LINE_PATTERNS];
    bool unsettled;
    bool kept;
    int64_t began_ns, grown_ns;
} LineMatcher;

// A line that has not ended, such as a prompt, matches too, unless more text could undo that.
void line_matcher_feed(LineMatcher *matcher, const char *bytes, size_t count, int64_t time_ns);

// Tries the unfinished line as if it were whole, provided that it last grew before this time.
void line_matcher_settle(LineMatcher *matcher, int64_t quiet_since_ns);

void line_matcher_end_line(LineMatcher *matcher);

// Has the unfinished line kept as far as it goes.
void line_matcher_keep(LineMatcher *matcher);
