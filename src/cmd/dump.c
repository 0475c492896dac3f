#include "view/dump.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "cmd/commands.h"
#include "cmd/common/session_options.h"
#include "cmd/common/view_options.h"
#include "host/interrupt.h"
#include "profile/live.h"
#include "qemu/qmp/qmp.h"
#include "qemu/ram/ram_survey.h"
#include "selection/task_filter.h"
#include "selection/trap_table.h"
#include "session/crash_watch.h"
#include "session/debug_wait.h"
#include "session/host_command.h"
#include "session/snapshot.h"
#include "tasks/waits.h"

#define STEP_NS (20 * NS_PER_MS)
#define STARTED_GUEST_DELAY 2.0
#define WATCHING_DELAY 1.0

typedef struct {
    SessionFlags session;
    ViewFlags view;
    char *delay;
    char *by;
    char *group;
    gboolean threads;
} DumpFlags;

static const char *const samplers[] = {"auto", "kvm", "gdb", "qmp", NULL};

// In the order of DumpKey, from its second.
static const char *const rows[] = {"process", "thread", "trap", NULL};
static const char *const groupings[] = {"process", "thread", NULL};

static const Option dump_options[] = {
    {"threads", 0, OPTION_FIELD(DumpFlags, threads), NULL,
     "Also show the stacks of the threads that are not running"},
    {"cpu", 'C', OPTION_FIELD(DumpFlags, view.cpus), "CPUS", "Only these vCPUs, such as 0,2-3"},
    {"process", 0, OPTION_FIELD(DumpFlags, view.processes), "PROCESS",
     "Only the vCPUs that run this process, by name or pid; repeatable"},
    {"thread", 0, OPTION_FIELD(DumpFlags, view.threads), "THREAD",
     "Only the vCPUs that run this thread, by name or tid; repeatable"},
    {"by", 0, OPTION_FIELD(DumpFlags, by), "ROW",
     "process, thread or trap: list the vCPUs of each, without stacks", .choices = rows},
    {"group", 0, OPTION_FIELD(DumpFlags, group), "TASK",
     "process or thread: put the stacks of each under its name", .choices = groupings},
    {"inline", 0, OPTION_FIELD(DumpFlags, view.inlines), NULL, "Show inlined functions too"},
    {"full-names", 0, OPTION_FIELD(DumpFlags, view.full_names), NULL,
     "Do not shorten C++, Rust and D names"},
    {"json", 0, OPTION_FIELD(DumpFlags, view.json), NULL, "Print JSON"},
    {"delay", 'D', OPTION_FIELD(DumpFlags, delay), "TIME",
     "Wait this long first (default 0; 2 for a guest that COMMAND starts)"},
    {"sampler", 0, OPTION_FIELD(DumpFlags, session.sampler), "NAME", "auto, kvm, gdb or qmp",
     .choices = samplers},
    {NULL},
};

static const OptionGroup groups[] = {
    {SESSION_GUEST_HEADING, session_guest_options, offsetof(DumpFlags, session)},
    {"Dumping", dump_options},
    {NULL},
};

typedef struct {
    SessionOptions session;
    char **host_command;
    double delay; // below 0 to wait for the host command
    const ViewFlags *view;
    Filter filter;
    DumpKey by, group;
} Plan;

static void plan_clear(Plan *plan)
{
    filter_clear(&plan->filter);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

// The end of the guest ends the wait too: under -no-shutdown there is still much to see.
static bool await_moment(Session *session, const Plan *plan, HostCommand *command, GError **error)
{
    if (!guest_release(session->guest, error))
        return false;
    int64_t end_ns =
        plan->delay < 0 ? INT64_MAX : clock_now_ns() + (int64_t)(plan->delay * NS_PER_SECOND);
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && clock_now_ns() < end_ns && !interrupt_requested() &&
           !host_command_ended(command))
        status = session_run(session, MIN(end_ns, clock_now_ns() + STEP_NS), error);
    return status != SESSION_FAILED;
}

// QMP tells a pause from a panic, an I/O error or a shutdown.
static char *describe_run_state(const Session *session)
{
    if (!session->guest_paused)
        return g_strdup("running");
    Qmp *qmp = session->guest->qmp;
    g_autoptr(json_object) reply = qmp ? qmp_execute(qmp, "query-status", NULL, NULL) : NULL;
    const char *status = json_object_get_string(json_object_object_get(reply, "status"));
    return g_strdup(status && strcmp(status, "running") != 0 ? status : "paused");
}

