#include "session/window.h"

#include "base/clock.h"
#include "cmd/common/command.h"
#include "cmd/common/progress.h"
#include "host/interrupt.h"
#include "session/host_command.h"

#define STEP_NS (20 * NS_PER_MS)
#define START_STEP_NS (500 * NS_PER_US)
#define STOP_STEP_NS (4 * NS_PER_MS)
// A guest that is ended at its stop mark would leave that line, often its result, unfinished.
#define LINE_END_PATIENCE_NS (250 * NS_PER_MS)
#define FIRST_REMINDER_NS (10 * NS_PER_SECOND)
#define FIRST_SAMPLE_PATIENCE_NS (100 * NS_PER_MS)
// A block takes tens of microseconds to translate, so one in this long is some percent of the time.
#define NOTABLE_TRANSLATION_GAP_NS NS_PER_MS

G_STATIC_ASSERT(WINDOW_EDGES == LINE_PATTERNS);
G_STATIC_ASSERT((int)WINDOW_START == MARK_START && (int)WINDOW_STOP == MARK_STOP);

// A kind of mark sets `awaited` in window_new(), and calls note_mark() from look_for_marks().
typedef struct {
    char *awaited;   // completes "waiting for"; NULL if this edge has no mark
    int64_t time_ns; // when it came, by clock_now_ns(); 0 until then
} Mark;

struct Window {
    const WindowFlags *flags;
    int64_t duration_ns; // 0 for no limit
    int64_t delay_ns;
    Session *session;
    Mark marks[WINDOW_EDGES];
    LineWatch *lines;
    LineMatch start_line;
    int64_t linger_until_ns; // for the rest of the stop mark's line
    int64_t looked_ns;
    int64_t waiting_since_ns;
    int64_t reminded_ns;
    char **host_arguments;
    HostCommand host_command;
    const char *ending; // why the window closes, where qprof chose that
};

static const char *const line_flags[WINDOW_EDGES] = {"--start-on", "--stop-on"};
static const char *const function_flags[WINDOW_EDGES] = {"--start-at", "--stop-at"};

static bool parse_time(const char *flag, const char *text, int64_t *ns, GError **error)
{
    double seconds = 0;
    if (text && !command_parse_seconds(flag, text, &seconds, error))
        return false;
    *ns = (int64_t)(seconds * NS_PER_SECOND);
    return true;
}

static bool parse_times(Window *window, GError **error)
{
    const WindowFlags *flags = window->flags;
    if (!parse_time("--duration", flags->duration, &window->duration_ns, error) ||
        !parse_time("--delay", flags->delay, &window->delay_ns, error))
        return false;
    return !flags->duration || window->duration_ns > 0 ||
           error_set(error, ERROR_USAGE, "--duration must be above 0; leave it out for no limit");
}

static bool parse_pattern(Window *window, WindowEdge edge, GRegex **pattern, GError **error)
{
    const char *text = window->flags->lines[edge];
    if (!text)
        return true;
    if (!*text || !g_utf8_validate(text, -1, NULL))
        return error_set(error, ERROR_USAGE, "%s needs a regular expression, in UTF-8",
                         line_flags[edge]);
    g_autoptr(GError) cause = NULL;
    *pattern = g_regex_new(text, 0, 0, &cause);
    if (!*pattern)
        return error_set(error, ERROR_USAGE, "%s: %s", line_flags[edge], cause->message);
    const char *log = window->flags->log;
    window->marks[edge].awaited =
        g_strdup_printf("a %s of %s that matches '%s'", log ? "new line" : "line",
                        log ? log : "the command's output", text);
    return true;
}

static bool watch_lines(Window *window, SessionOptions *options, GError **error)
{
    g_autoptr(GRegex) start = NULL;
    g_autoptr(GRegex) stop = NULL;
    const char *log = window->flags->log;
    if (!parse_pattern(window, WINDOW_START, &start, error) ||
        !parse_pattern(window, WINDOW_STOP, &stop, error))
        return false;
    if (!start && !stop)
        return !log || error_set(error, ERROR_USAGE, "--watch needs --start-on or --stop-on");
    if (!log && !options->guest.command && !window->host_arguments)
        return error_set(error, ERROR_USAGE,
                         "%s has no lines to look at. Name the guest's serial log with --watch "
                         "FILE, or give a command after --",
                         line_flags[start ? WINDOW_START : WINDOW_STOP]);
    window->lines = line_watch_start((GRegex *[]){start, stop}, log, error);
    if (window->lines)
        options->guest.outputs = line_watch_outputs(window->lines);
    return window->lines != NULL;
}

