#include "session/record_loop.h"

#include "base/clock.h"
#include "qemu/ram/ram_survey.h"
#include "session/crash_watch.h"
#include "session/debug_wait.h"
#include "unwind/limit_warnings.h"

#define PROGRESS_NS (250 * NS_PER_MS)
#define MAX_TRAP_SPANS 1000000

typedef struct {
    Session *session;
    Triggers *triggers;
    const Reporter *reporter;
    Recorder *recorder;
    CrashWatch *crashes;
    unsigned trap_spans;
    unsigned limits;              // how many have been reached
    bool kept[SAMPLE_KIND_COUNT]; // whether the recording has any of that kind
} RecordLoop;

static void add_page(void *loop, const CodePage *page)
{
    recorder_add_page(((RecordLoop *)loop)->recorder, page);
}

static void note_limit(const RecordLoop *loop, Limit limit)
{
    code_cache_note_limit(collector_code_cache(loop->session->collector)->data, limit);
}

static void add_span(RecordLoop *loop, const Sample *sample)
{
    const Span *span = sample->span;
    if (!triggers_admit(loop->triggers, MAX(span->start_ns, 0)) ||
        (span->kind == SPAN_TRAP && span_end_ns(span) < 0))
        return;
    if (span->kind == SPAN_TRAP && loop->trap_spans == MAX_TRAP_SPANS) {
        collector_refuse_traps(loop->session->collector);
        note_limit(loop, LIMIT_TRAP_SPANS);
        return;
    }
    loop->trap_spans += span->kind == SPAN_TRAP;
    recorder_add_sample(loop->recorder, sample);
}

static void record_console(const RecordLoop *loop)
{
    if (!triggers_record_console(loop->triggers, loop->recorder))
        note_limit(loop, LIMIT_CONSOLE);
}

static void add_sample(void *context, const Sample *sample)
{
    RecordLoop *loop = context;
    if (sample->span) {
        add_span(loop, sample);
        return;
    }
    if (!session_counts(loop->session))
        crash_watch_add(loop->crashes, sample);
    // A count is dated when it is collected, which is after its instructions ran.
    if (session_counts(loop->session) || triggers_admit(loop->triggers, sample->time_ns)) {
        recorder_add_sample(loop->recorder, sample);
        loop->kept[sample->kind] = true;
    } else if (sample_kind_counts(sample->kind)) {
        loop->session->discarded++;
    }
}

static unsigned limits_reached(const Session *session, const char *warnings[LIMIT_COUNT])
{
    return limit_warnings(collector_code_cache(session->collector)->data, warnings);
}

// Limits are recorded as they are reached, since the recording may be read before it ends, and
// qprof may be killed.
static void record_new_limits(RecordLoop *loop)
{
    const char *warnings[LIMIT_COUNT];
    unsigned count = limits_reached(loop->session, warnings);
    for (unsigned i = 0; i < count && count > loop->limits; i++)
        recorder_add_warning(loop->recorder, warnings[i]);
    loop->limits = count;
}

static bool sample_to_the_end(RecordLoop *loop, GError **error)
{
    Session *session = loop->session;
    Recorder *recorder = loop->recorder;
    if (!session_start(session, &(SampleSink){loop, add_page, add_sample}, error))
        return false;
    if (session->guest_paused && guest_poll(session->guest) != GUEST_ENDED)
        loop->reporter->note("the guest is paused, and stays so; sampling begins when it runs");
    int64_t until_ns = 0;
    int64_t shown_ns = session->start_ns;
    uint32_t resets = session->resets;
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && recorder_healthy(recorder) &&
           triggers_poll(loop->triggers, &until_ns)) {
        status = session_run(session, until_ns, error);
        recorder_set_totals(recorder, &session->totals);
        record_console(loop);
        record_new_limits(loop);
        if (session->resets != resets)
            recorder_add_mark(recorder, clock_now_ns() - session->start_ns, "reset");
        resets = session->resets;
        if (clock_now_ns() - shown_ns >= PROGRESS_NS) {
            shown_ns = clock_now_ns();
            loop->reporter->show_progress(session);
        }
    }
    loop->reporter->clear_progress();
    return status != SESSION_FAILED;
}

