// How code that runs for a long time speaks to the user meanwhile. The command fills it in, since
// nothing below src/cmd prints.
#pragma once

#include "session/session.h"

typedef struct {
    void (*note)(const char *format, ...) G_GNUC_PRINTF(1, 2);
    void (*warn)(const char *format, ...) G_GNUC_PRINTF(1, 2);
    void (*show_progress)(const Session *session);
    void (*clear_progress)(void);
    void (*summarize)(const Session *session); // once sampling is over
} Reporter;
