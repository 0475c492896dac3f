#include "server.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/qemu_api.h"
#include "base/clock.h"
#include "channel/mark_channel.h"
#include "channel/schedule.h"
#include "counting.h"
#include "flat_sampling.h"
#include "host/local_link.h"
#include "host/memory_file.h"
#include "host/self.h"
#include "journaling.h"
#include "kvm_handler.h"
#include "listener.h"
#include "marks.h"
#include "sampling.h"
#include "shadow_sampling.h"
#include "ticker.h"
#include "tracing.h"

#define MIN_PERIOD_NS (2 * NS_PER_US)
#define LISTEN_EVERY_NS (2 * NS_PER_MS)
#define KVM_UPDATE_NS (50 * NS_PER_MS)
// A guest that idles at all wakes within this, and then need not be paused.
#define WAKING_PATIENCE_NS (20 * NS_PER_MS)

static _Atomic unsigned cpu_limit; // 0 without the plugin API
static pthread_mutex_t exit_lock = PTHREAD_MUTEX_INITIALIZER;
static bool exiting;

// What the plugin does for one kind of client.
typedef struct {
    void (*attach)(const Attachment *attachment);
    void (*detach)(void);
    void (*tick)(void); // NULL for the sampling timer's
} Mode;

static const Mode *choose_mode(Event event)
{
    static const Mode sampling = {sampling_attach, sampling_detach};
    static const Mode shadow_sampling = {shadow_sampling_attach, shadow_sampling_detach};
    static const Mode flat_sampling = {flat_sampling_attach, flat_sampling_detach};
    static const Mode counting = {counting_attach, counting_detach, counting_tick};
    static const Mode tracing = {tracing_attach, tracing_detach, tracing_tick};
    if (event != EVENT_TIME)
        return event == EVENT_CALLS ? &tracing : &counting;
    if (flat_sampling_serves())
        return &flat_sampling;
    return qemu.api >= CHANNEL_SAMPLING_API ? &sampling : &shadow_sampling;
}

static void tick(const Mode *mode, uint64_t missed)
{
    pthread_mutex_lock(&exit_lock);
    if (!exiting && mode->tick)
        mode->tick();
    else if (!exiting)
        ticker_tick(missed);
    pthread_mutex_unlock(&exit_lock);
}

// Ticks while the channel is active. False once the client has gone.
static bool keep_time(const Client *client, const Channel *channel, const Mode *mode)
{
    int64_t listened_ns = clock_now_ns();
    Schedule schedule =
        schedule_start(listened_ns, CLAMP(channel->period_ns, MIN_PERIOD_NS, INT64_MAX / 4));
    int64_t due_ns = schedule_next(&schedule);
    while (atomic_load(&channel->active)) {
        int64_t now_ns = clock_now_ns();
        if (now_ns >= due_ns) {
            tick(mode, schedule_skip(&schedule, now_ns, schedule.period_ns));
            due_ns = schedule_next(&schedule);
        }
        // A plain sleep is cheaper than a poll, and more exact.
        bool far_off = due_ns - now_ns > 2 * LISTEN_EVERY_NS;
        if (far_off || now_ns - listened_ns > LISTEN_EVERY_NS) {
            listened_ns = now_ns;
            if (!listener_listen(client, far_off ? due_ns - now_ns - LISTEN_EVERY_NS : 0))
                return false;
        } else if (due_ns > now_ns) {
            clock_sleep_until(due_ns);
        }
    }
    return true;
}

static void set_watched(bool watched)
{
    pthread_mutex_lock(&exit_lock);
    if (!exiting)
        sampling_set_watched(watched);
    pthread_mutex_unlock(&exit_lock);
}

static void confirm(const Client *client, bool lend_memory)
{
    int64_t until_ns = clock_now_ns() + WAKING_PATIENCE_NS;
    while (sampling_awaits_waking() && clock_now_ns() < until_ns)
        clock_sleep_until(clock_now_ns() + NS_PER_MS);
    char receipt = sampling_awaits_waking() ? RECEIPT_NEEDS_PAUSE : RECEIPT_READY;
    // qprof reads code that only the rest of a stack refers to, which Yama may forbid. This lets it
    // read, where the right to trace would also let it write to QEMU and run code there.
    int memory = lend_memory ? self_open_memory() : -1;
    local_link_send(client->socket, receipt, &memory, memory >= 0, false);
    if (memory >= 0)
        close(memory);
}

static void serve_kvm(const Client *client)
{
    KvmChannel *channel = memory_file_map(client->fds[0], sizeof *channel);
    if (!channel)
        return;
    if (kvm_handler_attach(channel, client->socket)) {
        confirm(client, true);
        while (listener_listen(client, KVM_UPDATE_NS))
            kvm_handler_update();
        kvm_handler_detach();
    }
    munmap(channel, sizeof *channel);
}

static void serve_tcg(const Client *client)
{
    Attachment attachment = {memory_file_map(client->fds[0], sizeof(CodeCache)),
                             memory_file_map(client->fds[1], channel_size(cpu_limit))};
    if (attachment.code_cache && attachment.channel) {
        const Mode *mode = choose_mode(attachment.channel->event);
        set_watched(true);
        journaling_start(&attachment);
        mode->attach(&attachment);
        confirm(client, !mode->tick);
        while (keep_time(client, attachment.channel, mode) && listener_listen(client, -1)) {
        }
        journaling_stop();
        mode->detach();
        journaling_forget();
        set_watched(false);
    }
    if (attachment.code_cache)
        munmap(attachment.code_cache, sizeof(CodeCache));
    if (attachment.channel)
        munmap(attachment.channel, channel_size(cpu_limit));
}

static void serve_samples(const Client *client)
{
    if (client->request == REQUEST_KVM)
        serve_kvm(client);
    else if (cpu_limit)
        serve_tcg(client);
}

static void serve_marks(const Client *client)
{
    pthread_mutex_lock(&exit_lock);
    bool attached = !exiting && memory_file_is_sealed(client->fds[0], sizeof(MarkChannel)) &&
                    marks_attach(client->fds[0]);
    pthread_mutex_unlock(&exit_lock);
    if (!attached)
        return;
    confirm(client, false);
    while (listener_listen(client, -1)) {
    }
    marks_detach();
}

// Each has a thread, and a client of its own.
typedef struct {
    const char *thread_name;
    void (*serve)(const Client *client);
    Listener listener;
    bool started;
} Service;

static void *run(void *data)
{
    const Service *service = data;
    self_name_thread(service->thread_name);
    self_make_thread_punctual();
    for (;;) {
        Client client = listener_admit(&service->listener);
        service->serve(&client);
        listener_dismiss(&client);
    }
    return NULL;
}

static bool start_service(Service *service)
{
    service->listener.max_cpus = cpu_limit;
    if (service->started)
        return true;
    if (!listener_open(&service->listener, service->serve == serve_marks, cpu_limit))
        return false;

    // Signals are for QEMU's own threads.
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&thread, NULL, run, service);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    service->started = failure == 0;
    return service->started;
}

static Service samples = {"qprof-timer", serve_samples};

bool server_start_for_kvm(void)
{
    return start_service(&samples);
}

bool server_start(unsigned max_cpus)
{
    static Service marks = {"qprof-marks", serve_marks};
    cpu_limit = max_cpus;
    return start_service(&samples) && start_service(&marks);
}

void server_stop(void)
{
    pthread_mutex_lock(&exit_lock);
    exiting = true;
    pthread_mutex_unlock(&exit_lock);
}
