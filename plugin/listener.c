#include "listener.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "channel/channel.h"
#include "qemu_api.h"

#define ACCEPT_AGAIN_NS (2 * NS_PER_MS)
#define OPENING_PATIENCE_SECONDS 5

bool listener_open(Listener *listener, bool for_marks, unsigned max_cpus)
{
    struct sockaddr_un address;
    socklen_t length = channel_address(&address, getpid(), for_marks);
    *listener = (Listener){socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), max_cpus};
    return listener->listener >= 0 &&
           bind(listener->listener, (struct sockaddr *)&address, length) == 0 &&
           listen(listener->listener, 4) == 0;
}

// Returns the client, or -1 if it was turned away.
static int greet(const Listener *listener, ChannelAnswer answer, pid_t *pid)
{
    int client = accept4(listener->listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0) {
        // Out of descriptors, the same client would wake us at once.
        clock_sleep_until(clock_now_ns() + ACCEPT_AGAIN_NS);
        return -1;
    }
    struct ucred peer;
    socklen_t size = sizeof peer;
    ChannelHello hello = {CHANNEL_VERSION, answer, qemu.api, listener->max_cpus, QPROF_VERSION};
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

static void receive_descriptors(Client *client)
{
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof client->fds)];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct timeval patience = {.tv_sec = OPENING_PATIENCE_SECONDS};
    setsockopt(client->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    // Even an empty message can bring descriptors, which must be closed.
    struct cmsghdr *header =
        recvmsg(client->socket, &message, MSG_CMSG_CLOEXEC) >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(client->fds, CMSG_DATA(header),
               MIN(header->cmsg_len - CMSG_LEN(0), sizeof client->fds));
}

Client listener_admit(const Listener *listener)
{
    Client client = {listener, -1, .fds = {-1, -1}};
    while (client.socket < 0)
        client.socket = greet(listener, CHANNEL_READY, &client.pid);
    receive_descriptors(&client);
    return client;
}

void listener_answer(const Client *client, char byte, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &fd, sizeof fd);
    }
    sendmsg(client->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void listener_dismiss(const Client *client)
{
    for (size_t i = 0; i < G_N_ELEMENTS(client->fds); i++) {
        if (client->fds[i] >= 0)
            close(client->fds[i]);
    }
    close(client->socket);
}

bool listener_listen(const Client *client, int64_t timeout_ns)
{
    struct pollfd watched[] = {{client->socket, POLLIN}, {client->listener->listener, POLLIN}};
    struct timespec timeout = clock_timespec(timeout_ns);
    char byte;
    if (ppoll(watched, G_N_ELEMENTS(watched), timeout_ns < 0 ? NULL : &timeout, NULL) <= 0)
        return true;
    if (watched[0].revents)
        return recv(client->socket, &byte, 1, MSG_DONTWAIT) == 1;
    greet(client->listener, CHANNEL_IN_USE, &(pid_t){0});
    return true;
}

bool listener_is_sealed(int fd, size_t size)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &status) == 0 &&
           (size_t)status.st_size == size;
}