// Tasks are worked out from a profile, so the samples are made into one, in their order.
static bool make_profile(const Session *session, const GArray *samples, GArray *waiting,
                         LiveSpan *span, GError **error)
{
    if (samples->len == 0)
        return error_set(
            error, ERROR_FAILED, "the %s sampler could read no vCPU%s", session->setup.sampler,
            g_str_equal(session->setup.sampler, "gdb") ? "; try --sampler qmp, with --qmp" : "");
    RecordingSetup setup = session->setup;
    setup.off_cpu = waiting != NULL;
    g_autoptr(Live) live = live_new(&setup, session->images,
                                    collector_code_cache(session->collector)->data, INT64_MAX);
    for (guint i = 0; i < samples->len; i++) {
        Sample sample = g_array_index(samples, CpuSnapshot, i).sample;
        sample.time_ns = 0;
        sample.weight = 1;
        live_add_sample(live, &sample);
    }
    for (guint i = 0; waiting && i < waiting->len; i++) {
        CpuSnapshot *thread = &g_array_index(waiting, CpuSnapshot, i);
        thread->span = (Span){.thread = i + 1, .kind = thread->span.kind};
        Sample sample = thread->sample;
        sample.span = &thread->span;
        live_add_sample(live, &sample);
    }
    live_publish(live, 0, &(RecordingTotals){0});
    if (!live_take(live, true, span, error))
        return false;
    span->profile->path = "the dump";
    return true;
}

static DumpCpu *add_stack(Dump *dump, const Session *session, const CpuSnapshot *snapshot,
                          const Selection *selection, size_t sample)
{
    const Tasks *tasks = selection_tasks(selection);
    DumpCpu *cpu = dump_add_cpu(dump, snapshot, session->collector, selection->filter->inlines);
    if (cpu->kind == SAMPLE_PARKED)
        return cpu;
    cpu->trap = trap_table_kind_name(trap_table_kind_of(selection->profile, tasks, sample));
    if (tasks->known) {
        cpu->process = tasks_process_of(tasks, sample);
        cpu->thread = tasks_thread_of(tasks, sample);
    }
    return cpu;
}

// Of those that the plugin saw leave, some have ended.
static void add_waiting(Dump *dump, const Session *session, const GArray *waiting,
                        const Selection *selection, const bool *passing)
{
    const Profile *profile = selection->profile;
    g_autofree const char **states = g_new0(const char *, profile->sample_count);
    g_auto(Waits) waits = waits_find(profile);
    for (guint i = 0; i < waits.waits->len; i++) {
        const Wait *wait = &g_array_index(waits.waits, Wait, i);
        if (wait->open)
            states[wait->sample] = wait->preempted ? "preempted" : "blocked";
    }
    for (const ProfileSpan *run = profile->spans; run < profile->spans + profile->span_count;
         run++) {
        const char *state = run->span.kind == SPAN_RAN_ON ? "waiting" : states[run->sample];
        if (state && passing[selection_tasks(selection)->sample_threads[run->sample]])
            add_stack(dump, session, &g_array_index(waiting, CpuSnapshot, run->span.thread - 1),
                      selection, run->sample)
                ->wait = state;
    }
}

static bool add_cpus(Dump *dump, const Session *session, const GArray *samples,
                     const GArray *waiting, const Selection *selection, const ViewFlags *view,
                     GError **error)
{
    const Filter *filter = selection->filter;
    if (!task_filter_check(selection, false, error))
        return false;
    const Tasks *tasks = selection_tasks(selection);
    g_autofree bool *passing = task_filter_threads(filter, tasks);
    bool has_cpu = false;
    for (guint i = 0; i < MIN(samples->len, selection->profile->sample_count); i++) {
        const CpuSnapshot *snapshot = &g_array_index(samples, CpuSnapshot, i);
        has_cpu |= filter_has_cpu(filter, snapshot->sample.cpu);
        if (!filter_has_cpu(filter, snapshot->sample.cpu) || !passing[tasks->sample_threads[i]])
            continue;
        add_stack(dump, session, snapshot, selection, i);
    }
    if (waiting)
        add_waiting(dump, session, waiting, selection, passing);
    if (!has_cpu)
        return error_set(error, ERROR_USAGE,
                         "-C: the guest has no vCPU %s; its highest is %" PRIu32, view->cpus,
                         g_array_index(samples, CpuSnapshot, samples->len - 1).sample.cpu);
    return dump->cpus ||
           error_set(error, ERROR_USAGE, "-C: that task runs on another vCPU than %s", view->cpus);
}

static bool any_placed(ImageSet *images)
{
    for (uint32_t i = 0; i < image_set_count(images); i++) {
        if (image_set_describe(images, i).placed)
            return true;
    }
    return false;
}

static void print_dump(const Dump *dump, const ViewFlags *view)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autofree char *folder = g_get_current_dir();
    if (view->json)
        dump_json(dump, out);
    else
        dump_text(dump, &(DumpStyle){view->full_names, command_wants_colour(), folder}, out);
    fputs(out->str, stdout);
}

