// Makes text from files and guests safe to show.
#pragma once

// A copy in valid UTF-8, with control characters, direction overrides and stray bytes spelt out
// as \xNN. The caller frees it.
char *text_printable(const char *text);

// The same, but line feeds stay: for messages of several lines.
char *text_printable_lines(const char *text);
