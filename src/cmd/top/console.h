// Keeps the output of `-- COMMAND` off the table, in a file.
#pragma once

#include "base/error.h"

#define CONSOLE_STREAMS 3

typedef struct {
    int saved[CONSOLE_STREAMS];
} Console;

// Until console_restore(), children read nothing and write to the file, which is emptied first.
bool console_divert(Console *console, const char *path, GError **error);
void console_restore(Console *console);

// The last lines of the file, fit to print. Free them with g_strfreev().
char **console_tail(const char *path, unsigned line_count);
