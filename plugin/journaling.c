#include "journaling.h"

#include "api/qemu_api.h"
#include "backlog.h"
#include "host/self.h"
#include "shadowing.h"

#define STEP_NS (2 * NS_PER_MS)
#define TEND_EVERY_NS (20 * NS_PER_MS)

// The lock guards the next three. Running code never takes it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool running;
static uint32_t switches;
static int64_t tended_ns;

static Channel *channel;
static JournalSetup setup;
static Backlog backlog = {PTHREAD_MUTEX_INITIALIZER};
static GThread *thread;

static void add_batch(GByteArray *batch)
{
    backlog_add(&backlog, channel, batch);
}

static void set_open(bool open)
{
    int64_t now_ns = clock_now_ns();
    setup.open = open;
    shadowing_tend_journals();
    if (open)
        shadowing_send_waiting(now_ns);
}

static void step(void)
{
    uint32_t asked = atomic_load(&channel->span_control.switches);
    if (asked != switches)
        set_open(asked % 2);
    switches = asked;
    if (clock_now_ns() - tended_ns >= TEND_EVERY_NS) {
        tended_ns = clock_now_ns();
        shadowing_tend_journals();
        shadowing_nudge_all();
    }
    if (backlog_send(&backlog, &channel->spans))
        atomic_store(&channel->span_control.switches_done, switches);
}

static void *run(void *unused)
{
    self_name_thread("qprof-spans");
    for (bool goes_on = true; goes_on;) {
        clock_sleep_until(clock_now_ns() + STEP_NS);
        pthread_mutex_lock(&lock);
        goes_on = running;
        if (goes_on)
            step();
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void on_qemu_exit(void)
{
    pthread_mutex_lock(&lock);
    if (running) {
        set_open(false);
        backlog_send_patiently(&backlog, &channel->spans);
    }
    running = false;
    pthread_mutex_unlock(&lock);
}

void journaling_install(void)
{
    qemu_api_hook(&(QemuHooks){.exit = on_qemu_exit});
}

void journaling_start(const Attachment *attachment)
{
    if (!attachment->channel->span_control.wanted)
        return;
    pthread_mutex_lock(&lock);
    channel = attachment->channel;
    setup = (JournalSetup){&channel->span_control, cycle_clock_calibrate(),
                           CLAMP(channel->max_depth, 1, WALK_MAX_DEPTH), add_batch};
    switches = 0;
    shadowing_set_journal(&setup);
    running = (thread = g_thread_try_new(NULL, run, NULL, NULL)) != NULL;
    if (!running)
        atomic_store(&channel->counts.problem, COUNT_NO_ROOM);
    pthread_mutex_unlock(&lock);
}

void journaling_stop(void)
{
    pthread_mutex_lock(&lock);
    running = false;
    pthread_mutex_unlock(&lock);
    if (thread)
        g_thread_join(g_steal_pointer(&thread));
}

void journaling_forget(void)
{
    shadowing_set_journal(NULL);
    backlog_clear(&backlog);
}
