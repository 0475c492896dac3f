// One sitting with a guest: its images, its sampler, and the clock. What becomes of the samples is
// the command's business.
#pragma once

#include "recording/recorder.h"
#include "sampler/sampler.h"
#include "sampler/thread_watch.h"
#include "session/clock_choice.h"
#include "session/pacer.h"
#include "session/preroll.h"
#include "session/waiting_threads.h"

typedef struct {
    GuestChoice guest;
    char **image_specs;         // NULL for the guest's default images
    char **symbol_dirs;         // or NULL
    const SamplerKind *sampler; // NULL for the best
    double frequency;           // 0 for the sampler's default
    double max_pause;           // from 0 to 1
    ClockWish clock;
    CallGraph call_graph;
    uint32_t max_depth;
    TaskExpressions tasks;
    TraceChoice trace;
    bool by_instructions; // as in RecordingSetup
    bool witness;
    bool off_cpu;
    bool threads;                     // a snapshot is to show those that do not run too
    bool snapshot;                    // for snapshot_take() instead of session_start()
    char *mark_functions[MARK_COUNT]; // NULL for none
} SessionOptions;

typedef struct {
    Guest *guest; // NULL after session_leave_guest(), as is the sampler
    Sampler *sampler;
    ImageSet *images;
    Collector *collector;
    TaskSource *tasks;         // or NULL
    const char *tasks_warning; // once sampling has stopped; or NULL
    WaitingThreads *waiting;   // for a snapshot with `threads`; or NULL
    FunctionMarks *marks;      // or NULL
    const char *marks_warning; // or NULL
    const char *shortfall;     // the sampler's warning once it has stopped, or NULL
    RecordingSetup setup;      // without a command line
    GPtrArray *notes;          // what the user should hear before sampling starts
    RecordingTotals totals;
    uint64_t lost[LOSS_COUNT]; // totals.lost_samples, by cause
    int64_t start_ns;
    bool guest_paused;    // at the last look, by its owner; the recording's clock stands still
    uint32_t resets;      // since the session began
    uint64_t discarded;   // samples that the command did not keep
    GError *last_failure; // why session_stop_sampling() could not deliver the last samples, or NULL
    Pacer pacer;
    double max_pause;
    CallGraph call_graph;

    // The rest is for session.c alone.
    GStringChunk *strings;
    bool stopped;
    int64_t counted_until_ns;
    int64_t guest_paused_ns; // since when; 0 if it runs
    int64_t paused_before_ns;
    uint32_t resets_before;
    uint64_t lost_before[LOSS_COUNT];
    ThreadWatch *threads; // or NULL
    Preroll *preroll;
} Session;

// Reaches or starts the guest, opens the images and chooses the sampler. See guest_open().
Session *session_open(const SessionOptions *options, GError **error);
void session_free(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

// Whether it counts instructions or calls, rather than sample time.
bool session_counts(const Session *session);

// Starts sampling, and lets a started guest run if it does not yet.
bool session_start(Session *session, const SampleSink *sink, GError **error);

// For a start mark that is a function: samples already, and keeps what comes `delay_ns` after that
// mark. Once it has come, session_start() carries on from that moment.
bool session_start_early(Session *session, int64_t delay_ns, GError **error);

typedef enum {
    SESSION_GOING,
    SESSION_GUEST_ENDED,
    SESSION_FAILED
} SessionStatus;

// Samples until the deadline; before session_start(), only watches the guest.
SessionStatus session_run(Session *session, int64_t deadline_ns, GError **error);

// Delivers the last samples, and closes the sampler.
void session_stop_sampling(Session *session);

// Does that if need be, and lets go of the guest. The images and the collector stay.
void session_leave_guest(Session *session);
