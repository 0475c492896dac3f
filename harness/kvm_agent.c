/* Process 1 of the emulated KVM host. It starts programs and connects to sockets for
 * harness/kvm_link.py, and carries their streams over one virtio-serial port. */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* As Kind in kvm_link.py, which says what each one carries. */
enum kind {
    SPAWN,
    CONNECT,
    SIGNAL,
    SESSION,
    REPLY,
    DATA,
    CLOSE,
    EXITED
};

struct header {
    int32_t kind, subject, value, size;
};

enum {
    MAX_PAYLOAD = 1 << 16,
    MAX_STREAMS = 1024,
    MAX_WORDS = 4096,
    PIPE_SIZE = 1 << 20
};
enum {
    PORT,
    CHILDREN,
    FIRST_STREAM
};

static struct pollfd watched[MAX_STREAMS];
static int32_t stream_ids[MAX_STREAMS];
static int watched_count = FIRST_STREAM;

static int write_all(int fd, const char *bytes, size_t size)
{
    while (size) {
        ssize_t written = write(fd, bytes, size);
        if (written < 0)
            return -1;
        bytes += written;
        size -= written;
    }
    return 0;
}

static void receive(void *buffer, size_t size)
{
    for (char *at = buffer; size;) {
        ssize_t got = read(watched[PORT].fd, at, size);
        if (got <= 0)
            err(1, "reading the port");
        at += got;
        size -= got;
    }
}

static void tell(enum kind kind, int32_t subject, int32_t value, const void *payload, size_t size)
{
    static struct {
        struct header header;
        char payload[MAX_PAYLOAD];
    } message;

    message.header = (struct header){kind, subject, value, (int32_t)size};
    if (size)
        memcpy(message.payload, payload, size);
    if (write_all(watched[PORT].fd, (char *)&message, sizeof message.header + size) < 0)
        err(1, "writing the port");
}

static void add_stream(int32_t id, int fd, short events)
{
    if (watched_count == MAX_STREAMS)
        errx(1, "over %d streams are open", MAX_STREAMS);
    stream_ids[watched_count] = id;
    watched[watched_count++] = (struct pollfd){fd, events, 0};
}

static void drop_stream(int index)
{
    close(watched[index].fd);
    watched[index] = watched[--watched_count];
    stream_ids[index] = stream_ids[watched_count];
}

static int find_stream(int32_t id)
{
    for (int index = FIRST_STREAM; index < watched_count; index++) {
        if (stream_ids[index] == id)
            return index;
    }
    return -1;
}

/* The words are a folder, the environment, an empty word and the command. */
static void become(uid_t uid, char *words, const char *end)
{
    static char *command[MAX_WORDS];
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (uid && (setgroups(0, NULL) || setgid(uid) || setuid(uid)))
        err(126, "becoming user %u", uid);
    if (chdir(words))
        err(126, "%s", words);
    clearenv();
    while (*(words += strlen(words) + 1))
        putenv(words);
    for (int count = 0; (words += strlen(words) + 1) < end; count++) {
        if (count == MAX_WORDS - 1)
            errx(126, "the command has over %d words", count);
        command[count] = words;
    }
    if (!command[0])
        errx(126, "the command is empty");
    execvp(command[0], command);
    err(127, "%s", command[0]);
}

static int spawn(int32_t first_id, uid_t uid, char *words, size_t size)
{
    int pipes[3][2], started[2];
    char nothing;

    for (int fd = 0; fd < 3; fd++) {
        /* The owner matters to a program that opens /dev/stdout. */
        if (pipe2(pipes[fd], O_CLOEXEC) || fchown(pipes[fd][0], uid, uid))
            err(1, "pipe");
    }
    /* Writing to a full pipe would hold up every other stream. */
    fcntl(pipes[0][1], F_SETPIPE_SZ, PIPE_SIZE);
    if (pipe2(started, O_CLOEXEC))
        err(1, "pipe");
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        setsid();
        for (int fd = 0; fd < 3; fd++)
            dup2(pipes[fd][fd != 0], fd);
        become(uid, words, words + size);
    }
    for (int fd = 0; fd < 3; fd++) {
        close(pipes[fd][fd != 0]);
        add_stream(first_id + fd, pipes[fd][fd == 0], fd ? POLLIN : 0);
    }
    /* By the reply, the process has its session and runs the command. */
    close(started[1]);
    if (read(started[0], &nothing, 1) < 0)
        err(1, "waiting for exec");
    close(started[0]);
    return pid;
}

