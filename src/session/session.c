#include "session/session.h"

#include "base/clock.h"
#include "host/self.h"
#include "placement/wrong_file.h"
#include "qemu/guard/guard.h"
#include "sampler/plugin/plugin_link.h"
#include "session/choose.h"

// How often the guest's state is looked at, and the plugin's samples are fetched.
#define WATCH_NS (4 * NS_PER_MS)

static bool add_images(Session *session, const SessionOptions *options, GError **error)
{
    char **specs = options->image_specs;
    if (!image_set_add_folders(session->images, (const char *const *)options->symbol_dirs,
                               session->guest->arch, error))
        return false;
    // A snapshot has one chance to unwind each stack.
    if (options->snapshot)
        image_set_search_on_the_spot(session->images);
    for (char **spec = specs; spec && *spec; spec++) {
        if (!image_set_add_file(session->images, *spec, false, error) ||
            !image_set_check_arch(session->images, session->guest->arch, error))
            return wrong_file_suggest(*spec, (const char *const *)specs, session->guest->arch, NULL,
                                      error);
    }
    char **guessed = specs ? NULL : session->guest->default_images;
    for (char **path = guessed; path && *path; path++) {
        g_autoptr(GError) failure = NULL;
        if (image_set_add_file(session->images, *path, true, &failure))
            continue;
        wrong_file_suggest(*path, NULL, session->guest->arch, NULL, &failure);
        g_ptr_array_add(session->notes, g_strdup(failure->message));
    }
    if (image_set_count(session->images) == 0 && !options->symbol_dirs)
        g_ptr_array_add(session->notes,
                        g_strdup("no ELF file is known for this guest, so functions "
                                 "get no names; give one with -k FILE"));
    return true;
}

static bool has_marks(const SessionOptions *options)
{
    return options->mark_functions[MARK_START] || options->mark_functions[MARK_STOP];
}

static bool open_marks(Session *session, const SessionOptions *options, GError **error)
{
    if (!has_marks(options))
        return true;
    session->marks = function_marks_open(session->guest, session->images, options->mark_functions,
                                         session->notes, error);
    return session->marks != NULL;
}

static bool open_guest(Session *session, const SessionOptions *options, GError **error)
{
    GuestChoice choice = options->guest;
    g_autoptr(GError) missing = NULL;
    const SamplerKind *kind = options->sampler;
    bool wants_plugin =
        has_marks(options) || options->threads || (kind ? kind->needs_plugin : !options->snapshot);
    g_autofree char *plugin_path = wants_plugin ? plugin_link_path(&missing) : NULL;
    choice.plugin_path = plugin_path;
    session->guest = guest_open(&choice, error);
    if (session->guest && session->guest->started && missing && !session->guest->plugin_absent)
        session->guest->plugin_absent = g_strdup(missing->message);
    return session->guest != NULL;
}

static bool keeps_own_pace(const Session *session)
{
    return session->sampler->kind->set_active != NULL;
}

static void note_libvirt(Session *session, const SessionOptions *options)
{
    Guest *guest = session->guest;
    if (guest->relayed_domain)
        g_ptr_array_add(session->notes,
                        g_strdup_printf("asking QEMU through libvirt, which marks the domain %s as "
                                        "tainted (custom-monitor) until it is shut down",
                                        guest->relayed_domain));
    if (guest_may_pause(guest, NULL) || !session->sampler->kind->stops_machine ||
        (options->snapshot && guest_poll(guest) != GUEST_RUNNING))
        return;
    bool kvm = guest->accelerator == ACCELERATOR_KVM;
    bool stacks = options->call_graph != CALL_GRAPH_NONE;
    if (kvm && !stacks)
        return;
    g_ptr_array_add(
        session->notes,
        g_strdup_printf("taking no stacks%s, since a pause makes libvirt give up the domain's disk "
                        "leases; --sampler %s allows pauses",
                        kvm ? "" : ", and pcs that may be stale",
                        kvm || options->snapshot ? "qmp" : "direct or qmp"));
}

