// `qprof top`: its flags, and the thread that samples.
#include "cmd/top/top.h"

#include <stdio.h>

#include "base/clock.h"
#include "cmd/common/progress.h"
#include "cmd/common/session_options.h"
#include "cmd/common/view_options.h"
#include "cmd/top/command.h"
#include "cmd/top/console.h"
#include "cmd/top/display.h"
#include "host/interrupt.h"
#include "host/self.h"
#include "host/terminal.h"
#include "session/host_command.h"

#define STEP_NS (50 * NS_PER_MS)
#define SHORTEST_SECONDS 0.1
#define DEFAULT_INTERVAL_SECONDS 1
#define DEFAULT_WINDOW_SECONDS 10
#define DEFAULT_ROWS 20
#define DEFAULT_CONSOLE "qprof.console"
#define FAILURE_LINES 20
#define SHOWING_NICENESS 5

// As typed.
typedef struct {
    char *duration;
    char *delay;
    char *interval;
    char *window;
    char *sort;
    char *by;
    char *limit;
    char *output;
    char *console;
    char **source_dirs;
    gboolean plain;
    SessionFlags session;
    ViewFlags view;
} TopFlags;

static const char *const orders[] = {
    [BREAKDOWN_BY_SELF] = "self", [BREAKDOWN_BY_TOTAL] = "total", NULL};

static const char *const tables[] = {"function", "process", "thread", "trap", NULL};

static const Option top_options[] = {
    {"duration", 'd', OPTION_FIELD(TopFlags, duration), "TIME",
     "Quit after this long, as 5, 500ms or 2m"},
    {"delay", 'D', OPTION_FIELD(TopFlags, delay), "TIME", "Wait this long first"},
    {"interval", 0, OPTION_FIELD(TopFlags, interval), "TIME",
     "The time between tables (default: " G_STRINGIFY(DEFAULT_INTERVAL_SECONDS) ")"},
    {"window", 0, OPTION_FIELD(TopFlags, window), "TIME",
     "How far a table looks back (default: " G_STRINGIFY(
         DEFAULT_WINDOW_SECONDS) "; a plain one, to the last)"},
    {"sort", 0, OPTION_FIELD(TopFlags, sort), "ORDER", "self (the default) or total",
     .choices = orders},
    {"by", 0, OPTION_FIELD(TopFlags, by), "ROW", "function (the default), process, thread or trap",
     .choices = tables},
    {"plain", 0, OPTION_FIELD(TopFlags, plain), NULL,
     "Print one table after another, as when not on a terminal"},
    {"limit", 0, OPTION_FIELD(TopFlags, limit), "N",
     "Rows in a plain table; 0 for all (default: " G_STRINGIFY(DEFAULT_ROWS) ")"},
    {"output", 'o', OPTION_FIELD(TopFlags, output), "FILE",
     "Where the w key saves a recording, or the last plain table goes", PATH_OF_FILE},
    {"console", 0, OPTION_FIELD(TopFlags, console), "FILE",
     "Where the command's output goes (default: " DEFAULT_CONSOLE ")", PATH_OF_FILE},
    {"source-dir", 0, OPTION_FIELD(TopFlags, source_dirs), "DIR",
     "Look for sources that have moved in this tree; repeatable", PATH_OF_FOLDER},
    {NULL},
};

static const char *const need_a_recording[] = {"input",   "kernel", "symbol-dir", "time",
                                               "off-cpu", "wall",   "no-console", NULL};

static const OptionGroup groups[] = {
    {SESSION_GUEST_HEADING, session_guest_options, offsetof(TopFlags, session)},
    {"Sampling", session_sampling_options, offsetof(TopFlags, session)},
    {"Live view", top_options},
    {"Viewing", view_options, offsetof(TopFlags, view), .left_out = need_a_recording},
    {NULL},
};

typedef struct {
    Top top;
    SessionOptions options;
    char **host_arguments;
    const char *command_line;
    int64_t duration_ns; // 0 for no limit
    int64_t delay_ns;
    int64_t window_ns;
    bool on_screen;

    Session *session;
    HostCommand host_command;
    GError *showing_error;
} Run;

// Without a text, *ns keeps its default.
static bool parse_time(const char *flag, const char *text, double least, int64_t *ns,
                       GError **error)
{
    if (!command_parse_time(flag, text, ns, error))
        return false;
    return !text || *ns >= (int64_t)(least * NS_PER_SECOND) ||
           error_set(error, ERROR_USAGE, "%s must be at least %g s", flag, least);
}

