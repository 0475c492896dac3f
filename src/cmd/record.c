#include "base/clock.h"
#include "cmd/commands.h"
#include "cmd/host_command.h"
#include "cmd/interrupt.h"
#include "cmd/progress.h"
#include "cmd/session_options.h"

#define STEP_NS (20 * NS_PER_MS)
#define PROGRESS_NS (250 * NS_PER_MS)

typedef struct {
    SessionOptions session;
    const char *output;
    double duration; // 0 for no limit
    double delay;
    char **host_command;
    const char *command_line;
} Plan;

static void add_page(void *recorder, const CodePage *page)
{
    recorder_add_page(recorder, page);
}

static void add_sample(void *recorder, const Sample *sample)
{
    recorder_add_sample(recorder, sample);
}

static int64_t deadline_after(int64_t start_ns, double seconds)
{
    return start_ns + (int64_t)(seconds * NS_PER_SECOND);
}

static SessionStatus wait_out_delay(Session *session, double delay, HostCommand *command,
                                    GError **error)
{
    if (delay == 0)
        return SESSION_GOING;
    if (!guest_release(session->guest, error))
        return SESSION_FAILED;
    int64_t end_ns = deadline_after(clock_now_ns(), delay);
    while (clock_now_ns() < end_ns) {
        SessionStatus status = session_run(session, MIN(end_ns, clock_now_ns() + STEP_NS), error);
        if (status != SESSION_GOING)
            return status;
        if (interrupt_requested() || host_command_ended(command))
            return SESSION_GUEST_ENDED;
    }
    return SESSION_GOING;
}

static bool sample_to_the_end(Session *session, const Plan *plan, Recorder *recorder,
                              HostCommand *command, GError **error)
{
    if (!session_start(session, &(SampleSink){recorder, add_page, add_sample}, error))
        return false;
    if (session->guest_paused)
        command_note("the guest is paused, and stays so; sampling begins when it runs");
    int64_t end_ns =
        plan->duration > 0 ? deadline_after(session->start_ns, plan->duration) : INT64_MAX;
    int64_t shown_ns = session->start_ns;
    uint32_t resets = session->resets;
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && clock_now_ns() < end_ns && !interrupt_requested() &&
           recorder_healthy(recorder) && !host_command_ended(command)) {
        status = session_run(session, MIN(end_ns, clock_now_ns() + STEP_NS), error);
        recorder_set_totals(recorder, &session->totals);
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

// What was sampled is kept, whatever ended the sampling.
static bool record_into_file(Session *session, const Plan *plan, HostCommand *command,
                             GError **error)
{
    RecordingSetup setup = session->setup;
    setup.command_line = plan->command_line;
    Recorder *recorder = recorder_open(plan->output, &setup, session->images, error);
    if (!recorder)
        return false;
    g_autoptr(GError) failure = NULL;
    bool sampled = sample_to_the_end(session, plan, recorder, command, &failure);
    session_leave_guest(session);
    recorder_set_totals(recorder, &session->totals);
    progress_end(session);

    g_auto(GStrv) warnings = image_set_finish(session->images);
    if (collector_sample_count(session->collector) == 0)
        warn(recorder, "no sample was taken: the guest was paused throughout, or ended at once");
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

static bool record(const Plan *plan, GError **error)
{
    if (!recorder_check_path(plan->output, error))
        return false;
    g_autoptr(Session) session = session_open(&plan->session, error);
    if (!session)
        return false;
    interrupt_catch();
    progress_begin(session);
    HostCommand command = {0};
    if (plan->host_command && !host_command_start(&command, plan->host_command, error))
        return false;

    SessionStatus status = wait_out_delay(session, plan->delay, &command, error);
    if (status == SESSION_GUEST_ENDED)
        command_warn("the end came before --delay was over, so nothing was recorded");
    bool done = status == SESSION_GOING ? record_into_file(session, plan, &command, error)
                                        : status != SESSION_FAILED;
    g_autoptr(GError) failure = NULL;
    if (plan->host_command && !host_command_finish(&command, &failure) && !interrupt_requested())
        command_warn("%s: %s", plan->host_command[0], failure->message);
    return done;
}

static bool parse_times(const char *duration, const char *delay, Plan *plan, GError **error)
{
    if ((duration && !command_parse_seconds("--duration", duration, &plan->duration, error)) ||
        (delay && !command_parse_seconds("--delay", delay, &plan->delay, error)))
        return false;
    return !duration || plan->duration > 0 ||
           error_set(error, ERROR_USAGE, "--duration must be above 0; leave it out for no limit");
}

static int run_record(int argc, char **argv)
{
    g_autofree char *arguments = g_strjoinv(" ", argv);
    g_autofree char *command_line = g_strconcat("qprof ", arguments, NULL);
    g_auto(SessionFlags) flags = {0};
    g_autofree char *output = NULL;
    g_autofree char *duration = NULL;
    g_autofree char *delay = NULL;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "The recording (default qprof.data); an old one becomes FILE.old", "FILE"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration,
         "How long to sample, as 5, 500ms or 2m (default: until Ctrl-C)", "TIME"},
        {"delay", 'D', 0, G_OPTION_ARG_FILENAME, &delay, "Wait this long first", "TIME"},
        {NULL},
    };
    GOptionGroup *own = g_option_group_new("record", "Recording:", "", NULL, NULL);
    g_option_group_add_entries(own, entries);
    GOptionGroup *groups[] = {session_flags_guest_group(&flags),
                              session_flags_sampling_group(&flags), own, NULL};
    g_autoptr(GError) error = NULL;
    Plan plan = {.command_line = command_line};
    if (!command_parse(&command_record, "[-- COMMAND...]",
                       "qprof record -k Kernel -d 5 -- make run", groups, &argc, &argv, &error) ||
        !session_flags_resolve(&flags, argc, argv, &plan.session, &plan.host_command, &error) ||
        !parse_times(duration, delay, &plan, &error))
        return command_fail(error);
    plan.output = output ? output : "qprof.data";
    return record(&plan, &error) ? EXIT_DONE : command_fail(error);
}

const Command command_record = {"record", "Profile a guest that is running, or start one",
                                run_record};
