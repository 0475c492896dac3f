#include "session/snapshot.h"

#include "base/clock.h"
#include "qemu/qmp/qmp.h"

#define LOOP_LOOKS 8
#define ENTRY_LOOKS 32
#define LOOK_GAP_NS (2 * NS_PER_MS)

typedef struct {
    Collector *collector;
    bool shut_down;
    GArray *cpus;
    WaitingThreads *source; // NULL unless they are still wanted
    GArray *waiting;
} Look;

// The collector keeps the pages.
static void skip_page(void *look G_GNUC_UNUSED, const CodePage *page G_GNUC_UNUSED)
{
}

static void keep_sample(void *look, const Sample *sample)
{
    CpuSnapshot copy = {*sample, {.frame = -1}};
    copy.sample.frames = g_memdup2(sample->frames, sample->depth * sizeof(Frame));
    copy.span = sample->span ? *sample->span : (Span){0};
    copy.sample.span = NULL;
    if (!sample->span)
        g_array_append_val(((Look *)look)->cpus, copy);
    else if (span_is_run(copy.span.kind) &&
             (!copy.span.thread || (!copy.span.ns && span_begins_wait(copy.span.kind))))
        g_array_append_val(((Look *)look)->waiting, copy);
    else
        g_free((Frame *)copy.sample.frames);
}

static void inspect(void *context, CpuProbe *probe)
{
    Look *look = context;
    CpuSnapshot *cpu = &g_array_index(look->cpus, CpuSnapshot, look->cpus->len - 1);
    Sample *sample = &cpu->sample;
    if (sample->kind == SAMPLE_PARKED)
        return;
    GArray *frames = g_array_new(false, false, sizeof(Frame));
    g_array_append_vals(frames, sample->frames, sample->depth);
    cpu->fault = fault_find(look->collector, probe, look->shut_down, frames, &sample->end);
    g_free((Frame *)sample->frames);
    sample->depth = frames->len;
    sample->frames = (Frame *)g_array_free(frames, false);
    if (look->source && waiting_threads_deliver(look->source, probe))
        look->source = NULL;
}

static void clear_cpu(void *cpu)
{
    g_free((Frame *)((CpuSnapshot *)cpu)->sample.frames);
}

static int compare_cpus(const void *left, const void *right)
{
    const Sample *a = left;
    const Sample *b = right;
    return (a->cpu > b->cpu) - (a->cpu < b->cpu);
}

static bool is_shut_down(Guest *guest)
{
    if (guest_poll(guest) == GUEST_RUNNING)
        return false;
    g_autoptr(json_object) reply = qmp_execute(guest->qmp, "query-status", NULL, NULL);
    return g_strcmp0(qmp_member_text(reply, "status"), "shutdown") == 0;
}

static GArray *new_snapshots(void)
{
    GArray *snapshots = g_array_new(false, false, sizeof(CpuSnapshot));
    g_array_set_clear_func(snapshots, clear_cpu);
    return snapshots;
}

// Unless `waiting` is NULL, it gets the waiting threads.
static GArray *look_at_all(Session *session, Sampler *sampler, GArray *waiting, GError **error)
{
    g_autoptr(GArray) cpus = new_snapshots();
    Look look = {session->collector, is_shut_down(session->guest), cpus,
                 waiting ? session->waiting : NULL, waiting};
    collector_start(session->collector, &(SampleSink){&look, skip_page, keep_sample},
                    clock_now_ns());
    sampler->inspect = inspect;
    sampler->inspector = &look;
    TakeResult result = sampler->kind->take(sampler, error);
    sampler->inspect = NULL;
    sampler->inspector = NULL;
    if (result == TAKE_FAILED)
        return NULL;
    session->guest_paused = result == TAKE_GUEST_PAUSED;
    g_array_sort(cpus, compare_cpus);
    return g_steal_pointer(&cpus);
}

static GArray *look_once(Session *session, Sampler *sampler, GError **error)
{
    return look_at_all(session, sampler, NULL, error);
}

static bool shows_again(const Fault *first, const CpuSnapshot *later)
{
    const Trap *trap = &later->fault.trap;
    if (later->fault.kind == FAULT_NONE)
        return later->sample.depth > 0 && later->sample.frames[0].address == first->trap.pc;
    return trap->pc == first->trap.pc && g_str_equal(trap->cause, first->trap.cause) &&
           (first->overwritten || !trap->has_address || trap->address == first->trap.address);
}

