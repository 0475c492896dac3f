#include "base/clock.h"
#include "cmd/commands.h"
#include "cmd/common/progress.h"
#include "cmd/common/session_options.h"
#include "host/interrupt.h"
#include "qemu/ram/ram_survey.h"
#include "session/crash_watch.h"
#include "session/window.h"
#include "unwind/limit_warnings.h"

#define PROGRESS_NS (250 * NS_PER_MS)

typedef struct {
    SessionFlags session;
    WindowFlags window;
    char *output;
} RecordFlags;

static const Option window_options[] = {
    {"duration", 'd', OPTION_FIELD(WindowFlags, duration), "TIME",
     "How long to sample, as 5, 500ms or 2m (default: until Ctrl-C)"},
    {"delay", 'D', OPTION_FIELD(WindowFlags, delay), "TIME",
     "Wait this long first, after the start mark if there is one"},
    {"start-on", 0, OPTION_FIELD(WindowFlags, lines[WINDOW_START]), "REGEX",
     "Start at a line of the command's output that matches"},
    {"stop-on", 0, OPTION_FIELD(WindowFlags, lines[WINDOW_STOP]), "REGEX",
     "Stop at a later line that matches"},
    {"watch", 0, OPTION_FIELD(WindowFlags, log), "FILE",
     "Look for those among the new lines of this serial log instead", PATH_OF_FILE},
    {"start-at", 0, OPTION_FIELD(WindowFlags, functions[WINDOW_START]), "FUNCTION",
     "Start when the guest enters this function"},
    {"stop-at", 0, OPTION_FIELD(WindowFlags, functions[WINDOW_STOP]), "FUNCTION",
     "Stop when it next enters this one"},
    {NULL},
};

static const Option record_options[] = {
    {"output", 'o', OPTION_FIELD(RecordFlags, output), "FILE",
     "The recording (default qprof.data); an old one becomes FILE.old", PATH_OF_FILE},
    {NULL},
};

static const OptionGroup groups[] = {
    {SESSION_GUEST_HEADING, session_guest_options, offsetof(RecordFlags, session)},
    {"Sampling", session_sampling_options, offsetof(RecordFlags, session)},
    {"When to record", window_options, offsetof(RecordFlags, window)},
    {"Recording", record_options},
    {NULL},
};

typedef struct {
    SessionOptions session;
    const char *output;
    WindowFlags *window;
    char **host_command;
    const char *command_line;
} Plan;

typedef struct {
    Session *session;
    Window *window;
    Recorder *recorder;
    CrashWatch *crashes;
    unsigned limits;              // how many have been reached
    bool kept[SAMPLE_KIND_COUNT]; // whether the recording has any of that kind
} Destination;

static void add_page(void *destination, const CodePage *page)
{
    recorder_add_page(((Destination *)destination)->recorder, page);
}

static void add_sample(void *context, const Sample *sample)
{
    Destination *destination = context;
    if (!session_counts(destination->session))
        crash_watch_add(destination->crashes, sample);
    // A count is dated when it is collected, which is after its instructions ran.
    if (session_counts(destination->session) || window_admits(destination->window, sample)) {
        recorder_add_sample(destination->recorder, sample);
        destination->kept[sample->kind] = true;
    } else if (sample_kind_counts(sample->kind)) {
        destination->session->discarded++;
    }
}

static unsigned limits_reached(const Session *session, const char *warnings[LIMIT_COUNT])
{
    return limit_warnings(collector_code_cache(session->collector)->data, warnings);
}

// At once, since the recording may be read before it ends, and qprof may be killed.
static void record_new_limits(Destination *destination)
{
    const char *warnings[LIMIT_COUNT];
    unsigned count = limits_reached(destination->session, warnings);
    for (unsigned i = 0; i < count && count > destination->limits; i++)
        recorder_add_warning(destination->recorder, warnings[i]);
    destination->limits = count;
}

static bool sample_to_the_end(Destination *destination, GError **error)
{
    Session *session = destination->session;
    Recorder *recorder = destination->recorder;
    if (!session_start(session, &(SampleSink){destination, add_page, add_sample}, error))
        return false;
    if (session->guest_paused && guest_poll(session->guest) != GUEST_ENDED)
        command_note("the guest is paused, and stays so; sampling begins when it runs");
    int64_t until_ns = 0;
    int64_t shown_ns = session->start_ns;
    uint32_t resets = session->resets;
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && recorder_healthy(recorder) &&
           window_is_open(destination->window, &until_ns)) {
        status = session_run(session, until_ns, error);
        recorder_set_totals(recorder, &session->totals);
        record_new_limits(destination);
        if (session->resets != resets)
            recorder_add_mark(recorder, clock_now_ns() - session->start_ns, "reset");
        resets = session->resets;
        if (clock_now_ns() - shown_ns >= PROGRESS_NS) {
            shown_ns = clock_now_ns();
            progress_update(session);
        }
    }
    progress_clear();
    return status != SESSION_FAILED;
}