static bool dump_now(Session *session, const Plan *plan, GError **error)
{
    g_autoptr(GArray) waiting = NULL;
    g_autoptr(GArray) samples = session->waiting ? snapshot_take_threads(session, &waiting, error)
                                                 : snapshot_take(session, session->sampler, error);
    if (!samples) {
        if (error_is(*error, ERROR_GUEST_ENDED))
            g_prefix_error(error, "nothing is left to dump (QEMU's -no-shutdown keeps it): ");
        return false;
    }
    session->totals.paused_ns = session->sampler->paused_ns;
    g_autofree char *run_state = describe_run_state(session);
    g_autofree char *resets =
        crash_watch_reset_loop(session, (int64_t)(plan->delay * NS_PER_SECOND));
    g_autofree char *ram_left_out = ram_survey_warning(&session->guest->ram);
    const char *shortfall = session->waiting ? waiting_threads_warning(session->waiting) : NULL;
    // Names can be slow to find, and a guest that qprof started has the terminal until now.
    session_leave_guest(session);
    debug_wait(session->images, command_note);
    g_auto(GStrv) warnings = image_set_finish(session->images);
    g_auto(LiveSpan) span = {0};
    if (!make_profile(session, samples, waiting, &span, error))
        return false;
    g_autoptr(Selection) selection = selection_new(span.profile, &plan->filter);
    const RecordingSetup *setup = &session->setup;
    g_auto(Dump) dump = {setup->sampler,
                         setup->arch,
                         setup->qemu_version.text,
                         run_state,
                         session->totals.paused_ns,
                         session->images,
                         .has_threads = waiting != NULL,
                         .by = plan->by,
                         .group = plan->group};
    if (!add_cpus(&dump, session, samples, waiting, selection, plan->view, error))
        return false;
    // That a file was not seen says nothing against it while every vCPU is in user mode.
    if (dump_has_unplaced_code(&dump) || any_placed(session->images)) {
        for (char **warning = warnings; *warning; warning++)
            command_warn("%s", *warning);
    }
    if (ram_left_out)
        command_warn("%s", ram_left_out);
    if (session->tasks_warning)
        command_warn("%s", session->tasks_warning);
    if (shortfall)
        command_warn("%s", shortfall);
    if (resets)
        command_warn("%s", resets);
    print_dump(&dump, plan->view);
    return true;
}

static bool dump_guest(Plan *plan, bool has_delay, GError **error)
{
    g_autoptr(Session) session = session_open(&plan->session, error);
    if (!session)
        return false;
    interrupt_catch();
    for (guint i = 0; i < session->notes->len; i++)
        command_note("%s", (const char *)session->notes->pdata[i]);
    bool watches = session->waiting && waiting_threads_need_watching(session->waiting) &&
                   !has_delay && !plan->host_command;
    if (watches)
        plan->delay = WATCHING_DELAY;
    if (session->guest->started || watches)
        command_note("dumping in %g s; --delay sets that", plan->delay);
    HostCommand command = {0};
    if (plan->host_command && !host_command_start(&command, plan->host_command, error))
        return false;
    bool done = await_moment(session, plan, &command, error) && dump_now(session, plan, error);
    g_autofree char *failure = host_command_finish(&command);
    if (failure)
        command_warn("%s", failure);
    return done;
}

static bool complete_plan(Plan *plan, const DumpFlags *flags, GError **error)
{
    const char *delay = flags->delay;
    plan->session.threads = flags->threads;
    plan->session.snapshot = true;
    plan->delay = plan->session.guest.command ? STARTED_GUEST_DELAY : 0;
    if (plan->host_command)
        plan->delay = -1;
    return (!delay || command_parse_seconds("--delay", delay, &plan->delay, error)) &&
           view_options_filter(plan->view, &plan->filter, error);
}

static bool parse_key(const char *flag, const char *text, const char *const *choices, DumpKey *key,
                      GError **error)
{
    int choice = -1;
    bool parsed = command_parse_choice(flag, text, choices, &choice, error);
    *key = DUMP_BY_PROCESS + choice;
    return parsed;
}

static bool run_dump(Invocation *call, GError **error)
{
    const DumpFlags *flags = call->flags;
    g_auto(Plan) plan = {.view = &flags->view};
    int sampler = 0;
    if (flags->threads && (flags->by || flags->view.cpus))
        return error_set(error, ERROR_USAGE, "%s is about vCPUs; leave out that or --threads",
                         flags->by ? "--by" : "-C");
    if (flags->by && flags->group)
        return error_set(error, ERROR_USAGE,
                         "--by shows no stacks to group; leave out --by or --group");
    return command_parse_choice("--sampler", flags->session.sampler, samplers, &sampler, error) &&
           parse_key("--by", flags->by, rows, &plan.by, error) &&
           parse_key("--group", flags->group, groupings, &plan.group, error) &&
           session_flags_resolve(&flags->session, call->argc, call->argv, &plan.session,
                                 &plan.host_command, error) &&
           complete_plan(&plan, flags, error) && dump_guest(&plan, flags->delay != NULL, error);
}

const Command command_dump = {
    .name = "dump",
    .summary = "Show every vCPU's stack, once",
    .operands = "[-- COMMAND...]",
    .takes_command = true,
    .example = "qprof dump -k Kernel",
    .groups = groups,
    .flags_size = sizeof(DumpFlags),
    .run = run_dump,
};