static bool parse_functions(Window *window, SessionOptions *options, GError **error)
{
    for (WindowEdge edge = 0; edge < WINDOW_EDGES; edge++) {
        char *name = window->flags->functions[edge];
        if (!name)
            continue;
        if (!*name)
            return error_set(error, ERROR_USAGE, "%s needs a function", function_flags[edge]);
        if (window->flags->lines[edge])
            return error_set(error, ERROR_USAGE, "give either %s or %s", line_flags[edge],
                             function_flags[edge]);
        options->mark_functions[edge] = name;
        window->marks[edge].awaited = g_strdup_printf("a call of %s", name);
    }
    return true;
}

Window *window_new(const WindowFlags *flags, SessionOptions *options, char **host_command,
                   GError **error)
{
    g_autoptr(Window) window = g_new0(Window, 1);
    window->flags = flags;
    window->host_arguments = host_command;
    if (!parse_times(window, error) || !parse_functions(window, options, error) ||
        !watch_lines(window, options, error))
        return NULL;
    return g_steal_pointer(&window);
}

void window_free(Window *window)
{
    g_autoptr(GError) failure = NULL;
    bool failed = window->host_arguments && !host_command_finish(&window->host_command, &failure);
    line_watch_free(window->lines);
    if (failed && !interrupt_requested())
        command_warn("%s: %s", window->host_arguments[0], failure->message);
    for (WindowEdge edge = 0; edge < WINDOW_EDGES; edge++)
        g_free(window->marks[edge].awaited);
    g_free(window);
}

static bool is_pending(const Window *window, WindowEdge edge)
{
    return window->marks[edge].awaited && !window->marks[edge].time_ns;
}

// The first start mark counts, and the first stop mark after it. Returns whether this one does.
static bool note_mark(Window *window, WindowEdge edge, int64_t time_ns)
{
    bool too_early = edge == WINDOW_STOP && (is_pending(window, WINDOW_START) ||
                                             time_ns < window->marks[WINDOW_START].time_ns);
    if (too_early || !is_pending(window, edge))
        return false;
    window->marks[edge].time_ns = time_ns;
    return true;
}

static void look_for_lines(Window *window)
{
    LineMatch match;
    while (window->lines && line_watch_next(window->lines, &match)) {
        if (match.line == window->start_line.line && match.stream == window->start_line.stream)
            continue;
        if (match.pattern == LINE_ENDED)
            window->linger_until_ns = 0;
        else if (!note_mark(window, match.pattern, match.time_ns))
            continue;
        if (match.pattern == WINDOW_START)
            window->start_line = match;
        else if (match.pattern == WINDOW_STOP)
            window->linger_until_ns = match.time_ns + LINE_END_PATIENCE_NS;
    }
}

static void look_for_function(Window *window, WindowEdge edge)
{
    int64_t time_ns = window->flags->functions[edge]
                          ? function_marks_time(window->session->marks, (MarkRole)edge)
                          : 0;
    if (time_ns)
        note_mark(window, edge, time_ns);
}

static void look_for_marks(Window *window)
{
    window->looked_ns = clock_now_ns();
    look_for_function(window, WINDOW_START);
    look_for_lines(window);
    look_for_function(window, WINDOW_STOP);
}

static void look_a_last_time(Window *window)
{
    if (window->lines)
        line_watch_catch_up(window->lines);
    look_for_marks(window);
}

// The mark, with the likeliest reason for its absence.
static char *describe_missing(const Window *window, WindowEdge edge)
{
    const FunctionMarks *functions = window->session->marks;
    if (functions && function_marks_lack_offset(functions, (MarkRole)edge))
        return g_strconcat(window->marks[edge].awaited,
                           " (no sample has shown where its file is loaded; give -k FILE@OFFSET)",
                           NULL);
    const char *log = window->flags->lines[edge] ? window->flags->log : NULL;
    bool absent = log && !g_file_test(log, G_FILE_TEST_EXISTS);
    return g_strconcat(window->marks[edge].awaited, absent ? " (there is no such file)" : "", NULL);
}

// Reminders come ever more rarely.
static void remind(Window *window, WindowEdge edge)
{
    int64_t waited_ns = clock_now_ns() - window->waiting_since_ns;
    if (!is_pending(window, edge) || waited_ns < MAX(FIRST_REMINDER_NS, 3 * window->reminded_ns))
        return;
    window->reminded_ns = waited_ns;
    g_autofree char *missing = describe_missing(window, edge);
    progress_clear();
    command_note("after %.0f s, still waiting for %s; Ctrl-C %s", (double)waited_ns / NS_PER_SECOND,
                 missing, edge == WINDOW_START ? "gives up" : "stops and keeps the samples");
}

