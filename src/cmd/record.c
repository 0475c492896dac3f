#include "cmd/commands.h"
#include "cmd/common/progress.h"
#include "cmd/common/session_options.h"
#include "cmd/common/trigger_options.h"
#include "host/interrupt.h"
#include "selection/pattern.h"
#include "session/record_loop.h"

typedef struct {
    SessionFlags session;
    TriggerFlags triggers;
    char *output;
    char **traced;
    gboolean off_cpu;
    gboolean no_console;
} RecordFlags;

static const Option record_options[] = {
    {"output", 'o', OPTION_FIELD(RecordFlags, output), "FILE",
     "The recording (default qprof.data); an old one becomes FILE.old", PATH_OF_FILE},
    {"trace", 0, OPTION_FIELD(RecordFlags, traced), "REGEX",
     "With -e calls: keep each single call of these functions; repeatable"},
    {"off-cpu", 0, OPTION_FIELD(RecordFlags, off_cpu), NULL,
     "Also record where each thread waits, and for how long"},
    {"no-console", 0, OPTION_FIELD(RecordFlags, no_console), NULL,
     "Keep none of the lines that the guest prints"},
    {NULL},
};

static const OptionGroup groups[] = {
    {SESSION_GUEST_HEADING, session_guest_options, offsetof(RecordFlags, session)},
    {"Sampling", session_sampling_options, offsetof(RecordFlags, session)},
    {"When to record", trigger_options, offsetof(RecordFlags, triggers)},
    {"Recording", record_options},
    {NULL},
};

static bool is_traced(void *pattern, const char *function)
{
    return pattern_matches(pattern, &(ProfileFunction){.name = function});
}

static bool parse_trace(char **texts, SessionOptions *options, Pattern **pattern, GError **error)
{
    if (!texts)
        return true;
    if (!options->sampler || options->sampler->event != EVENT_CALLS)
        return error_set(error, ERROR_USAGE, "--trace keeps single calls; add -e calls");
    g_autoptr(GError) cause = NULL;
    *pattern = pattern_new((const char *const *)texts, &cause);
    options->trace = (TraceChoice){is_traced, *pattern};
    return *pattern ||
           error_set(error, ERROR_USAGE,
                     "--trace: %s; put a backslash before a character to match it as it is",
                     cause->message);
}

static bool check_off_cpu(const SessionOptions *options, GError **error)
{
    const SamplerKind *kind = options->sampler;
    if (kind && kind->event == EVENT_INSTRUCTIONS)
        return error_set(
            error, ERROR_USAGE,
            "-e instructions records no threads; leave out --off-cpu, or use -e calls");
    if (kind && kind->event == EVENT_TIME && !kind->list_waiting)
        return error_set(error, ERROR_USAGE,
                         "only the plugin sees threads switch; leave out --off-cpu or --sampler");
    return (options->call_graph != CALL_GRAPH_NONE && !options->witness) ||
           error_set(error, ERROR_USAGE, "--off-cpu does not go with %s; leave out either",
                     options->witness ? "--witness" : "--call-graph none");
}

static bool run_record(Invocation *call, GError **error)
{
    const RecordFlags *flags = call->flags;
    const char *output = flags->output ? flags->output : "qprof.data";
    SessionOptions options;
    g_autoptr(Pattern) traced = NULL;
    g_auto(TriggerOptions) when = {.keeps_console = !flags->no_console};
    if (!session_flags_resolve(&flags->session, call->argc, call->argv, &options,
                               &when.host_command, error) ||
        !parse_trace(flags->traced, &options, &traced, error) ||
        (flags->off_cpu && !check_off_cpu(&options, error)) ||
        !recorder_check_path(output, error) ||
        !trigger_flags_resolve(&flags->triggers, options.guest.command || when.host_command, &when,
                               error))
        return false;
    options.off_cpu = flags->off_cpu;
    g_autoptr(Triggers) triggers = triggers_new(&when, &options, &progress_reporter, error);
    g_autoptr(Session) session = triggers ? session_open(&options, error) : NULL;
    if (!session)
        return false;
    interrupt_catch();
    progress_begin(session);
    SessionStatus status = triggers_await_start(triggers, session, error);
    if (status != SESSION_GOING)
        return status != SESSION_FAILED;
    return record_loop_run(session, triggers, output, call->command_line, &progress_reporter,
                           error);
}

const Command command_record = {
    .name = "record",
    .summary = "Profile a guest that is running, or start one",
    .operands = "[-- COMMAND...]",
    .takes_command = true,
    .example = "qprof record -k Kernel -d 5 -- make run",
    .groups = groups,
    .flags_size = sizeof(RecordFlags),
    .run = run_record,
};
