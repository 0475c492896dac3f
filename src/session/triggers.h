// Decides when a recording starts and stops. A trigger is a line of output that matches a pattern,
// or the guest's entry into a function. The user's messages and the recording call it a mark.
//
//   WAITING --start trigger--> DELAYING --delay over--> SAMPLING --stop trigger--> DRAINING
//      |                          |                        |                          |
//      +-----------+--------------+                        +-----------+--------------+
//                  | an end, or the stop trigger                       | an end, -d, or drained
//                  v                                                   v
//            NEVER STARTED                                          FINISHED
//
// An end is Ctrl-C, the exit of the host command, or the end of the guest.
//
// WAITING   The guest runs. Without a start trigger, this state is skipped. Only the first start
//           trigger counts, and only the first stop trigger after it.
// DELAYING  The delay counts from the start trigger. Without a delay, this state is skipped.
// SAMPLING  Samples are kept. If the start trigger is a function, the sampler has run since
//           WAITING, so the samples after the trigger exist even if an end came before qprof saw
//           it.
// DRAINING  Later samples are dropped. It lasts until the line that matched is complete, a quarter
//           of a second at most. After a function, it is skipped.
//
// triggers_await_start() leads from WAITING to SAMPLING or NEVER STARTED, and triggers_poll() from
// there to FINISHED. The state is not stored: it follows from the times at which the triggers
// fired. Other processes note those times (see line_watch.h and function_marks.h), but only the
// thread that calls these functions reads them and changes the state.
#pragma once

#include "session/reporter.h"

typedef enum {
    TRIGGER_START,
    TRIGGER_STOP,
    TRIGGER_COUNT,
} TriggerRole;

// Each role has a pattern, a function or neither.
typedef struct {
    GRegex *patterns[TRIGGER_COUNT];
    char *functions[TRIGGER_COUNT];
    const char *log;    // where to look for the patterns; NULL for the command's output
    bool keeps_console; // the lines of that log, or else of a guest that qprof starts
    int64_t delay_ns;
    int64_t duration_ns; // 0 for no limit
    char **host_command; // runs on the host meanwhile; or NULL
} TriggerOptions;

typedef struct Triggers Triggers;

// Begins to watch. `options` must outlive it. Call it before session_open(): it forks, and adds to
// `session_options` the functions to watch and where the guest's output must go.
Triggers *triggers_new(const TriggerOptions *options, SessionOptions *session_options,
                       const Reporter *reporter, GError **error);

// Ends the host command if it still runs, and warns if it had failed.
void triggers_free(Triggers *triggers);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Triggers, triggers_free)

// Starts the host command, and lets the guest run until sampling is to start. Any other status than
// SESSION_GOING means that it never is, and the user has been told why, or `error` says.
SessionStatus triggers_await_start(Triggers *triggers, Session *session, GError **error);

// The rest is for after session_start().

// Whether sampling goes on. If so, call it again by *next_poll_ns.
bool triggers_poll(Triggers *triggers, int64_t *next_poll_ns);

// False for a time of the recording that is before the start or after the stop trigger.
bool triggers_admit(Triggers *triggers, int64_t since_start_ns);

// Records the console's new lines. False if some have had to be left out.
bool triggers_record_console(Triggers *triggers, Recorder *recorder);

// After session_leave_guest(): records a mark for each trigger that fired, and takes the time since
// the stop trigger out of the session's totals. Returns a warning for the caller to free, or NULL.
char *triggers_finish(Triggers *triggers, Recorder *recorder);

// After triggers_finish(): what the time between the two includes besides the workload, or NULL.
char *triggers_length_warning(const Triggers *triggers);