static void begin_waiting(Window *window)
{
    window->waiting_since_ns = clock_now_ns();
    window->reminded_ns = 0;
}

static bool is_ending(Window *window)
{
    look_for_marks(window);
    if (window->ending)
        return true;
    if (window->marks[WINDOW_STOP].time_ns && clock_now_ns() >= window->linger_until_ns)
        window->ending = "the stop mark came";
    else if (interrupt_requested())
        window->ending = "qprof was interrupted";
    else if (host_command_ended(&window->host_command))
        window->ending = "the command ended";
    return window->ending != NULL;
}

static const char *why_ended(const Window *window)
{
    if (window->marks[WINDOW_STOP].time_ns)
        return "the stop mark came";
    return window->ending ? window->ending : "the guest ended";
}

// No file is written, so a script must not go on to read an earlier one.
static SessionStatus explain_no_start(Window *window, GError **error)
{
    look_a_last_time(window);
    if (!is_pending(window, WINDOW_START) && window->delay_ns) {
        command_warn("the end came before --delay was over, so nothing was recorded");
        return SESSION_GUEST_ENDED;
    }
    g_autofree char *missing = describe_missing(window, WINDOW_START);
    g_autofree char *text =
        is_pending(window, WINDOW_START)
            ? g_strdup_printf("the start mark never came, so nothing was recorded: %s before "
                              "there was %s",
                              why_ended(window), missing)
            : g_strdup_printf("%s right after the start mark, so nothing was recorded; make the "
                              "workload longer",
                              why_ended(window));
    if (interrupt_requested()) {
        command_warn("%s", text);
        return SESSION_GUEST_ENDED;
    }
    error_set(error, ERROR_FAILED, "%s", text);
    return SESSION_FAILED;
}

static SessionStatus wait_for_start(Window *window, GError **error)
{
    const Mark *start = &window->marks[WINDOW_START];
    while (!is_ending(window) && !window->marks[WINDOW_STOP].time_ns) {
        int64_t now_ns = clock_now_ns();
        int64_t until_ns = now_ns + START_STEP_NS;
        if (!is_pending(window, WINDOW_START)) {
            int64_t due_ns = MAX(start->time_ns, window->waiting_since_ns) + window->delay_ns;
            if (now_ns >= due_ns)
                return SESSION_GOING;
            until_ns = MIN(due_ns, now_ns + STEP_NS);
        }
        remind(window, WINDOW_START);
        SessionStatus status = session_run(window->session, until_ns, error);
        if (status != SESSION_GOING)
            return status;
    }
    return SESSION_GUEST_ENDED;
}

// The plugin takes no samples until its timer has woken and QEMU has dropped its translated code. A
// short window could be over by then. By its own clock an idle guest gives none, hence the limit.
static bool await_first_sample(Session *session, GError **error)
{
    int64_t until_ns = clock_now_ns() + FIRST_SAMPLE_PATIENCE_NS;
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && !session_counts(session) && !session->guest_paused &&
           collector_cpu_count(session->collector) == 0 && clock_now_ns() < until_ns)
        status = session_run(session, clock_now_ns() + START_STEP_NS, error);
    return status != SESSION_FAILED;
}

// A function's mark is armed before anything runs that could cause it.
static bool await_functions(Window *window, GError **error)
{
    Session *session = window->session;
    if (session->marks_warning)
        command_warn("%s", session->marks_warning);
    if (!window->flags->functions[WINDOW_START])
        return true;
    // Sampling releases a started guest. In one that runs already, it has to be under way first.
    bool held = session->guest->started;
    if (held)
        function_marks_await(session->marks, MARK_START);
    if (!session_start_early(session, window->delay_ns, error))
        return false;
    if (held)
        return true;
    if (!await_first_sample(session, error))
        return false;
    function_marks_await(session->marks, MARK_START);
    return true;
}

// Whether the samples since the start mark are at hand, however soon the end came.
static bool has_begun_at_function(Window *window)
{
    look_for_marks(window);
    int64_t stop_ns = window->marks[WINDOW_STOP].time_ns;
    return window->flags->functions[WINDOW_START] && !is_pending(window, WINDOW_START) &&
           window->marks[WINDOW_START].time_ns + window->delay_ns <=
               (stop_ns ? stop_ns : clock_now_ns());
}

