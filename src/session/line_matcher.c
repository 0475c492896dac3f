#include "session/line_matcher.h"

#include <string.h>

static void try_patterns(LineMatcher *matcher, GRegexMatchFlags flags)
{
    if (matcher->length == 0 || !(matcher->patterns[0] || matcher->patterns[1]))
        return;
    g_autofree char *text = g_utf8_make_valid(matcher->text, (gssize)matcher->length);
    for (uint32_t i = 0; i < LINE_PATTERNS; i++) {
        if (!matcher->patterns[i] || matcher->reported[i] ||
            !g_regex_match(matcher->patterns[i], text, flags, NULL))
            continue;
        matcher->reported[i] = true;
        matcher->report(matcher->context, &(LineMatch){matcher->grown_ns, matcher->began_ns,
                                                       matcher->lines + 1, matcher->stream, i});
    }
}

void line_matcher_keep(LineMatcher *matcher)
{
    if (!matcher->keep || matcher->kept || matcher->length == 0)
        return;
    matcher->kept = true;
    matcher->keep(matcher->context, matcher->began_ns, matcher->text, matcher->length);
}

void line_matcher_end_line(LineMatcher *matcher)
{
    line_matcher_keep(matcher);
    matcher->kept = false;
    try_patterns(matcher, 0);
    matcher->lines++;
    if (memchr(matcher->reported, true, sizeof matcher->reported))
        matcher->report(matcher->context,
                        &(LineMatch){matcher->grown_ns, matcher->began_ns, matcher->lines,
                                     matcher->stream, LINE_ENDED});
    matcher->length = 0;
    matcher->escape = ESCAPE_NONE;
    matcher->unsettled = false;
    memset(matcher->reported, 0, sizeof matcher->reported);
}

static void append(LineMatcher *matcher, char byte, int64_t time_ns)
{
    if (matcher->length == 0)
        matcher->began_ns = time_ns;
    if (matcher->length == LINE_MAX_BYTES) {
        line_matcher_keep(matcher);
        try_patterns(matcher, G_REGEX_MATCH_PARTIAL_HARD);
        matcher->length = LINE_MAX_BYTES / 2;
        memcpy(matcher->text, matcher->text + matcher->length, matcher->length);
    }
    matcher->text[matcher->length++] = byte;
    matcher->grown_ns = time_ns;
    matcher->unsettled = true;
}

void line_matcher_feed(LineMatcher *matcher, const char *bytes, size_t count, int64_t time_ns)
{
    for (size_t i = 0; i < count; i++) {
        char byte = bytes[i];
        if (text_in_escape(&matcher->escape, byte))
            continue;
        if (byte == '\n' || byte == '\r')
            line_matcher_end_line(matcher);
        else if (byte == '\t' || !g_ascii_iscntrl(byte))
            append(matcher, byte, time_ns);
    }
    // So `run 1$` does not match while "run 10" is being written.
    try_patterns(matcher, G_REGEX_MATCH_PARTIAL_HARD);
}

void line_matcher_settle(LineMatcher *matcher, int64_t quiet_since_ns)
{
    if (!matcher->unsettled || matcher->grown_ns > quiet_since_ns)
        return;
    matcher->unsettled = false;
    try_patterns(matcher, 0);
}
