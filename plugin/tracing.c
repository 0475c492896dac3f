#include "tracing.h"

#include <pthread.h>

#include "backlog.h"
#include "marks.h"
#include "sampling.h"
#include "shadowing.h"

#define TEND_EVERY_NS (50 * NS_PER_MS)

// The lock guards all that follows. Running code never takes it, but at a mark.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const Attachment *attached;
static MeterSetup setup;
static const ShadowUse use = {&setup};
static uint32_t switches;
static bool gate_open;
static int64_t tended_ns;

static Backlog backlog = {PTHREAD_MUTEX_INITIALIZER};

static void add_batch(GByteArray *batch)
{
    backlog_add(&backlog, attached->channel, batch);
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
    if (backlog_send(&backlog, &attached->channel->ticks))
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
        atomic_store(&attached->channel->counts.sent_at_exit,
                     backlog_send_patiently(&backlog, &attached->channel->ticks));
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
        .clock = cycle_clock_calibrate(),
        .instruction_ns = channel->calls.instruction_ns,
        .max_depth = MAX(channel->max_depth, 2),
        .traces = channel->calls.traces,
        .measures_idle = channel->ticks_while_halted,
        .send = add_batch,
    };
    shadowing_attach(attachment, &use);
    bool late = !shadowing_is_ready();
    if (late && !sampling_can_retranslate())
        atomic_store(&channel->counts.problem, COUNT_TOO_LATE);
    pthread_mutex_unlock(&lock);
    if (late)
        sampling_retranslate();
}

void tracing_detach(void)
{
    pthread_mutex_lock(&lock);
    shadowing_detach();
    backlog_clear(&backlog);
    attached = NULL;
    pthread_mutex_unlock(&lock);
    // The guest gets its speed back.
    sampling_retranslate();
}
