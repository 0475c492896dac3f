#include "session/triggers.h"

#include "base/clock.h"
#include "host/interrupt.h"
#include "session/console_log.h"
#include "session/host_command.h"
#include "session/line_watch.h"

#define STEP_NS (20 * NS_PER_MS)
#define START_STEP_NS (500 * NS_PER_US)
#define STOP_STEP_NS (4 * NS_PER_MS)
// A guest that is ended at its stop trigger would leave that line, often its result, unfinished.
#define LINE_END_PATIENCE_NS (250 * NS_PER_MS)
#define FIRST_REMINDER_NS (10 * NS_PER_SECOND)
#define FIRST_SAMPLE_PATIENCE_NS (100 * NS_PER_MS)
// A block takes tens of microseconds to translate, so one in this long is some percent of the time.
#define NOTABLE_TRANSLATION_GAP_NS NS_PER_MS

G_STATIC_ASSERT(TRIGGER_COUNT == LINE_PATTERNS);
G_STATIC_ASSERT((int)TRIGGER_START == MARK_START && (int)TRIGGER_STOP == MARK_STOP);

// A kind of trigger sets `awaited` in triggers_new(), and calls fire() from check_triggers().
typedef struct {
    char *awaited;   // completes "waiting for"; NULL if this role has no trigger
    int64_t time_ns; // when it fired, by clock_now_ns(); 0 until then
} Trigger;

struct Triggers {
    const TriggerOptions *options;
    const Reporter *reporter;
    Session *session;
    Trigger of[TRIGGER_COUNT];
    ConsoleLog *console;    // or NULL
    LineWatch *lines;       // NULL without that or a pattern
    LineMatch start_line;   // the stop pattern must match a later one
    int64_t drain_until_ns; // for the rest of the stop trigger's line
    int64_t checked_ns;     // when check_triggers() last ran
    int64_t waiting_since_ns;
    int64_t reminded_ns; // how long the wait had been at the last reminder
    HostCommand host_command;
    const char *ending; // why the recording ends, unless the guest ended it
};

static char *describe_awaited(const TriggerOptions *options, TriggerRole role)
{
    if (options->functions[role])
        return g_strdup_printf("a call of %s", options->functions[role]);
    if (!options->patterns[role])
        return NULL;
    const char *log = options->log;
    return g_strdup_printf("a %s of %s that matches '%s'", log ? "new line" : "line",
                           log ? log : "the command's output",
                           g_regex_get_pattern(options->patterns[role]));
}

Triggers *triggers_new(const TriggerOptions *options, SessionOptions *session_options,
                       const Reporter *reporter, GError **error)
{
    g_autoptr(Triggers) triggers = g_new0(Triggers, 1);
    triggers->options = options;
    triggers->reporter = reporter;
    for (TriggerRole role = 0; role < TRIGGER_COUNT; role++) {
        triggers->of[role].awaited = describe_awaited(options, role);
        session_options->mark_functions[role] = options->functions[role];
    }
    if (options->keeps_console && (options->log || session_options->guest.command) &&
        !(triggers->console = console_log_new(error)))
        return NULL;
    if (options->patterns[TRIGGER_START] || options->patterns[TRIGGER_STOP] || triggers->console) {
        triggers->lines =
            line_watch_start(options->patterns, options->log, triggers->console, error);
        if (!triggers->lines)
            return NULL;
        triggers->host_command.outputs = line_watch_outputs(triggers->lines);
        session_options->guest.outputs = line_watch_outputs(triggers->lines);
    }
    return g_steal_pointer(&triggers);
}

void triggers_free(Triggers *triggers)
{
    g_autofree char *failure = host_command_finish(&triggers->host_command);
    line_watch_free(triggers->lines);
    g_clear_pointer(&triggers->console, console_log_free);
    if (failure)
        triggers->reporter->warn("%s", failure);
    for (TriggerRole role = 0; role < TRIGGER_COUNT; role++)
        g_free(triggers->of[role].awaited);
    g_free(triggers);
}

static bool is_pending(const Triggers *triggers, TriggerRole role)
{
    return triggers->of[role].awaited && !triggers->of[role].time_ns;
}

