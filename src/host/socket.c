#include "host/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/local_link.h"

#define CONNECT_TIMEOUT_MS 3000
#define WAIT_SLICE_MS 100
#define MAX_HEARD_BYTES (16u << 20)

typedef struct {
    SocketHook *call;
    void *data;
} Hook;

// Waits in slices and charges each at most its length, so that a suspension is no time-out.
static bool wait_for(int fd, short events, int64_t *budget_ns)
{
    while (*budget_ns > 0) {
        int64_t slice_ns = MIN(*budget_ns, WAIT_SLICE_MS * NS_PER_MS);
        struct timespec slice = clock_timespec(slice_ns);
        struct pollfd watched = {.fd = fd, .events = events};
        int64_t start_ns = clock_now_ns();
        int ready = ppoll(&watched, 1, &slice, NULL);
        int64_t waited_ns = clock_now_ns() - start_ns;
        *budget_ns -= MIN(waited_ns, slice_ns);
        if (ready > 0)
            return true;
    }
    return false;
}

// Returns the descriptor, or a negated errno.
static int connect_to(const struct sockaddr *address, socklen_t size, Hook hook)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    if (address->sa_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (hook.call)
        hook.call(fd, hook.data);

    int failure = connect(fd, address, size) == 0 ? 0 : errno;
    if (failure == EINPROGRESS) {
        int64_t budget_ns = CONNECT_TIMEOUT_MS * NS_PER_MS;
        failure = ETIMEDOUT;
        if (wait_for(fd, POLLOUT, &budget_ns))
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    if (failure == 0)
        return fd;
    close(fd);
    return -failure;
}

static int connect_abstract(const SocketAddress *address, Hook hook)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    size_t length = g_strlcpy(name.sun_path + 1, address->path, sizeof name.sun_path - 1);
    if (length >= sizeof name.sun_path - 1)
        return -ENAMETOOLONG;
    size_t size =
        address->tight ? offsetof(struct sockaddr_un, sun_path) + 1 + length : sizeof name;
    return connect_to((struct sockaddr *)&name, (socklen_t)size, hook);
}

static int connect_path(const char *path, Hook hook)
{
    int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return -errno;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    // QEMU can listen on a relative path whose absolute form does not fit.
    if (g_strlcpy(name.sun_path, path, sizeof name.sun_path) >= sizeof name.sun_path)
        g_snprintf(name.sun_path, sizeof name.sun_path, "/proc/self/fd/%d", file);

    struct stat status;
    bool is_socket = fstat(file, &status) == 0 && S_ISSOCK(status.st_mode);
    int fd = is_socket ? connect_to((struct sockaddr *)&name, sizeof name, hook) : -ENOTSOCK;
    close(file);
    return fd;
}

static int connect_host(const struct addrinfo *choices, Hook hook)
{
    int fd = -EADDRNOTAVAIL;
    for (const struct addrinfo *choice = choices; choice && fd < 0; choice = choice->ai_next) {
        int attempt = connect_to(choice->ai_addr, choice->ai_addrlen, hook);
        // A missing address family says less than the other family's failure.
        if (attempt >= 0 || fd == -EADDRNOTAVAIL || fd == -EAFNOSUPPORT)
            fd = attempt;
    }
    return fd;
}

static const char *explain(int failure)
{
    switch (failure) {
    case ENOENT:
        return "there is no such socket. Check the path, and that QEMU is running; "
               "`qprof qemu-args` prints the flags that make a socket";
    case ENOTSOCK:
        return "it is not a socket. Give the address from QEMU's -qmp or -gdb flag";
    case ECONNREFUSED:
        return "nothing listens there. Check that QEMU is still running, and that its flag for "
               "this socket says server=on,wait=off";
    case EAGAIN:
        return "it is busy, as QEMU serves one client on a socket. Close the other client, or "
               "give QEMU a socket for qprof alone";
    case EACCES:
    case EPERM:
        return "permission denied. Run qprof as the user that runs QEMU";
    case ETIMEDOUT:
        return "no answer. Check the host, and that no other client holds the socket";
    default:
        return g_strerror(failure);
    }
}