static bool open_sampler(Session *session, const SessionOptions *options, GError **error)
{
    SamplerOptions sampling = {options->frequency,
                               options->max_pause,
                               options->call_graph != CALL_GRAPH_NONE,
                               .snapshot = options->snapshot,
                               .witness = options->witness,
                               .trace = options->trace,
                               .off_cpu = options->off_cpu};
    if (!options->sampler || options->sampler->event != EVENT_INSTRUCTIONS)
        sampling.clock = clock_choose(options->clock, session->guest);
    bool by_guest = options->clock == CLOCK_WISH_GUEST;
    const SamplerKind *wanted = options->sampler;
    if (by_guest && session->guest->arch->opaque)
        return error_set(error, ERROR_FAILED, "--clock guest is not offered on %s; leave it out",
                         session->guest->arch->name);
    if (by_guest && !wanted)
        wanted = sampler_with_guest_clock();
    if (options->off_cpu && !wanted)
        wanted = sampler_with_spans(session->guest);
    g_autoptr(GHashTable) refusals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    session->sampler = sampler_choose(wanted, session->guest, &sampling, session->collector,
                                      session->notes, refusals, error);
    if (!session->sampler) {
        if (by_guest)
            g_prefix_error(error, "--clock guest needs the %s, but qprof ", wanted->name);
        else if (options->off_cpu && wanted->event == EVENT_TIME)
            g_prefix_error(error, "--off-cpu needs the plugin, but qprof ");
        return false;
    }
    if (session->sampler->caveat)
        g_ptr_array_add(session->notes, g_strdup(session->sampler->caveat));
    const SamplerKind *kind = session->sampler->kind;
    if (!options->snapshot && !keeps_own_pace(session) && !session->sampler->sees_stolen)
        session->threads = thread_watch_new(session->guest);
    sampling.clock.sees_stolen = session->threads || session->sampler->sees_stolen;
    session->setup = (RecordingSetup){
        .sampler = kind->name,
        .arch = session->guest->arch->name,
        .qemu_version = session->guest->version,
        .accelerator = session->guest->accelerator,
        .by_instructions = options->by_instructions,
        .off_cpu = options->off_cpu,
        .stops_machine = kind->stops_machine,
        .call_graph = call_graph_names[session->call_graph],
        .frequency = sampling.frequency,
        .clock = sampling.clock,
    };
    setup_set_event(&session->setup, kind->event);
    // A report recommends other samplers only to those who were stopped.
    if (!options->snapshot && kind->stops_machine)
        sampler_note_obstacles(session->guest, refusals, session->strings, &session->setup);
    return true;
}

static bool open_tasks(Session *session, const SessionOptions *options, GError **error)
{
    if (session->guest->arch->opaque ||
        (options->sampler && options->sampler->event == EVENT_INSTRUCTIONS))
        return true;
    session->tasks = task_source_open(session->collector, session->guest->arch, options->tasks,
                                      options->symbol_dirs != NULL, session->notes, error);
    return session->tasks != NULL;
}

Session *session_open(const SessionOptions *options, GError **error)
{
    self_return_large_blocks();
    g_autoptr(Session) session = g_new0(Session, 1);
    session->strings = g_string_chunk_new(64);
    session->notes = g_ptr_array_new_with_free_func(g_free);
    session->images = image_set_new();
    session->max_pause = options->max_pause;
    // The images come second, since a command such as `make run` builds them.
    if (!open_guest(session, options, error) || !add_images(session, options, error) ||
        !open_marks(session, options, error))
        return NULL;
    session->call_graph = session->guest->arch->opaque ? CALL_GRAPH_NONE : options->call_graph;
    session->collector =
        collector_new(session->images, session->call_graph, options->max_depth, error);
    if (!session->collector || !collector_check_method(session->collector, session->notes, error))
        return NULL;
    if (!open_tasks(session, options, error) || !open_sampler(session, options, error))
        return NULL;
    if (options->threads &&
        !(session->waiting = waiting_threads_open(session->guest, session->collector,
                                                  session->tasks, session->notes, error)))
        return NULL;
    note_libvirt(session, options);
    session->resets_before = session->guest->resets;
    if (session->marks && !function_marks_prepare(session->marks, session_counts(session),
                                                  &session->marks_warning, error))
        return NULL;
    return g_steal_pointer(&session);
}

bool session_counts(const Session *session)
{
    return session->setup.event != EVENT_TIME;
}

static void set_active(Session *session, bool active)
{
    // News of a pause or its end comes late, so counting stays on; a paused guest adds nothing.
    if (session->start_ns && keeps_own_pace(session) && !session_counts(session))
        session->sampler->kind->set_active(session->sampler, active);
    collector_settle(session->collector);
}

static void count_losses(Session *session)
{
    for (Loss loss = 0; loss < LOSS_COUNT; loss++)
        session->lost[loss] = session->sampler->lost[loss] - session->lost_before[loss];
    session->totals.lost_samples = loss_total(session->lost);
}

