#include "tracing.h"

#include <pthread.h>

#include "marks.h"
#include "sampling.h"
#include "shadowing.h"

#define EXIT_PATIENCE_NS (10 * NS_PER_SECOND)
#define TEND_EVERY_NS (50 * NS_PER_MS)
#define MAX_BACKLOG_BYTES (UINT64_C(512) << 20)

// The lock guards all that follows. Running code never takes it, but at a mark.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const Attachment *attached;
static MeterSetup setup;
static const ShadowUse use = {&setup};
static uint32_t switches;
static bool gate_open;
static int64_t tended_ns;

// The batches for which the ring has had no room yet.
static pthread_mutex_t backlog_lock = PTHREAD_MUTEX_INITIALIZER;
static GQueue backlog;
static size_t backlog_bytes;

static void add_batch(GByteArray *batch)
{
    pthread_mutex_lock(&backlog_lock);
    if (backlog_bytes < MAX_BACKLOG_BYTES) {
        backlog_bytes += batch->len;
        g_queue_push_tail(&backlog, batch);
    } else {
        atomic_store(&attached->channel->counts.problem, COUNT_BEHIND);
        g_byte_array_unref(batch);
    }
    pthread_mutex_unlock(&backlog_lock);
}

// False if some of it did not fit.
static bool send_backlog(void)
{
    pthread_mutex_lock(&backlog_lock);
    for (GByteArray *batch; (batch = g_queue_peek_head(&backlog)) &&
                            ring_write(&attached->channel->ticks, batch->data, batch->len);) {
        backlog_bytes -= batch->len;
        g_byte_array_unref(g_queue_pop_head(&backlog));
    }
    bool sent = backlog.length == 0;
    pthread_mutex_unlock(&backlog_lock);
    return sent;
}

static bool keeps(void)
{
    return switches % 2 && gate_open;
}

// `marking` points to the vCPU that is at a mark, or is NULL.
static void cut(Meter *meter, unsigned cpu, void *marking)
{
    if (marking && cpu == *(const unsigned *)marking)
        meter_cut_at_mark(meter, keeps());
    else
        meter_cut(meter, keeps());
}

static void tend(Meter *meter, unsigned cpu, void *unused)
{
    if (atomic_load(&attached->channel->calls.paused))
        meter_skip(meter);
    meter_send_if_overdue(meter);
}

void tracing_tick(void)
{
    pthread_mutex_lock(&lock);
    CountControl *control = &attached->channel->counts;
    uint32_t asked = atomic_load(&control->switches);
    if (asked != switches) {
        switches = asked;
        shadowing_visit_meters(cut, NULL, keeps());
    }
    int64_t now_ns = clock_now_ns();
    if (now_ns - tended_ns >= TEND_EVERY_NS || atomic_load(&attached->channel->calls.paused)) {
        tended_ns = now_ns;
        shadowing_visit_meters(tend, NULL, keeps());
    }
    shadowing_nudge_all();
    if (send_backlog())
        atomic_store(&control->switches_done, switches);
    pthread_mutex_unlock(&lock);
}

static bool may_open_gate(void)
{
    pthread_mutex_lock(&lock);
    bool may = !attached || shadowing_is_ready();
    pthread_mutex_unlock(&lock);
    return may;
}

static void on_gate(unsigned cpu, bool open)
{
    pthread_mutex_lock(&lock);
    gate_open = open;
    if (attached)
        shadowing_visit_meters(cut, &cpu, keeps());
    pthread_mutex_unlock(&lock);
}

static void on_qemu_exit(void)
{
    pthread_mutex_lock(&lock);
    if (attached) {
        gate_open = false;
        shadowing_visit_meters(cut, NULL, false);
        int64_t until_ns = clock_now_ns() + EXIT_PATIENCE_NS;
        while (!send_backlog() && clock_now_ns() < until_ns)
            clock_sleep_until(clock_now_ns() + NS_PER_MS);
        atomic_store(&attached->channel->counts.sent_at_exit, send_backlog());
    }
    pthread_mutex_unlock(&lock);
}

void tracing_install(void)
{
    marks_watch_gate(&(GateWatcher){.may_open = may_open_gate, .moved = on_gate});
    qemu_api_hook(&(QemuHooks){.exit = on_qemu_exit});
}

void tracing_attach(const Attachment *attachment)
{
    Channel *channel = attachment->channel;
    pthread_mutex_lock(&lock);
    attached = attachment;
    switches = 0;
    gate_open = marks_gate_is_open();
    setup = (MeterSetup){
        .channel = &channel->calls,
        .paths = call_paths_new(&channel->calls, attachment->code_cache),
        .clock = cycle_clock_calibrate(),
        .instruction_ns = channel->calls.instruction_ns,
        .max_depth = MAX(channel->max_depth, 2),
        .traces = channel->calls.traces,
        .measures_idle = channel->ticks_while_halted,
        .send = add_batch,
    };
    if (setup.paths)
        shadowing_attach(attachment, &use);
    bool late = !shadowing_is_ready();
    if (!setup.paths || (late && !sampling_can_retranslate()))
        atomic_store(&channel->counts.problem, setup.paths ? COUNT_TOO_LATE : COUNT_NO_ROOM);
    pthread_mutex_unlock(&lock);
    if (late)
        sampling_retranslate();
}

void tracing_detach(void)
{
    pthread_mutex_lock(&lock);
    if (setup.paths)
        shadowing_detach();
    g_clear_pointer(&setup.paths, call_paths_free);
    g_queue_clear_full(&backlog, (GDestroyNotify)g_byte_array_unref);
    backlog_bytes = 0;
    attached = NULL;
    pthread_mutex_unlock(&lock);
    // The guest gets its speed back.
    sampling_retranslate();
}