// Returns whether it counts: only the first start does, and the first stop after that.
static bool fire(Triggers *triggers, TriggerRole role, int64_t time_ns)
{
    bool too_early = role == TRIGGER_STOP && (is_pending(triggers, TRIGGER_START) ||
                                              time_ns < triggers->of[TRIGGER_START].time_ns);
    if (too_early || !is_pending(triggers, role))
        return false;
    triggers->of[role].time_ns = time_ns;
    return true;
}

static void check_lines(Triggers *triggers)
{
    LineMatch match;
    while (triggers->lines && line_watch_next(triggers->lines, &match)) {
        if (match.line == triggers->start_line.line && match.stream == triggers->start_line.stream)
            continue;
        if (match.pattern == LINE_ENDED)
            triggers->drain_until_ns = 0;
        else if (!fire(triggers, match.pattern, match.time_ns))
            continue;
        if (match.pattern == TRIGGER_START)
            triggers->start_line = match;
        else if (match.pattern == TRIGGER_STOP)
            triggers->drain_until_ns = match.time_ns + LINE_END_PATIENCE_NS;
    }
}

static void check_function(Triggers *triggers, TriggerRole role)
{
    int64_t time_ns = triggers->options->functions[role]
                          ? function_marks_time(triggers->session->marks, (MarkRole)role)
                          : 0;
    if (time_ns)
        fire(triggers, role, time_ns);
}

static void check_triggers(Triggers *triggers)
{
    triggers->checked_ns = clock_now_ns();
    check_function(triggers, TRIGGER_START);
    check_lines(triggers);
    check_function(triggers, TRIGGER_STOP);
}

static void check_a_last_time(Triggers *triggers)
{
    if (triggers->lines)
        line_watch_catch_up(triggers->lines);
    check_triggers(triggers);
}

// What is awaited, with the likeliest reason that it has not come.
static char *describe_missing(const Triggers *triggers, TriggerRole role)
{
    const FunctionMarks *functions = triggers->session->marks;
    if (functions && function_marks_lack_offset(functions, (MarkRole)role))
        return g_strconcat(triggers->of[role].awaited,
                           " (no sample has shown where its file is loaded; give -k FILE@OFFSET)",
                           NULL);
    const char *log = triggers->options->patterns[role] ? triggers->options->log : NULL;
    bool absent = log && !g_file_test(log, G_FILE_TEST_EXISTS);
    return g_strconcat(triggers->of[role].awaited, absent ? " (there is no such file)" : "", NULL);
}

// Tells the user what is still awaited, each time after three times as long a wait.
static void remind(Triggers *triggers, TriggerRole role)
{
    int64_t waited_ns = clock_now_ns() - triggers->waiting_since_ns;
    if (!is_pending(triggers, role) ||
        waited_ns < MAX(FIRST_REMINDER_NS, 3 * triggers->reminded_ns))
        return;
    triggers->reminded_ns = waited_ns;
    g_autofree char *missing = describe_missing(triggers, role);
    triggers->reporter->clear_progress();
    triggers->reporter->note("after %.0f s, still waiting for %s; Ctrl-C %s",
                             (double)waited_ns / NS_PER_SECOND, missing,
                             role == TRIGGER_START ? "gives up" : "stops and keeps the samples");
}

static void begin_waiting(Triggers *triggers)
{
    triggers->waiting_since_ns = clock_now_ns();
    triggers->reminded_ns = 0;
}

static bool is_ending(Triggers *triggers)
{
    check_triggers(triggers);
    if (triggers->ending)
        return true;
    if (triggers->of[TRIGGER_STOP].time_ns && clock_now_ns() >= triggers->drain_until_ns)
        triggers->ending = "the stop mark came";
    else if (interrupt_requested())
        triggers->ending = "qprof was interrupted";
    else if (host_command_ended(&triggers->host_command))
        triggers->ending = "the command ended";
    return triggers->ending != NULL;
}

static const char *why_ended(const Triggers *triggers)
{
    if (triggers->of[TRIGGER_STOP].time_ns)
        return "the stop mark came";
    return triggers->ending ? triggers->ending : "the guest ended";
}

