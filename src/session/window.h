// When a recording starts and stops: the start mark, then the delay, then sampling until the stop
// mark, the duration's end, the host command's end or Ctrl-C.
#pragma once

#include "session/line_watch.h"
#include "session/session.h"

typedef enum {
    WINDOW_START,
    WINDOW_STOP,
    WINDOW_EDGES,
} WindowEdge;

// As typed; NULL if not given.
typedef struct {
    char *duration;
    char *delay;
    char *lines[WINDOW_EDGES];
    char *functions[WINDOW_EDGES];
    char *log;
} WindowFlags;

typedef struct Window Window;

// Checks the flags, which must outlive it, and begins to watch. Call it before session_open(): it
// forks, and may redirect the output of the command in `options`. `host_command` may be NULL.
Window *window_new(const WindowFlags *flags, SessionOptions *options, char **host_command,
                   GError **error);

// Ends the host command if it still runs, and warns if it had failed.
void window_free(Window *window);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Window, window_free)

// Runs the host command, and lets the guest run until sampling is to start. Any other status than
// SESSION_GOING means that it never is, and the user has been told why, or `error` says.
SessionStatus window_await_start(Window *window, Session *session, GError **error);

// The rest is for after session_start().

// Whether sampling goes on, and until when it may before this is asked again.
bool window_is_open(Window *window, int64_t *next_look_ns);

// False for a sample that was taken before the start or after the stop mark.
bool window_admits(Window *window, const Sample *sample);

// After session_leave_guest(): stores the marks that came, and takes the time since the stop mark
// out of the session's totals. Returns a warning for the caller to free, or NULL.
char *window_close(Window *window, Recorder *recorder);

// After window_close(): what the time between the marks includes besides the workload, or NULL.
char *window_length_warning(const Window *window);
