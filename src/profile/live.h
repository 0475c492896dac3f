// The latest samples of a session that is still going, as a profile.
//
// One thread adds samples and never waits for more than a list operation. Another takes a span
// of them and does the slow work. Old samples are dropped, so memory and that work are bounded.
#pragma once

#include "profile/profile.h"
#include "unwind/code_cache.h"

typedef struct Live Live;

// Keeps `window_ns` of the guest's running time, or less if that would take more than
// LIVE_MAX_BYTES. What the pointers lead to must outlive it.
#define LIVE_MAX_BYTES (64u << 20)
Live *live_new(const RecordingSetup *setup, ImageSet *images, const CodeCache *pages,
               int64_t window_ns);
void live_free(Live *live);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Live, live_free)

// For the thread that samples. Samples can be taken once they are published. `now_ns` is on the
// samples' clock.
void live_add_sample(Live *live, const Sample *sample);
void live_publish(Live *live, int64_t now_ns, const RecordingTotals *totals);

// Forgets what has been published.
void live_reset(Live *live);

// A whole recording of the window as it was at one moment.
typedef struct {
    GPtrArray *pieces; // for output_save()
    Profile *profile;
} LiveSpan;

void live_span_clear(LiveSpan *span);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LiveSpan, live_span_clear)

// Replaces *span, unless it fails. With `consume`, the next span begins where this one ends.
bool live_take(Live *live, bool consume, LiveSpan *span, GError **error);
