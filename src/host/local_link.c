#include "host/local_link.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 4

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(LOCAL_LINK_MAX_FDS * sizeof(int))];
} Control;

int local_link_new(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

static socklen_t abstract_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    (void)snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
    return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1);
}

bool local_link_listen(int link, const char *name)
{
    struct sockaddr_un address;
    socklen_t length = abstract_address(&address, name);
    return bind(link, (struct sockaddr *)&address, length) == 0 && listen(link, BACKLOG) == 0;
}

bool local_link_connect(int link, const char *name, int timeout_seconds)
{
    struct sockaddr_un address;
    socklen_t length = abstract_address(&address, name);
    struct timeval limit = {.tv_sec = timeout_seconds};
    return setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0 &&
           setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
           connect(link, (struct sockaddr *)&address, length) == 0;
}

bool local_link_peer(int link, pid_t *pid, uid_t *user)
{
    struct ucred peer;
    if (getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    *pid = peer.pid;
    *user = peer.uid;
    return true;
}

bool local_link_send(int link, char byte, const int *fds, size_t count, bool may_wait)
{
    Control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1};
    if (count > 0) {
        control.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof *fds);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
    }
    int flags = MSG_NOSIGNAL | (may_wait ? 0 : MSG_DONTWAIT);
    return TEMP_FAILURE_RETRY(sendmsg(link, &message, flags)) == 1;
}

bool local_link_receive(int link, char *byte, int *fds, size_t count)
{
    Control control;
    // The room is exact, so the kernel closes any descriptors beyond `count`.
    struct msghdr message = {.msg_iov = &(struct iovec){byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = count > 0 ? CMSG_LEN(count * sizeof *fds) : 0};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(link, &message, MSG_CMSG_CLOEXEC));
    struct cmsghdr *header = size >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return size == 1;
}

bool local_link_await_hangup(int link, int timeout_ms)
{
    return poll(&(struct pollfd){link, POLLRDHUP}, 1, timeout_ms) > 0;
}