Socket *socket_connect(const char *address, SocketHook *hook, void *data, GError **error)
{
    g_auto(SocketAddress) parsed = {0};
    if (!socket_address_parse(address, &parsed, error))
        return NULL;

    g_autofree char *name = NULL;
    int fd;
    if (parsed.path) {
        name = g_strdup(parsed.path);
        fd = parsed.abstract ? connect_abstract(&parsed, (Hook){hook, data})
                             : connect_path(parsed.path, (Hook){hook, data});
    } else {
        name = g_strdup_printf("%s:%s", parsed.host, parsed.port);
        struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
        struct addrinfo *choices = NULL;
        int failure = getaddrinfo(parsed.host, parsed.port, &hints, &choices);
        if (failure) {
            error_set(error, ERROR_FAILED, "cannot find the host of %s: %s", name,
                      gai_strerror(failure));
            return NULL;
        }
        fd = connect_host(choices, (Hook){hook, data});
        freeaddrinfo(choices);
    }
    if (fd < 0) {
        error_set(error, ERROR_FAILED, "cannot connect to %s: %s", name, explain(-fd));
        return NULL;
    }
    Socket *socket = g_new(Socket, 1);
    *socket = (Socket){.fd = fd, .name = g_steal_pointer(&name), .address = g_strdup(address)};
    return socket;
}

void socket_close(Socket *socket)
{
    if (!socket)
        return;
    close(socket->fd);
    g_free(socket->name);
    g_free(socket->address);
    g_free(socket);
}

static bool fail_transfer(const Socket *socket, int failure, GError **error)
{
    if (failure == EPIPE || failure == ECONNRESET)
        return error_set(error, ERROR_GUEST_ENDED, "QEMU closed the connection to %s",
                         socket->name);
    return error_set(error, ERROR_FAILED, "the connection to %s failed: %s", socket->name,
                     g_strerror(failure));
}

bool socket_send(Socket *socket, const void *data, size_t size, GError **error)
{
    int64_t budget_ns = SOCKET_REPLY_TIMEOUT_MS * NS_PER_MS;
    size_t done = 0;
    while (done < size) {
        ssize_t sent =
            send(socket->fd, (const char *)data + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            return fail_transfer(socket, errno, error);
        else if (!wait_for(socket->fd, POLLOUT, &budget_ns))
            return error_set(error, ERROR_FAILED,
                             "QEMU has stopped reading from %s. Check that it is not suspended",
                             socket->name);
    }
    return true;
}

ssize_t socket_receive(Socket *socket, void *buffer, size_t size, int timeout_ms, GError **error)
{
    int64_t budget_ns = timeout_ms * NS_PER_MS;
    bool ready;
    do {
        ready = wait_for(socket->fd, POLLIN, &budget_ns);
        ssize_t count = recv(socket->fd, buffer, size, MSG_DONTWAIT);
        if (count > 0)
            return count;
        if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
            fail_transfer(socket, count == 0 ? EPIPE : errno, error);
            return -1;
        }
    } while (ready);
    return 0;
}

bool socket_await_input(const Socket *socket, int timeout_ms)
{
    int64_t budget_ns = timeout_ms * NS_PER_MS;
    return wait_for(socket->fd, POLLIN, &budget_ns);
}

void socket_say(Socket *socket, const char *text)
{
    socket_send(socket, text, strlen(text), NULL);
}

GString *socket_hear(Socket *socket, const char *awaited, int timeout_ms)
{
    GString *heard = g_string_new(NULL);
    char bytes[4096];
    ssize_t count;
    while (heard->len < MAX_HEARD_BYTES &&
           (count = socket_receive(socket, bytes, sizeof bytes, timeout_ms, NULL)) > 0) {
        size_t searched = heard->len - MIN(heard->len, awaited ? strlen(awaited) : 0);
        g_string_append_len(heard, bytes, count);
        if (awaited &&
            memmem(heard->str + searched, heard->len - searched, awaited, strlen(awaited)))
            break;
    }
    return heard;
}

bool socket_is_closed(const Socket *socket)
{
    return poll(&(struct pollfd){.fd = socket->fd, .events = POLLRDHUP}, 1, 0) > 0;
}

pid_t socket_peer_pid(const Socket *socket)
{
    pid_t pid;
    return local_link_peer(socket->fd, &pid, &(uid_t){0}) ? pid : 0;
}