static bool resolve_flags(const TopFlags *flags, Run *run, GError **error)
{
    const ViewFlags *view = &flags->view;
    Top *top = &run->top;
    run->on_screen = !flags->plain && !view->json && display_is_possible();
    top->consume = !run->on_screen && !flags->window;
    top->interval_ns = DEFAULT_INTERVAL_SECONDS * NS_PER_SECOND;
    run->window_ns = top->consume ? INT64_MAX : DEFAULT_WINDOW_SECONDS * NS_PER_SECOND;
    int order = BREAKDOWN_BY_SELF;
    int table = 0;
    double limit = 0;
    if (!parse_time("--duration", flags->duration, SHORTEST_SECONDS, &run->duration_ns, error) ||
        !parse_time("--delay", flags->delay, 0, &run->delay_ns, error) ||
        !parse_time("--interval", flags->interval, SHORTEST_SECONDS, &top->interval_ns, error) ||
        !parse_time("--window", flags->window, SHORTEST_SECONDS, &run->window_ns, error) ||
        !command_parse_choice("--sort", flags->sort, orders, &order, error) ||
        !command_parse_choice("--by", flags->by, tables, &table, error) ||
        !command_parse_number("--limit", flags->limit, 0, UINT32_MAX, view->json ? 0 : DEFAULT_ROWS,
                              &limit, error) ||
        !view_options_filter(view, &top->filter, error))
        return false;
    top->report = (ReportOptions){.layout = table ? REPORT_PROCESSES + table - 1 : REPORT_TABLE,
                                  .order = order,
                                  .limit = (uint32_t)limit,
                                  .full_names = view->full_names};
    top->source_folders = flags->source_dirs;
    top->json = view->json;
    top->output = flags->output;
    if (run->options.guest.command || run->host_arguments)
        top->console = flags->console ? flags->console : DEFAULT_CONSOLE;
    else if (flags->console)
        return error_set(error, ERROR_USAGE, "--console needs a command after --");
    return !top->output || recorder_check_path(top->output, error);
}

static bool check_event(const char *event, GError **error)
{
    return !event || event_parse(event) == EVENT_TIME ||
           error_set(error, ERROR_USAGE,
                     "--event: top shows time alone; count %s with `qprof record`", event);
}

static bool open_session(Run *run, GError **error)
{
    const char *path = run->top.console;
    Console console;
    if (path) {
        command_note("the command's output goes to %s", path);
        if (!console_divert(&console, path, error))
            return false;
    }
    run->session = session_open(&run->options, error);
    bool opened =
        run->session && (!run->host_arguments ||
                         host_command_start(&run->host_command, run->host_arguments, error));
    if (!path)
        return opened;
    console_restore(&console);
    g_auto(GStrv) lines = opened ? NULL : console_tail(path, FAILURE_LINES);
    for (char **line = lines; line && *line; line++)
        fprintf(stderr, "%s\n", *line);
    return opened;
}

// The pages stay in the collector's code cache.
static void skip_page(void *live, const CodePage *page)
{
}

static void add_sample(void *live, const Sample *sample)
{
    live_add_sample(live, sample);
}

static bool start_sampling(Run *run, GError **error)
{
    Session *session = run->session;
    int64_t begin_ns = clock_now_ns() + run->delay_ns;
    if (run->delay_ns && !guest_release(session->guest, error))
        return false;
    while (clock_now_ns() < begin_ns && !interrupt_requested()) {
        SessionStatus status = session_run(session, MIN(begin_ns, clock_now_ns() + STEP_NS), error);
        if (status == SESSION_FAILED)
            return false;
        if (status == SESSION_GUEST_ENDED)
            return error_set(error, ERROR_FAILED, "the guest ended before --delay was over");
    }
    RecordingSetup setup = session->setup;
    setup.command_line = run->command_line;
    run->top.live = live_new(&setup, session->images,
                             collector_code_cache(session->collector)->data, run->window_ns);
    run->top.notes = session->notes;
    if (!session_start(session, &(SampleSink){run->top.live, skip_page, add_sample}, error))
        return false;
    run->top.end_ns = run->duration_ns ? session->start_ns + run->duration_ns : INT64_MAX;
    return true;
}

