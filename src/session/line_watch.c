#include "session/line_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "session/log_tail.h"

#define STREAMS 2
#define LOG_GAP_MS 1
#define OUTPUT_GAP_MS 50
// A line that has not grown for this long is taken to be whole.
#define QUIET_NS (250 * NS_PER_MS)
#define CATCH_UP_MS 1000
// More than a pipe or a pseudo-terminal holds.
#define CATCH_UP_READS 64

struct LineWatch {
    Outputs outputs;
    int matches;  // LineMatch records from the watcher
    int requests; // a byte asks it to catch up, and a byte answers
};

// The other process's side. A descriptor is -1 if it is unused or has ended.
typedef struct {
    int sources[STREAMS]; // passed on to standard output and standard error
    LineMatcher matchers[STREAMS];
    LogTail log;
    ConsoleLog *console;
    int matches;
    int requests;
} Watcher;

static void close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void send_match(void *watcher, const LineMatch *match)
{
    send(((Watcher *)watcher)->matches, match, sizeof *match, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void keep_line(void *watcher, int64_t time_ns, const char *text, size_t length)
{
    console_log_add(((Watcher *)watcher)->console, time_ns, text, length);
}

// QEMU makes its input non-blocking, which on a terminal does the same to this output.
static void write_all(int fd, const char *bytes, size_t count)
{
    while (count > 0) {
        ssize_t written = write(fd, bytes, count);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return;
        if (written < 0) {
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
            continue;
        }
        bytes += written;
        count -= (size_t)written;
    }
}

// Returns whether there was anything.
static bool pass_on(Watcher *watcher, int stream)
{
    if (watcher->sources[stream] < 0)
        return false;
    char bytes[16384];
    ssize_t count = read(watcher->sources[stream], bytes, sizeof bytes);
    if (count <= 0) {
        if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
            line_matcher_end_line(&watcher->matchers[stream]);
            close_descriptor(&watcher->sources[stream]);
        }
        return false;
    }
    if (watcher->requests >= 0)
        line_matcher_feed(&watcher->matchers[stream], bytes, (size_t)count, clock_now_ns());
    write_all(STDOUT_FILENO + stream, bytes, (size_t)count);
    return true;
}

static void read_sources(Watcher *watcher, bool to_the_end)
{
    int64_t quiet_since_ns = to_the_end ? INT64_MAX : clock_now_ns() - QUIET_NS;
    if (watcher->log.path)
        log_tail_read(&watcher->log, &watcher->matchers[0]);
    for (int stream = 0; stream < STREAMS; stream++) {
        int reads = to_the_end ? CATCH_UP_READS : 1;
        while (reads > 0 && pass_on(watcher, stream))
            reads--;
        line_matcher_settle(&watcher->matchers[stream], quiet_since_ns);
    }
}

static void answer(Watcher *watcher)
{
    char request;
    if (recv(watcher->requests, &request, 1, 0) != 1) {
        close_descriptor(&watcher->requests);
        watcher->log.path = NULL;
        return;
    }
    read_sources(watcher, true);
    line_matcher_keep(&watcher->matchers[0]);
    send(watcher->requests, &request, 1, MSG_NOSIGNAL);
}

// It ends when qprof and all writers have gone, so that their last words are not lost to Ctrl-C.
static void watch_until_unneeded(Watcher *watcher)
{
    static const int ignored[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGPIPE, SIGTTOU};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    close(STDIN_FILENO);
    while (watcher->requests >= 0 || watcher->sources[0] >= 0 || watcher->sources[1] >= 0) {
        struct pollfd ready[] = {{watcher->requests, POLLIN, 0},
                                 {watcher->sources[0], POLLIN, 0},
                                 {watcher->sources[1], POLLIN, 0}};
        if (poll(ready, G_N_ELEMENTS(ready), watcher->log.path ? LOG_GAP_MS : OUTPUT_GAP_MS) == 0)
            for (int stream = 0; stream < STREAMS; stream++)
                terminal_copy_size(STDOUT_FILENO + stream, watcher->sources[stream]);
        read_sources(watcher, false);
        if (ready[0].revents)
            answer(watcher);
    }
}

static bool same_file(int one, int other)
{
    struct stat first;
    struct stat second;
    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

// Streams that end in one place share a channel, which keeps their order.
static bool open_outputs(LineWatch *watch, Watcher *watcher)
{
    if (!terminal_open_stand_in(STDOUT_FILENO, &watcher->sources[0], &watch->outputs.out))
        return false;
    if (!same_file(STDOUT_FILENO, STDERR_FILENO))
        return terminal_open_stand_in(STDERR_FILENO, &watcher->sources[1], &watch->outputs.err);
    watch->outputs.err = watch->outputs.out;
    return true;
}

static bool open_channel(int *one, int *other)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    *one = ends[0];
    *other = ends[1];
    return true;
}

static void close_own_ends(LineWatch *watch)
{
    if (watch->outputs.err && watch->outputs.err != watch->outputs.out)
        close(watch->outputs.err);
    if (watch->outputs.out)
        close(watch->outputs.out);
    close_descriptor(&watch->matches);
    close_descriptor(&watch->requests);
}

// As a grandchild, the watcher is not taken for a part of the command that qprof starts.
static bool fork_watcher(LineWatch *watch, Watcher *watcher)
{
    pid_t child = fork();
    if (child == 0) {
        pid_t grandchild = fork();
        if (grandchild == 0) {
            close_own_ends(watch);
            watch_until_unneeded(watcher);
        }
        _exit(grandchild < 0 ? errno : 0);
    }
    int status = 0;
    if (child < 0)
        return false;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    errno = WEXITSTATUS(status);
    return status == 0;
}

LineWatch *line_watch_start(GRegex *const patterns[LINE_PATTERNS], const char *log,
                            ConsoleLog *console, GError **error)
{
    Watcher watcher = {.sources = {-1, -1}, .console = console, .matches = -1, .requests = -1};
    for (uint32_t stream = 0; stream < STREAMS; stream++)
        watcher.matchers[stream] = (LineMatcher){patterns, stream, send_match, .context = &watcher};
    watcher.matchers[0].keep = console ? keep_line : NULL;
    if (log && !log_tail_begin(&watcher.log, log, error))
        return NULL;

    LineWatch *watch = g_new(LineWatch, 1);
    *watch = (LineWatch){.matches = -1, .requests = -1};
    if (!open_channel(&watch->matches, &watcher.matches) ||
        !open_channel(&watch->requests, &watcher.requests) ||
        (!log && !open_outputs(watch, &watcher)) || !fork_watcher(watch, &watcher)) {
        error_set(error, ERROR_FAILED, "cannot watch for lines: %s", g_strerror(errno));
        close_own_ends(watch);
        g_clear_pointer(&watch, g_free);
    }
    for (int stream = 0; stream < STREAMS; stream++)
        close_descriptor(&watcher.sources[stream]);
    close_descriptor(&watcher.matches);
    close_descriptor(&watcher.requests);
    return watch;
}

Outputs line_watch_outputs(const LineWatch *watch)
{
    return watch->outputs;
}

bool line_watch_next(LineWatch *watch, LineMatch *match)
{
    return recv(watch->matches, match, sizeof *match, MSG_DONTWAIT) == sizeof *match;
}

void line_watch_catch_up(LineWatch *watch)
{
    char byte = 0;
    if (send(watch->requests, &byte, 1, MSG_NOSIGNAL) == 1 &&
        poll(&(struct pollfd){watch->requests, POLLIN, 0}, 1, CATCH_UP_MS) == 1)
        recv(watch->requests, &byte, 1, 0);
}

void line_watch_free(LineWatch *watch)
{
    if (!watch)
        return;
    line_watch_catch_up(watch);
    close_own_ends(watch);
    g_free(watch);
}
