#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "counting.h"
#include "marks.h"
#include "qemu_api.h"
#include "sample/mark_channel.h"
#include "sample/schedule.h"
#include "sampling.h"

#define MIN_PERIOD_NS (2 * NS_PER_US)
#define LISTEN_EVERY_NS (2 * NS_PER_MS)
// Ticks that the host made us miss are made up for, but not those of a long suspension.
#define MAX_BACKLOG_NS (100 * NS_PER_MS)
// A guest that idles at all wakes within this, and then need not be paused.
#define WAKING_PATIENCE_NS (20 * NS_PER_MS)

// There is a thread for the samples and one for the marks, each with a client of its own.
static _Thread_local int listener;
static unsigned cpu_limit;
static pthread_mutex_t exit_lock = PTHREAD_MUTEX_INITIALIZER;
static bool exiting;

// Returns the client, or -1 if it was turned away.
static int greet(ChannelAnswer answer, pid_t *pid)
{
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0) {
        // Out of descriptors, the same client would wake us at once.
        clock_sleep_until(clock_now_ns() + LISTEN_EVERY_NS);
        return -1;
    }
    struct ucred peer;
    socklen_t size = sizeof peer;
    ChannelHello hello = {CHANNEL_VERSION, answer, qemu.api, cpu_limit, QPROF_VERSION};
    if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        (peer.uid != geteuid() && peer.uid != 0) ||
        send(client, &hello, sizeof hello, MSG_NOSIGNAL | MSG_DONTWAIT) != sizeof hello ||
        answer != CHANNEL_READY) {
        close(client);
        return -1;
    }
    *pid = peer.pid;
    return client;
}

static bool is_sealed(int fd, size_t size)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &status) == 0 &&
           (size_t)status.st_size == size;
}

static void *map_sealed(int fd, size_t size)
{
    if (!is_sealed(fd, size))
        return NULL;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (data == MAP_FAILED)
        return NULL;
    madvise(data, size, MADV_DONTDUMP);
    return data;
}

typedef struct {
    int fds[2]; // -1 for one that did not come
} Descriptors;

static Descriptors receive_descriptors(int client)
{
    int fds[2] = {-1, -1};
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 5},
               sizeof(struct timeval));
    struct cmsghdr *header =
        recvmsg(client, &message, MSG_CMSG_CLOEXEC) == 1 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(header), MIN(header->cmsg_len - CMSG_LEN(0), sizeof fds));
    return (Descriptors){{fds[0], fds[1]}};
}

static void close_descriptors(Descriptors received)
{
    for (size_t i = 0; i < G_N_ELEMENTS(received.fds); i++) {
        if (received.fds[i] >= 0)
            close(received.fds[i]);
    }
}

// Waits for news, for ever if `timeout_ns` is negative. False once the client has gone.
static bool listen_to(int client, int64_t timeout_ns)
{
    struct pollfd watched[] = {{client, POLLIN}, {listener, POLLIN}};
    struct timespec timeout = clock_timespec(timeout_ns);
    char byte;
    if (ppoll(watched, G_N_ELEMENTS(watched), timeout_ns < 0 ? NULL : &timeout, NULL) <= 0)
        return true;
    if (watched[0].revents)
        return recv(client, &byte, 1, MSG_DONTWAIT) == 1;
    greet(CHANNEL_IN_USE, &(pid_t){0});
    return true;
}

static void tick(const Channel *channel)
{
    pthread_mutex_lock(&exit_lock);
    if (!exiting && channel->counts.wanted)
        counting_tick();
    else if (!exiting && qemu.api >= CHANNEL_SAMPLING_API)
        sampling_tick();
    pthread_mutex_unlock(&exit_lock);
}

// Ticks while the channel is active. False once the client has gone.
static bool keep_time(int client, const Channel *channel)
{
    int64_t listened_ns = clock_now_ns();
    Schedule schedule =
        schedule_start(listened_ns, CLAMP(channel->period_ns, MIN_PERIOD_NS, INT64_MAX / 4));
    int64_t due_ns = schedule_next(&schedule, 0);
    while (atomic_load(&channel->active)) {
        int64_t now_ns = clock_now_ns();
        if (now_ns >= due_ns) {
            tick(channel);
            due_ns = schedule_next(&schedule, now_ns - MAX_BACKLOG_NS);
        }
        // A plain sleep is cheaper than a poll, and more exact.
        bool far_off = due_ns - now_ns > 2 * LISTEN_EVERY_NS;
        if (far_off || now_ns - listened_ns > LISTEN_EVERY_NS) {
            listened_ns = now_ns;
            if (!listen_to(client, far_off ? due_ns - now_ns - LISTEN_EVERY_NS : 0))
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

static void confirm(int client)
{
    int64_t until_ns = clock_now_ns() + WAKING_PATIENCE_NS;
    while (sampling_awaits_waking() && clock_now_ns() < until_ns)
        clock_sleep_until(clock_now_ns() + NS_PER_MS);
    char receipt = sampling_awaits_waking() ? RECEIPT_NEEDS_PAUSE : RECEIPT_READY;
    send(client, &receipt, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void serve_samples(int client, pid_t pid, Descriptors received)
{
    // qprof reads code that only the rest of a stack refers to, which Yama would forbid.
    prctl(PR_SET_PTRACER, pid);
    Attachment attachment = {map_sealed(received.fds[0], sizeof(Atlas)),
                             map_sealed(received.fds[1], channel_size(cpu_limit))};
    if (attachment.atlas && attachment.channel) {
        bool counts = attachment.channel->counts.wanted;
        set_watched(true);
        (counts ? counting_attach : sampling_attach)(&attachment);
        confirm(client);
        while (keep_time(client, attachment.channel) && listen_to(client, -1)) {
        }
        (counts ? counting_detach : sampling_detach)();
        set_watched(false);
    }
    if (attachment.atlas)
        munmap(attachment.atlas, sizeof(Atlas));
    if (attachment.channel)
        munmap(attachment.channel, channel_size(cpu_limit));
    prctl(PR_SET_PTRACER, 0);
}

static void serve_marks(int client, pid_t pid, Descriptors received)
{
    pthread_mutex_lock(&exit_lock);
    bool attached = !exiting && is_sealed(received.fds[0], sizeof(MarkChannel)) &&
                    marks_attach(received.fds[0]);
    pthread_mutex_unlock(&exit_lock);
    if (!attached)
        return;
    confirm(client);
    while (listen_to(client, -1)) {
    }
    marks_detach();
}

typedef struct {
    const char *thread_name;
    void (*serve)(int client, pid_t pid, Descriptors received);
    int listener;
} Service;

static void *run(void *data)
{
    const Service *service = data;
    listener = service->listener;
    prctl(PR_SET_NAME, service->thread_name);
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;) {
        pid_t pid = 0;
        int client = greet(CHANNEL_READY, &pid);
        if (client < 0)
            continue;
        Descriptors received = receive_descriptors(client);
        service->serve(client, pid, received);
        close_descriptors(received);
        close(client);
    }
    return NULL;
}

static bool start_service(Service *service)
{
    struct sockaddr_un address;
    socklen_t length = channel_address(&address, getpid(), service->serve == serve_marks);
    service->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (service->listener < 0 ||
        bind(service->listener, (struct sockaddr *)&address, length) != 0 ||
        listen(service->listener, 4) != 0)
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
    return failure == 0;
}

bool server_start(unsigned max_cpus)
{
    static Service samples = {"qprof-timer", serve_samples};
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