// No file is written. Unless the user gave up or asked for a delay, that is an error, so that a
// script does not go on to read an earlier recording.
static SessionStatus explain_no_start(Triggers *triggers, GError **error)
{
    check_a_last_time(triggers);
    if (!is_pending(triggers, TRIGGER_START) && triggers->options->delay_ns) {
        triggers->reporter->warn("the end came before --delay was over, so nothing was recorded");
        return SESSION_GUEST_ENDED;
    }
    g_autofree char *missing = describe_missing(triggers, TRIGGER_START);
    g_autofree char *text =
        is_pending(triggers, TRIGGER_START)
            ? g_strdup_printf("the start mark never came, so nothing was recorded: %s before "
                              "there was %s",
                              why_ended(triggers), missing)
            : g_strdup_printf("%s right after the start mark, so nothing was recorded; make the "
                              "workload longer",
                              why_ended(triggers));
    if (interrupt_requested()) {
        triggers->reporter->warn("%s", text);
        return SESSION_GUEST_ENDED;
    }
    error_set(error, ERROR_FAILED, "%s", text);
    return SESSION_FAILED;
}

static SessionStatus wait_for_start(Triggers *triggers, GError **error)
{
    const Trigger *start = &triggers->of[TRIGGER_START];
    while (!is_ending(triggers) && !triggers->of[TRIGGER_STOP].time_ns) {
        int64_t now_ns = clock_now_ns();
        int64_t until_ns = now_ns + START_STEP_NS;
        if (!is_pending(triggers, TRIGGER_START)) {
            int64_t due_ns =
                MAX(start->time_ns, triggers->waiting_since_ns) + triggers->options->delay_ns;
            if (now_ns >= due_ns)
                return SESSION_GOING;
            until_ns = MIN(due_ns, now_ns + STEP_NS);
        }
        if (triggers->console && is_pending(triggers, TRIGGER_START))
            console_log_forget_old(triggers->console);
        remind(triggers, TRIGGER_START);
        SessionStatus status = session_run(triggers->session, until_ns, error);
        if (status != SESSION_GOING)
            return status;
    }
    return SESSION_GUEST_ENDED;
}

// The plugin takes no samples until its timer has woken and QEMU has dropped its translated code. A
// short workload could be over by then. The wait has a limit because an idle guest gives no sample
// when it is sampled by its own clock.
static bool await_first_sample(Session *session, GError **error)
{
    int64_t until_ns = clock_now_ns() + FIRST_SAMPLE_PATIENCE_NS;
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && !session_counts(session) && !session->guest_paused &&
           collector_cpu_count(session->collector) == 0 && clock_now_ns() < until_ns)
        status = session_run(session, clock_now_ns() + START_STEP_NS, error);
    return status != SESSION_FAILED;
}

// Breakpoints are set by polling, which must not wait until the guest runs.
static bool arm_before_release(Session *session, MarkRole role, GError **error)
{
    function_marks_await(session->marks, role);
    return !session->guest->started || function_marks_poll(session->marks, error);
}

// Arms a start trigger that is a function, before anything runs that could call it.
static bool watch_start_function(Triggers *triggers, GError **error)
{
    Session *session = triggers->session;
    if (session->marks_warning)
        triggers->reporter->warn("%s", session->marks_warning);
    if (!triggers->options->functions[TRIGGER_START])
        return true;
    // A guest that qprof started is held until sampling begins, so arm the trigger first. In a
    // guest that runs already the trigger may fire at once, so sampling must be under way first.
    bool held = session->guest->started;
    if (held && !arm_before_release(session, MARK_START, error))
        return false;
    if (!session_start_early(session, triggers->options->delay_ns, error))
        return false;
    if (held)
        return true;
    if (!await_first_sample(session, error))
        return false;
    function_marks_await(session->marks, MARK_START);
    return true;
}

// Whether a function fired the start trigger and the delay passed before the end. The sampler has
// then kept the samples since, however soon the end came.
static bool has_begun_at_function(Triggers *triggers)
{
    check_triggers(triggers);
    int64_t stop_ns = triggers->of[TRIGGER_STOP].time_ns;
    return triggers->options->functions[TRIGGER_START] && !is_pending(triggers, TRIGGER_START) &&
           triggers->of[TRIGGER_START].time_ns + triggers->options->delay_ns <=
               (stop_ns ? stop_ns : clock_now_ns());
}

