// What the two threads of `qprof top` share. The main one samples; the other shows.
//
// Each atomic member below has one writer, except `ready_to_suspend`.
//
// To end:     the main thread lets go of the guest and sets `ended`. The last table stays until the
//             showing thread sets `returned`, Ctrl-C comes, or the duration is over. The main
//             thread then sets `leaving`, and joins the other.
// On Ctrl-Z:  the showing thread sets `ready_to_suspend` and waits. The main thread suspends qprof
//             between two samples, and clears the flag once qprof runs again.
#pragma once

#include <stdatomic.h>

#include "profile/live.h"
#include "view/report.h"

typedef struct {
    Live *live;
    Filter filter;
    ReportOptions report;
    bool json;
    bool consume; // each plain table begins where the last one ended
    int64_t interval_ns;
    int64_t end_ns;         // INT64_MAX without --duration
    const char *output;     // NULL if none was named
    const char *console;    // the file with the command's output; NULL without a command
    char **source_folders;  // or NULL
    const GPtrArray *notes; // the session's

    // From the thread that samples.
    atomic_bool guest_paused;
    const char *_Atomic ended; // why no more samples will come, or NULL
    atomic_bool leaving;       // the other thread is to return

    // From the thread that shows.
    atomic_bool ready_to_suspend; // cleared once qprof runs again
    atomic_bool returned;
} Top;

// The two ways of showing. Each returns when there is no more to show.
bool top_screen_run(Top *top, GError **error);
bool top_plain_run(Top *top, GError **error);
