// Notices from a recording's last samples that the guest may have crashed, and then makes sure.
#pragma once

#include "session/session.h"

typedef struct CrashWatch CrashWatch;

CrashWatch *crash_watch_new(void);
void crash_watch_free(CrashWatch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CrashWatch, crash_watch_free)

void crash_watch_add(CrashWatch *watch, const Sample *sample);

// Ends the sampling, and appends a sentence for each fault loop or reset loop. It pauses the guest
// only if the samples look like a fault loop, and never under --max-pause 0.
void crash_watch_finish(CrashWatch *watch, Session *session, GPtrArray *warnings);

// A sentence if so many resets in that time are a loop, else NULL. The caller frees it.
char *crash_watch_reset_loop(const Session *session, int64_t span_ns);