static void warn(Recorder *recorder, const char *text)
{
    command_warn("%s", text);
    recorder_add_warning(recorder, text);
}

// Sampling begins before a start mark and outlasts a stop mark. What happened then is no reason.
static const char *why_no_sample(const Destination *destination)
{
    const Session *session = destination->session;
    if (session->totals.elapsed_ns == 0)
        return "no sample was taken: the guest was paused throughout, or ended at once";
    if (destination->kept[SAMPLE_STOLEN] || destination->kept[SAMPLE_MISSED])
        return "no sample was taken: the host was too busy to run the guest and qprof's timer";
    if (session->totals.lost_samples > 0)
        return "no sample was kept: the guest ran, but all were lost";
    if (session->setup.clock.without_idle)
        return "no sample was taken: the guest ran too few instructions, and by its own clock idle "
               "time is not measured here; --clock host shows where it waits";
    if (destination->kept[SAMPLE_PARKED])
        return "no sample was taken: every vCPU was parked";
    if (session_counts(session))
        return "no sample was taken: the guest ran no instruction";
    return "no sample was taken: the recording was over before one fell due; record for longer, "
           "raise -F, or count with -e instructions";
}

// What was sampled is kept, whatever ended the sampling.
static bool record_into_file(Session *session, const Plan *plan, Window *window, GError **error)
{
    RecordingSetup setup = session->setup;
    setup.command_line = plan->command_line;
    Recorder *recorder = recorder_open(plan->output, &setup, session->images, error);
    if (!recorder)
        return false;
    g_autoptr(GError) failure = NULL;
    g_autoptr(CrashWatch) crashes = crash_watch_new();
    Destination destination = {session, window, recorder, crashes};
    bool sampled = sample_to_the_end(&destination, &failure);
    g_autofree char *ram_left_out = ram_survey_warning(&session->guest->ram);
    g_autoptr(GPtrArray) loops = g_ptr_array_new_with_free_func(g_free);
    if (sampled)
        crash_watch_finish(crashes, session, loops);
    session_leave_guest(session);
    if (sampled && session->last_failure) {
        failure = g_steal_pointer(&session->last_failure);
        sampled = false;
    }
    g_autofree char *no_stop = window_close(window, recorder);
    recorder_set_totals(recorder, &session->totals);
    progress_end(session);

    for (guint i = 0; i < loops->len; i++)
        warn(recorder, loops->pdata[i]);
    if (no_stop && sampled)
        warn(recorder, no_stop);
    g_autofree char *length = window_length_warning(window);
    if (length)
        warn(recorder, length);
    g_autofree char *losses = loss_warning(session->lost);
    if (losses)
        recorder_add_warning(recorder, losses);
    const char *limits[LIMIT_COUNT];
    for (unsigned i = 0, count = limits_reached(session, limits); i < count; i++)
        warn(recorder, limits[i]);
    if (session->shortfall)
        warn(recorder, session->shortfall);
    if (ram_left_out)
        warn(recorder, ram_left_out);
    g_auto(GStrv) warnings = image_set_finish(session->images);
    if (collector_sample_count(session->collector) == session->discarded)
        warn(recorder, why_no_sample(&destination));
    else
        for (char **warning = warnings; *warning; warning++)
            warn(recorder, *warning);
    if (!sampled)
        recorder_add_warning(recorder, failure->message);
    if (!recorder_close(recorder, error))
        return false;
    command_note("wrote %s", plan->output);
    if (!sampled)
        g_propagate_error(error, g_steal_pointer(&failure));
    return sampled;
}

static bool record(Plan *plan, GError **error)
{
    if (!recorder_check_path(plan->output, error))
        return false;
    g_autoptr(Window) window = window_new(plan->window, &plan->session, plan->host_command, error);
    g_autoptr(Session) session = window ? session_open(&plan->session, error) : NULL;
    if (!session)
        return false;
    interrupt_catch();
    progress_begin(session);
    SessionStatus status = window_await_start(window, session, error);
    return status == SESSION_GOING ? record_into_file(session, plan, window, error)
                                   : status != SESSION_FAILED;
}

static bool run_record(Invocation *call, GError **error)
{
    RecordFlags *flags = call->flags;
    Plan plan = {.output = flags->output ? flags->output : "qprof.data",
                 .window = &flags->window,
                 .command_line = call->command_line};
    return session_flags_resolve(&flags->session, call->argc, call->argv, &plan.session,
                                 &plan.host_command, error) &&
           record(&plan, error);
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