SessionStatus window_await_start(Window *window, Session *session, GError **error)
{
    window->session = session;
    const char *awaited = window->marks[WINDOW_START].awaited;
    // The note comes before a started guest's output, and is true of a running one when it is read.
    bool held = session->guest->started;
    if (awaited && held)
        command_note("waiting for %s", awaited);
    if (!await_functions(window, error))
        return SESSION_FAILED;
    if (awaited && !held)
        command_note("waiting for %s", awaited);
    window->host_command.outputs = window->lines ? line_watch_outputs(window->lines) : (Outputs){0};
    if (window->host_arguments &&
        !host_command_start(&window->host_command, window->host_arguments, error))
        return SESSION_FAILED;
    if (awaited || window->delay_ns) {
        if (!guest_release(session->guest, error))
            return SESSION_FAILED;
        begin_waiting(window);
        SessionStatus status = wait_for_start(window, error);
        if (status == SESSION_GUEST_ENDED && has_begun_at_function(window))
            status = SESSION_GOING;
        if (status != SESSION_GOING)
            return status == SESSION_FAILED ? status : explain_no_start(window, error);
    }
    if (session->marks && !window->flags->functions[WINDOW_START])
        function_marks_await(session->marks, MARK_STOP);
    begin_waiting(window);
    return SESSION_GOING;
}

bool window_is_open(Window *window, int64_t *next_look_ns)
{
    if (is_ending(window))
        return false;
    int64_t now_ns = clock_now_ns();
    int64_t end_ns =
        window->duration_ns ? window->session->start_ns + window->duration_ns : INT64_MAX;
    if (now_ns >= end_ns) {
        window->ending = "--duration was over";
        return false;
    }
    remind(window, WINDOW_STOP);
    *next_look_ns =
        MIN(end_ns, now_ns + (window->marks[WINDOW_STOP].awaited ? STOP_STEP_NS : STEP_NS));
    return true;
}

bool window_admits(Window *window, const Sample *sample)
{
    int64_t time_ns = window->session->start_ns + sample->time_ns;
    if (is_pending(window, WINDOW_STOP) && time_ns > window->looked_ns)
        look_for_marks(window);
    int64_t stop_ns = window->marks[WINDOW_STOP].time_ns;
    return sample->time_ns >= 0 && (!stop_ns || time_ns <= stop_ns);
}

char *window_close(Window *window, Recorder *recorder)
{
    Session *session = window->session;
    // Where qprof chose the end, a mark that comes while it lets go of the guest is too late.
    if (!window->ending || window->host_command.ended)
        look_a_last_time(window);
    else if (window->lines)
        line_watch_catch_up(window->lines);

    if (window->marks[WINDOW_START].time_ns)
        recorder_add_mark(recorder, 0, "start");
    int64_t stop_ns = window->marks[WINDOW_STOP].time_ns;
    if (stop_ns) {
        int64_t length_ns = MAX(stop_ns - session->start_ns, 0);
        recorder_add_mark(recorder, length_ns, "stop");
        session->totals.elapsed_ns = MIN(session->totals.elapsed_ns, length_ns);
    }
    if (!is_pending(window, WINDOW_STOP))
        return NULL;
    g_autofree char *missing = describe_missing(window, WINDOW_STOP);
    return g_strdup_printf("the stop mark never came: %s before there was %s. The samples until "
                           "then are kept",
                           why_ended(window), missing);
}

char *window_length_warning(const Window *window)
{
    const Session *session = window->session;
    int64_t start_ns = window->marks[WINDOW_START].time_ns;
    int64_t stop_ns = window->marks[WINDOW_STOP].time_ns;
    // The count would include the delay, which is not part of the length.
    if (!session->marks || !start_ns || !stop_ns || window->delay_ns || session_counts(session))
        return NULL;
    uint64_t blocks = function_marks_retranslated(session->marks);
    if (blocks <= (uint64_t)(stop_ns - start_ns) / NOTABLE_TRANSLATION_GAP_NS)
        return NULL;
    return g_strdup_printf("the %.2f ms between the marks, and their samples, include QEMU's "
                           "translation of %" G_GUINT64_FORMAT " blocks of code, since it drops "
                           "all translated code when qprof attaches; put the marks around many "
                           "repetitions, or start the guest by `qprof record -- COMMAND`",
                           (double)(stop_ns - start_ns) / NS_PER_MS, blocks);
}