static int connect_to(int32_t id, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address)) {
        int failure = -errno;
        close(fd);
        return failure;
    }
    fcntl(fd, F_SETFL, 0);
    add_stream(id, fd, POLLIN);
    return 0;
}

static void reap(void)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        tell(EXITED, pid, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), NULL, 0);
}

static void list_session(pid_t session)
{
    static int32_t pids[MAX_PAYLOAD / sizeof(int32_t)];
    size_t count = 0;
    DIR *processes = opendir("/proc");

    if (!processes)
        err(1, "/proc");
    reap();
    for (struct dirent *entry;
         (entry = readdir(processes)) && count < sizeof pids / sizeof *pids;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && getsid(pid) == session)
            pids[count++] = pid;
    }
    closedir(processes);
    tell(REPLY, 0, 0, pids, count * sizeof *pids);
}

static void serve_request(void)
{
    static char payload[MAX_PAYLOAD + 1];
    struct header request;

    receive(&request, sizeof request);
    if (request.size < 0 || request.size > MAX_PAYLOAD)
        errx(1, "a request has %d bytes", request.size);
    receive(payload, request.size);
    payload[request.size] = 0;
    int index = find_stream(request.subject);
    switch (request.kind) {
    case SPAWN:
        tell(REPLY, 0, spawn(request.subject, request.value, payload, request.size), NULL, 0);
        break;
    case CONNECT:
        tell(REPLY, 0, connect_to(request.subject, payload), NULL, 0);
        break;
    case SIGNAL:
        tell(REPLY, 0, kill(request.subject, request.value) ? -errno : 0, NULL, 0);
        break;
    case SESSION:
        list_session(request.subject);
        break;
    case DATA:
        /* If the other end has gone, poll says so. */
        if (index >= 0)
            write_all(watched[index].fd, payload, request.size);
        break;
    case CLOSE:
        if (index >= 0)
            drop_stream(index);
        break;
    default:
        errx(1, "a request is of kind %d", request.kind);
    }
}

static void forward(int index)
{
    static char bytes[MAX_PAYLOAD];
    ssize_t size = read(watched[index].fd, bytes, sizeof bytes);

    if (size > 0) {
        tell(DATA, stream_ids[index], 0, bytes, size);
    } else {
        tell(CLOSE, stream_ids[index], 0, NULL, 0);
        drop_stream(index);
    }
}

int main(int argc, char **argv)
{
    struct signalfd_siginfo ignored;
    sigset_t signals;

    if (argc != 2)
        errx(2, "usage: kvm_agent PORT");
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    watched[CHILDREN] = (struct pollfd){signalfd(-1, &signals, SFD_CLOEXEC), POLLIN, 0};
    watched[PORT] = (struct pollfd){open(argv[1], O_RDWR | O_CLOEXEC), POLLIN, 0};
    if (watched[PORT].fd < 0)
        err(1, "%s", argv[1]);
    tell(REPLY, 0, 0, NULL, 0);
    for (;;) {
        if (poll(watched, watched_count, -1) < 0)
            err(1, "poll");
        for (int index = watched_count - 1; index >= FIRST_STREAM; index--) {
            if (watched[index].revents)
                forward(index);
        }
        if (watched[CHILDREN].revents && read(watched[CHILDREN].fd, &ignored, sizeof ignored) > 0)
            reap();
        if (watched[PORT].revents)
            serve_request();
    }
}