static void start_from_mark(Session *session, const SampleSink *sink)
{
    Preroll *preroll = g_steal_pointer(&session->preroll);
    session->start_ns = preroll_origin(preroll);
    session->counted_until_ns = clock_now_ns();
    session->paused_before_ns = session->sampler->paused_ns;
    memcpy(session->lost_before, session->sampler->lost, sizeof session->lost_before);
    session->totals = (RecordingTotals){MAX(session->counted_until_ns - session->start_ns, 0)};
    session->discarded = preroll->dropped;
    collector_start(session->collector, sink, session->start_ns);
    preroll_replay(preroll, sink);
    preroll_free(preroll);
}

bool session_start_early(Session *session, int64_t delay_ns, GError **error)
{
    Preroll *preroll = preroll_new(session->marks, delay_ns);
    SampleSink sink = preroll_sink(preroll);
    bool started = session_start(session, &sink, error);
    preroll->start_ns = session->start_ns;
    session->preroll = preroll;
    return started;
}

bool session_start(Session *session, const SampleSink *sink, GError **error)
{
    if (session->preroll) {
        start_from_mark(session, sink);
        return true;
    }
    if (!keeps_own_pace(session))
        self_make_thread_punctual();
    // First, since on a busy host the guest may get far before qprof runs again.
    session->start_ns = session->counted_until_ns = clock_now_ns();
    collector_start(session->collector, sink, session->start_ns);
    if (keeps_own_pace(session))
        session->sampler->kind->set_active(session->sampler, true);
    if (!guest_release(session->guest, error))
        return false;
    session->paused_before_ns = session->sampler->paused_ns;
    session->pacer = pacer_start(clock_now_ns(), session->setup.frequency, session->max_pause);
    session->guest_paused = guest_poll(session->guest) != GUEST_RUNNING;
    if (session->guest_paused)
        set_active(session, false);
    return true;
}

// No thread waits while the whole guest stands still.
static void note_pause(Session *session, bool guest_paused)
{
    int64_t now_ns = clock_now_ns();
    int64_t since_ns = session->guest_paused_ns;
    session->guest_paused_ns = guest_paused ? now_ns : 0;
    if (!guest_paused && session->start_ns && session->setup.off_cpu) {
        since_ns = MAX(since_ns, session->start_ns);
        collector_deliver_span(session->collector, 0,
                               (Span){since_ns, MAX(now_ns - since_ns, 0), .kind = SPAN_PAUSE},
                               &(Stack){0});
    }
}

static void count_time(Session *session, bool guest_paused)
{
    if (session->start_ns) {
        int64_t now_ns = clock_now_ns();
        if (!session->guest_paused)
            session->totals.elapsed_ns += now_ns - session->counted_until_ns;
        else if (!guest_paused)
            pacer_resume(&session->pacer, now_ns);
        session->counted_until_ns = now_ns;
        session->totals.paused_ns = session->sampler->paused_ns - session->paused_before_ns;
        count_losses(session);
    }
    if (guest_paused != session->guest_paused) {
        note_pause(session, guest_paused);
        set_active(session, !guest_paused);
    }
    session->guest_paused = session->sampler->guest_paused = guest_paused;
}

static SessionStatus judge_end(Session *session, const GError *cause, GError **error)
{
    return guest_check_end(session->guest, cause, error) ? SESSION_GUEST_ENDED : SESSION_FAILED;
}

// For a sampler that must be asked: what has become of the time since its last sample.
static void account_for_gap(Session *session)
{
    int64_t now_ns = clock_now_ns();
    uint64_t missed = pacer_skip(&session->pacer, now_ns);
    if (session->guest_paused)
        return;
    for (uint32_t cpu = 0; missed && cpu < collector_cpu_limit(session->collector); cpu++)
        collector_deliver_missed(session->collector, now_ns, cpu, missed);
    session->sampler->period_ns = pacer_period(&session->pacer);
    if (session->threads)
        thread_watch_read(session->threads, session->collector, session->sampler->period_ns);
}

// The monitor shows these registers without a pause.
static void answer_gate_map(Session *session)
{
    GateMap *gates = collector_gates(session->collector);
    CpuProbe probe = {session->guest};
    const FaultTable *table = session->guest->qmp ? gate_map_question(gates, &probe.cpu) : NULL;
    RawRegisters raw;
    if (!table)
        return;
    cpu_probe_registers(&probe, table->registers, table->register_count, &raw);
    gate_map_answer(gates, &raw);
}