SessionStatus triggers_await_start(Triggers *triggers, Session *session, GError **error)
{
    triggers->session = session;
    const char *awaited = triggers->of[TRIGGER_START].awaited;
    // For a held guest, the note must precede the guest's own output. For a running one it must
    // follow the arming, since a script may start its workload on reading it.
    bool held = session->guest->started;
    if (awaited && held)
        triggers->reporter->note("waiting for %s", awaited);
    if (!watch_start_function(triggers, error))
        return SESSION_FAILED;
    if (awaited && !held)
        triggers->reporter->note("waiting for %s", awaited);
    if (triggers->options->host_command &&
        !host_command_start(&triggers->host_command, triggers->options->host_command, error))
        return SESSION_FAILED;
    if (awaited || triggers->options->delay_ns) {
        if (!guest_release(session->guest, error))
            return SESSION_FAILED;
        begin_waiting(triggers);
        SessionStatus status = wait_for_start(triggers, error);
        if (status == SESSION_GUEST_ENDED && has_begun_at_function(triggers))
            status = SESSION_GOING;
        if (status != SESSION_GOING)
            return status == SESSION_FAILED ? status : explain_no_start(triggers, error);
    }
    if (session->marks && !triggers->options->functions[TRIGGER_START] &&
        !arm_before_release(session, MARK_STOP, error))
        return SESSION_FAILED;
    begin_waiting(triggers);
    return SESSION_GOING;
}

bool triggers_poll(Triggers *triggers, int64_t *next_poll_ns)
{
    if (is_ending(triggers))
        return false;
    int64_t now_ns = clock_now_ns();
    int64_t end_ns = triggers->options->duration_ns
                         ? triggers->session->start_ns + triggers->options->duration_ns
                         : INT64_MAX;
    if (now_ns >= end_ns) {
        triggers->ending = "--duration was over";
        return false;
    }
    remind(triggers, TRIGGER_STOP);
    *next_poll_ns =
        MIN(end_ns, now_ns + (triggers->of[TRIGGER_STOP].awaited ? STOP_STEP_NS : STEP_NS));
    return true;
}

bool triggers_admit(Triggers *triggers, int64_t since_start_ns)
{
    int64_t time_ns = triggers->session->start_ns + since_start_ns;
    if (is_pending(triggers, TRIGGER_STOP) && time_ns > triggers->checked_ns)
        check_triggers(triggers);
    int64_t stop_ns = triggers->of[TRIGGER_STOP].time_ns;
    return since_start_ns >= 0 && (!stop_ns || time_ns <= stop_ns);
}

bool triggers_record_console(Triggers *triggers, Recorder *recorder)
{
    if (!triggers->console)
        return true;
    const Session *session = triggers->session;
    int64_t end_ns = triggers->of[TRIGGER_STOP].time_ns;
    if (!end_ns)
        end_ns = session->stopped ? session->counted_until_ns : INT64_MAX;
    // The line that was the start trigger came a moment before sampling could begin.
    int64_t start_ns = triggers->options->patterns[TRIGGER_START] && !triggers->options->delay_ns
                           ? triggers->start_line.began_ns
                           : session->start_ns;
    return console_log_record(triggers->console, recorder,
                              &(ConsoleWindow){start_ns, end_ns, session->start_ns});
}

char *triggers_finish(Triggers *triggers, Recorder *recorder)
{
    Session *session = triggers->session;
    // Where qprof chose the end, a trigger that fires while it lets go of the guest is too late.
    if (!triggers->ending || triggers->host_command.ended)
        check_a_last_time(triggers);
    else if (triggers->lines)
        line_watch_catch_up(triggers->lines);

    if (triggers->of[TRIGGER_START].time_ns)
        recorder_add_mark(recorder, 0, "start");
    int64_t stop_ns = triggers->of[TRIGGER_STOP].time_ns;
    if (stop_ns) {
        int64_t length_ns = MAX(stop_ns - session->start_ns, 0);
        recorder_add_mark(recorder, length_ns, "stop");
        session->totals.elapsed_ns = MIN(session->totals.elapsed_ns, length_ns);
    }
    if (!is_pending(triggers, TRIGGER_STOP))
        return NULL;
    g_autofree char *missing = describe_missing(triggers, TRIGGER_STOP);
    return g_strdup_printf("the stop mark never came: %s before there was %s. The samples until "
                           "then are kept",
                           why_ended(triggers), missing);
}

char *triggers_length_warning(const Triggers *triggers)
{
    const Session *session = triggers->session;
    int64_t start_ns = triggers->of[TRIGGER_START].time_ns;
    int64_t stop_ns = triggers->of[TRIGGER_STOP].time_ns;
    // The count would include the delay, which is not part of the length.
    if (!session->marks || !start_ns || !stop_ns || triggers->options->delay_ns ||
        session_counts(session))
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
