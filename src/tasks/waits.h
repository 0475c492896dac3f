// The times between one thread's runs, from a recording's spans.
#pragma once

#include "profile/profile.h"

typedef struct {
    int64_t start_ns, end_ns;
    uint32_t sample; // that ends the run before it
    bool preempted;
    bool open; // the thread never ran again
} Wait;

typedef struct {
    GArray *waits;  // of Wait
    GArray *pauses; // of the Spans for which the guest stood still
    int64_t end_ns; // of the recording
} Waits;

Waits waits_find(const Profile *profile);
void waits_clear(Waits *waits);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Waits, waits_clear)

// The recording's end, by the clock that goes on through pauses.
int64_t waits_end_ns(const Profile *profile);

// The part of that time which lies within the recording, and in no pause.
uint64_t waits_measure(const Waits *waits, int64_t from_ns, int64_t to_ns);