static SessionStatus take_sample(Session *session, GError **error)
{
    Sampler *sampler = session->sampler;
    if (!keeps_own_pace(session))
        account_for_gap(session);
    int64_t paused_ns = sampler->paused_ns;
    g_autoptr(GError) failure = NULL;
    TakeResult result = sampler->kind->take(sampler, &failure);
    count_time(session, result == TAKE_GUEST_PAUSED);
    if (result == TAKE_FAILED)
        return judge_end(session, failure, error);
    if (!keeps_own_pace(session))
        pacer_advance(&session->pacer, clock_now_ns(), sampler->paused_ns - paused_ns);
    answer_gate_map(session);
    if (session->tasks)
        task_source_update(session->tasks, false);
    return SESSION_GOING;
}

static SessionStatus poll_marks(Session *session, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (!session->marks || function_marks_poll(session->marks, &failure))
        return SESSION_GOING;
    return judge_end(session, failure, error);
}

SessionStatus session_run(Session *session, int64_t deadline_ns, GError **error)
{
    for (;;) {
        SessionStatus polled = poll_marks(session, error);
        if (polled != SESSION_GOING)
            return polled;
        GuestStatus guest = guest_poll(session->guest);
        if (session->guest->resets - session->resets_before != session->resets) {
            session->resets = session->guest->resets - session->resets_before;
            collector_note_reset(session->collector);
        }
        if (guest != GUEST_RUNNING || session->guest->qmp)
            count_time(session, guest != GUEST_RUNNING);
        if (guest == GUEST_ENDED)
            return judge_end(session, NULL, error);

        bool sampling = session->start_ns && guest == GUEST_RUNNING;
        bool paced = sampling && !keeps_own_pace(session);
        if (guest == GUEST_PAUSED && session->start_ns && session_counts(session) &&
            session->sampler->kind->take(session->sampler, error) == TAKE_FAILED)
            return SESSION_FAILED;
        if (sampling && (!paced || clock_now_ns() >= session->pacer.due_ns)) {
            SessionStatus status = take_sample(session, error);
            if (status != SESSION_GOING)
                return status;
        }
        int64_t now_ns = clock_now_ns();
        if (now_ns >= deadline_ns)
            return SESSION_GOING;
        int64_t wake_ns = MIN(deadline_ns, now_ns + WATCH_NS);
        clock_sleep_until(paced ? MIN(wake_ns, session->pacer.due_ns) : wake_ns);
    }
}

void session_stop_sampling(Session *session)
{
    Sampler *sampler = session->sampler;
    session->stopped = true;
    if (sampler && session->start_ns) {
        count_time(session, true);
        if (session_counts(session))
            sampler->kind->set_active(sampler, false);
        if (keeps_own_pace(session))
            sampler->kind->take(sampler, &session->last_failure);
        collector_settle(session->collector);
        count_losses(session);
    }
    g_clear_pointer(&session->threads, thread_watch_free);
    g_clear_pointer(&session->waiting, waiting_threads_free);
    if (session->guest && session->guest->qmp)
        guard_keep_gdb(session->guest->guard);
    if (session->marks)
        function_marks_leave(session->marks);
    if (sampler && sampler->kind->describe_shortfall) {
        g_autofree char *shortfall = sampler->kind->describe_shortfall(sampler);
        session->shortfall = shortfall ? g_string_chunk_insert(session->strings, shortfall) : NULL;
    }
    if (sampler && session->tasks)
        session->tasks_warning = task_source_explain_silence(session->tasks);
    if (sampler)
        sampler->kind->close(sampler);
    session->sampler = NULL;
}

void session_leave_guest(Session *session)
{
    if (!session->stopped)
        session_stop_sampling(session);
    g_clear_pointer(&session->guest, guest_close);
}

void session_free(Session *session)
{
    session->start_ns = 0;
    session_leave_guest(session);
    g_clear_pointer(&session->preroll, preroll_free);
    g_clear_pointer(&session->marks, function_marks_free);
    g_clear_pointer(&session->tasks, task_source_free);
    image_set_free(session->images);
    g_clear_pointer(&session->collector, collector_free);
    g_clear_error(&session->last_failure);
    g_ptr_array_unref(session->notes);
    g_string_chunk_free(session->strings);
    g_free(session);
}
