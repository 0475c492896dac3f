// The stand-in for the qprofiler script: its flags and its output, on qprof's samplers.
#include "base/clock.h"
#include "cmd/commands.h"
#include "cmd/common/progress.h"
#include "cmd/common/session_options.h"
#include "host/interrupt.h"
#include "session/debug_wait.h"
#include "view/line_counts.h"

#define DEFAULT_DURATION 5
#define DEFAULT_PERIOD 0.05
#define STEP_NS (100 * NS_PER_MS)
// The script has no such flag, and its users count on the period that they give.
#define DEFAULT_MAX_PAUSE "30"

typedef struct {
    SessionFlags session;
    char *duration;
    char *period;
} QprofilerFlags;

static const Option qprofiler_options[] = {
    {"path", 0, OPTION_FIELD(QprofilerFlags, session.qmp), "SOCKET", "QEMU's QMP socket",
     PATH_OF_FILE},
    {"pid", 'p', OPTION_FIELD(QprofilerFlags, session.pid), "PID",
     "QEMU's process, instead of a socket"},
    {"filename", 0, OPTION_FIELD(QprofilerFlags, session.kernels), "ELF", "The guest's ELF file",
     PATH_OF_FILE},
    {"duration", 0, OPTION_FIELD(QprofilerFlags, duration), "SECONDS",
     "How long to sample (default 5)"},
    {"frequency", 0, OPTION_FIELD(QprofilerFlags, period), "SECONDS",
     "The time between samples (default 0.05)"},
    {"frecuency", 0, OPTION_FIELD(QprofilerFlags, period), NULL, NULL},
    {"sampler", 0, OPTION_FIELD(QprofilerFlags, session.sampler), "NAME",
     "One of qprof record's samplers (default auto)"},
    {"max-pause", 0, OPTION_FIELD(QprofilerFlags, session.max_pause), "PERCENT",
     "The share of time that the guest may be paused (default " DEFAULT_MAX_PAUSE ")"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Options", qprofiler_options},
    {NULL},
};

static void ignore_page(void *counts, const CodePage *page)
{
}

static void count_sample(void *counts, const Sample *sample)
{
    line_counts_add(counts, sample);
}

static bool profile(const SessionOptions *options, double duration, GError **error)
{
    g_autoptr(LineCounts) counts = line_counts_new();
    g_autoptr(Session) session = session_open(options, error);
    if (!session)
        return false;
    interrupt_catch();
    progress_begin(session);
    if (!session_start(session, &(SampleSink){counts, ignore_page, count_sample}, error))
        return false;
    int64_t end_ns = session->start_ns + (int64_t)(duration * NS_PER_SECOND);
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && clock_now_ns() < end_ns && !interrupt_requested()) {
        status = session_run(session, MIN(end_ns, clock_now_ns() + STEP_NS), error);
        progress_update(session);
    }
    progress_clear();
    session_leave_guest(session);
    progress_end(session);
    debug_wait(session->images, command_note);
    g_auto(GStrv) warnings = image_set_finish(session->images);
    for (char **warning = warnings; *warning; warning++)
        command_warn("%s", *warning);
    g_autoptr(GString) text = g_string_new(NULL);
    line_counts_text(counts, session->images, collector_code_cache(session->collector)->data, text);
    fputs(text->str, stdout);
    return status != SESSION_FAILED;
}

static bool run_qprofiler(Invocation *call, GError **error)
{
    QprofilerFlags *flags = call->flags;
    if (call->argc > 1 || !(flags->session.qmp || flags->session.pid) || !flags->session.kernels)
        return error_set(
            error, ERROR_USAGE,
            "give --path=SOCKET and --filename=ELF, and flags only; see `qprofiler --help`");
    if (!flags->session.max_pause)
        flags->session.max_pause = g_strdup(DEFAULT_MAX_PAUSE);
    SessionOptions options;
    char **no_command;
    double duration = DEFAULT_DURATION;
    double period;
    if (!session_flags_resolve(&flags->session, call->argc, call->argv, &options, &no_command,
                               error) ||
        (flags->duration &&
         !command_parse_seconds("--duration", flags->duration, &duration, error)) ||
        !command_parse_number("--frequency", flags->period, 1e-5, 1000, DEFAULT_PERIOD, &period,
                              error))
        return false;
    options.frequency = 1 / period;
    options.clock = CLOCK_WISH_HOST;
    options.call_graph = CALL_GRAPH_NONE;
    options.tasks.recognise = false; // it shows no threads
    return profile(&options, duration, error);
}

const Command command_qprofiler = {
    .name = "qprofiler",
    .summary = "Count the source lines that a guest runs",
    .example = "qprofiler --path=qmp-sock --filename=Kernel --duration=5",
    .groups = groups,
    .flags_size = sizeof(QprofilerFlags),
    .run = run_qprofiler,
};