// A loop is one fault at every look, whose handler is entered anew. A stop mostly finds such a
// vCPU at the vector, or back at the instruction.
static void confirm_loop(Session *session, Sampler *sampler, guint index, Fault *fault)
{
    unsigned entries = fault->at_entry;
    for (unsigned look = 1; look < LOOP_LOOKS; look++) {
        clock_sleep_until(clock_now_ns() + LOOK_GAP_NS);
        g_autoptr(GArray) cpus = look_once(session, sampler, NULL);
        if (!cpus || index >= cpus->len || session->guest_paused)
            return;
        const CpuSnapshot *later = &g_array_index(cpus, CpuSnapshot, index);
        entries += later->fault.at_entry || later->fault.kind == FAULT_NONE;
        if (!shows_again(fault, later) || (look == LOOP_LOOKS / 2 && entries == 0))
            return;
    }
    if (entries >= 2)
        fault->kind = FAULT_LOOP;
}

// A loop may be caught outside its handler, or where the handler has replaced the registers that
// would tell the callers. Another stop may find it at the vector.
static void look_for_entry(Session *session, Sampler *sampler, guint index, CpuSnapshot *cpu)
{
    for (unsigned look = 0; look < ENTRY_LOOKS; look++) {
        const Fault *fault = &cpu->fault;
        if (!fault->imminent && !(fault->overwritten && !fault->by_link && !fault->at_entry))
            return;
        clock_sleep_until(clock_now_ns() + LOOK_GAP_NS);
        g_autoptr(GArray) cpus = look_once(session, sampler, NULL);
        if (!cpus || index >= cpus->len || session->guest_paused)
            return;
        CpuSnapshot *later = &g_array_index(cpus, CpuSnapshot, index);
        if (later->fault.kind == FAULT_NONE &&
            (!later->fault.imminent ||
             later->sample.frames->address != cpu->sample.frames->address))
            return;
        CpuSnapshot earlier = *cpu;
        *cpu = *later;
        *later = earlier;
    }
}

GArray *snapshot_take(Session *session, Sampler *sampler, GError **error)
{
    GArray *cpus = look_once(session, sampler, error);
    // Only that look has shown where the kernel lies, and so where it keeps its tasks.
    if (cpus && session->tasks && task_source_update(session->tasks, true)) {
        GArray *again = look_once(session, sampler, NULL);
        if (again) {
            g_array_unref(cpus);
            cpus = again;
        }
    }
    for (guint i = 0; cpus && i < cpus->len && !session->guest_paused; i++) {
        CpuSnapshot *cpu = &g_array_index(cpus, CpuSnapshot, i);
        look_for_entry(session, sampler, i, cpu);
        if (cpu->fault.kind == FAULT_HANDLING && cpu->fault.trap.has_pc &&
            cpu->sample.kind == SAMPLE_KERNEL)
            confirm_loop(session, sampler, i, &cpu->fault);
    }
    return cpus;
}

// The guest's list shows the running threads too, with registers that are out of date.
static void drop_running(GArray *waiting, const GArray *cpus)
{
    for (guint i = waiting->len; i-- > 0;) {
        const CpuSnapshot *thread = &g_array_index(waiting, CpuSnapshot, i);
        const char *key =
            label_set_find(thread->sample.labels, LABEL_THREAD_ID) ? LABEL_THREAD_ID : LABEL_TASK;
        bool runs = false;
        for (guint cpu = 0; cpu < cpus->len && !thread->span.thread; cpu++)
            runs |= label_set_find(g_array_index(cpus, CpuSnapshot, cpu).sample.labels, key) ==
                    label_set_find(thread->sample.labels, key);
        if (runs)
            g_array_remove_index(waiting, i);
    }
}

GArray *snapshot_take_threads(Session *session, GArray **waiting, GError **error)
{
    *waiting = new_snapshots();
    GArray *cpus = NULL;
    // A list is out of sight until a look has shown where the kernel lies, and from a program whose
    // page tables lack the kernel.
    for (unsigned look = 0; look < ENTRY_LOOKS && (*waiting)->len == 0; look++) {
        g_clear_pointer(&cpus, g_array_unref);
        if (!(cpus = look_at_all(session, session->sampler, *waiting, error)))
            return NULL;
        bool learnt = task_source_update(session->tasks, true);
        if (learnt)
            g_array_set_size(*waiting, 0);
        else if (!waiting_threads_may_appear(session->waiting) || session->guest_paused)
            break;
        clock_sleep_until(clock_now_ns() + LOOK_GAP_NS);
    }
    if (cpus)
        drop_running(*waiting, cpus);
    return cpus;
}
