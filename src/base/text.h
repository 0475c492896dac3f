// Makes text from files and guests safe to show.
#pragma once

#include <glib.h>
#include <stdbool.h>

// A copy in valid UTF-8, with control characters, direction overrides and stray bytes spelt out
// as \xNN. The caller frees it.
char *text_printable(const char *text);

// The same, but line feeds stay: for messages of several lines.
char *text_printable_lines(const char *text);

// As one word for a shell, in quotes only if it needs them. The caller frees it.
char *text_shell_word(const char *text);

// The same, after text_printable(): for a command that is shown to the user.
char *text_printable_word(const char *text);

// How far a stream is into one of a terminal's escape sequences. It starts at ESCAPE_NONE.
typedef enum {
    ESCAPE_NONE,
    ESCAPE_BEGUN,      // after ESC, up to a final byte
    ESCAPE_PARAMETERS, // after ESC [, up to a letter
    ESCAPE_STRING,     // after ESC ], up to BEL or the next ESC
} EscapeState;

// Steps over the stream's next byte, and returns whether it is part of an escape sequence.
// The end of a line ends any sequence, so that a broken one cannot hide the lines after it.
bool text_in_escape(EscapeState *state, char byte);

// Removes the escape sequences, such as colours and cursor moves, in place.
void text_strip_escapes(GString *text);