static void *show(void *data)
{
    Run *run = data;
    // Where the two threads share a core, a sample comes first.
    self_lower_thread_priority(SHOWING_NICENESS);
    (run->on_screen ? top_screen_run : top_plain_run)(&run->top, &run->showing_error);
    run->top.returned = true;
    return NULL;
}

static void publish(Run *run)
{
    live_publish(run->top.live, clock_now_ns() - run->session->start_ns, &run->session->totals);
}

// Returns whether to go on.
static bool attend(Run *run)
{
    Top *top = &run->top;
    if (top->ready_to_suspend) {
        display_suspend();
        // The gap would count as time without samples.
        if (!top->ended && session_run(run->session, clock_now_ns(), NULL) == SESSION_GOING) {
            publish(run);
            live_reset(top->live);
        }
        top->ready_to_suspend = false;
    }
    return !top->returned && !interrupt_requested() && clock_now_ns() < top->end_ns;
}

// Returns why it ended.
static const char *sample(Run *run, GError **error)
{
    while (attend(run)) {
        SessionStatus status =
            session_run(run->session, MIN(run->top.end_ns, clock_now_ns() + STEP_NS), error);
        if (status != SESSION_GOING)
            return status == SESSION_FAILED ? "sampling failed; q says why" : "the guest has ended";
        if (host_command_ended(&run->host_command))
            return "the command has ended";
        publish(run);
        run->top.guest_paused = run->session->guest_paused;
    }
    return "quitting";
}

static void leave_guest(Run *run)
{
    // Letting go of a started guest restores the streams as they were while they were diverted.
    Terminal terminal;
    terminal_save(&terminal);
    session_leave_guest(run->session);
    if (run->top.console)
        terminal_restore(&terminal);
}

static bool sample_and_show(Run *run, GError **error)
{
    Top *top = &run->top;
    GThread *showing = g_thread_new("showing", show, run);
    g_autoptr(GError) failure = NULL;
    const char *why = sample(run, &failure);
    leave_guest(run);
    publish(run);
    top->ended = why;
    // The last table stays on the screen, to be read or saved.
    while (attend(run))
        clock_sleep_until(clock_now_ns() + STEP_NS);
    top->leaving = true;
    g_thread_join(showing);
    if (!failure)
        failure = g_steal_pointer(&run->showing_error);
    if (!failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static bool watch(Run *run, GError **error)
{
    if (!open_session(run, error))
        return false;
    interrupt_catch();
    progress_begin(run->session);
    if (!start_sampling(run, error) || (run->on_screen && !display_open(error)))
        return false;
    run->top.report.unicode = run->on_screen && display_has_unicode();
    bool done = sample_and_show(run, error);
    if (run->on_screen)
        display_close();
    if (done)
        view_warn_of_patterns(&run->top.filter);
    progress_end(run->session);
    if (run->session->shortfall)
        command_warn("%s", run->session->shortfall);
    if (run->session->tasks_warning)
        command_warn("%s", run->session->tasks_warning);
    image_set_stop_fetching(run->session->images);
    g_auto(GStrv) warnings = image_set_finish(run->session->images);
    for (char **warning = warnings; *warning; warning++)
        command_warn("%s", *warning);
    return done;
}

static void run_clear(Run *run)
{
    g_autofree char *failure = host_command_finish(&run->host_command);
    if (failure)
        command_warn("%s", failure);
    if (run->session && run->session->guest)
        leave_guest(run);
    g_clear_pointer(&run->session, session_free);
    g_clear_pointer(&run->top.live, live_free);
    g_clear_error(&run->showing_error);
    filter_clear(&run->top.filter);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Run, run_clear)

static bool run_top(Invocation *call, GError **error)
{
    const TopFlags *flags = call->flags;
    g_auto(Run) run = {.command_line = call->command_line};
    return session_flags_resolve(&flags->session, call->argc, call->argv, &run.options,
                                 &run.host_arguments, error) &&
           check_event(flags->session.event, error) && resolve_flags(flags, &run, error) &&
           watch(&run, error);
}

const Command command_top = {
    .name = "top",
    .summary = "Show where the time goes, live",
    .operands = "[-- COMMAND...]",
    .takes_command = true,
    .example = "qprof top -k Kernel -- make run",
    .groups = groups,
    .flags_size = sizeof(TopFlags),
    .run = run_top,
};