static void warn(const RecordLoop *loop, const char *text)
{
    loop->reporter->warn("%s", text);
    recorder_add_warning(loop->recorder, text);
}

// The sampler runs before the start trigger and after the stop trigger, so only the samples that
// were kept can explain the time between them.
static const char *why_no_sample(const RecordLoop *loop)
{
    const Session *session = loop->session;
    if (session->totals.elapsed_ns == 0)
        return "no sample was taken: the guest was paused throughout, or ended at once";
    if (loop->kept[SAMPLE_STOLEN] || loop->kept[SAMPLE_MISSED])
        return "no sample was taken: the host was too busy to run the guest and qprof's timer";
    if (session->totals.lost_samples > 0)
        return "no sample was kept: the guest ran, but all were lost";
    if (session->setup.clock.without_idle)
        return "no sample was taken: the guest ran too few instructions, and by its own clock idle "
               "time is not measured here; --clock host shows where it waits";
    if (loop->kept[SAMPLE_PARKED])
        return "no sample was taken: every vCPU was parked";
    if (session_counts(session))
        return "no sample was taken: the guest ran no instruction";
    return "no sample was taken: the recording was over before one fell due; record for longer, "
           "raise -F, or count with -e instructions";
}

bool record_loop_run(Session *session, Triggers *triggers, const char *path,
                     const char *command_line, const Reporter *reporter, GError **error)
{
    RecordingSetup setup = session->setup;
    setup.command_line = command_line;
    Recorder *recorder = recorder_open(path, &setup, session->images, error);
    if (!recorder)
        return false;
    g_autoptr(GError) failure = NULL;
    g_autoptr(CrashWatch) crashes = crash_watch_new();
    RecordLoop loop = {session, triggers, reporter, recorder, crashes};
    bool sampled = sample_to_the_end(&loop, &failure);
    g_autofree char *ram_left_out = ram_survey_warning(&session->guest->ram);
    g_autoptr(GPtrArray) crash_loops = g_ptr_array_new_with_free_func(g_free);
    if (sampled)
        crash_watch_finish(crashes, session, crash_loops);
    session_leave_guest(session);
    if (sampled && session->last_failure) {
        failure = g_steal_pointer(&session->last_failure);
        sampled = false;
    }
    g_autofree char *no_stop = triggers_finish(triggers, recorder);
    record_console(&loop);
    recorder_set_totals(recorder, &session->totals);
    reporter->summarize(session);

    for (guint i = 0; i < crash_loops->len; i++)
        warn(&loop, crash_loops->pdata[i]);
    if (no_stop && sampled)
        warn(&loop, no_stop);
    g_autofree char *length = triggers_length_warning(triggers);
    if (length)
        warn(&loop, length);
    g_autofree char *losses = loss_warning(session->lost);
    if (losses)
        recorder_add_warning(recorder, losses);
    const char *limits[LIMIT_COUNT];
    for (unsigned i = 0, count = limits_reached(session, limits); i < count; i++)
        warn(&loop, limits[i]);
    if (session->shortfall)
        warn(&loop, session->shortfall);
    if (session->tasks_warning)
        warn(&loop, session->tasks_warning);
    if (ram_left_out)
        warn(&loop, ram_left_out);
    debug_wait(session->images, reporter->note);
    g_auto(GStrv) warnings = image_set_finish(session->images);
    if (collector_sample_count(session->collector) == session->discarded)
        warn(&loop, why_no_sample(&loop));
    else
        for (char **warning = warnings; *warning; warning++)
            warn(&loop, *warning);
    if (!sampled)
        recorder_add_warning(recorder, failure->message);
    if (!recorder_close(recorder, error))
        return false;
    reporter->note("wrote %s", path);
    if (!sampled)
        g_propagate_error(error, g_steal_pointer(&failure));
    return sampled;
}
