#include "session/log_tail.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

static int open_log(const LogTail *tail)
{
    return open(tail->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

bool log_tail_begin(LogTail *tail, const char *path, GError **error)
{
    *tail = (LogTail){.path = path};
    struct stat status = {0};
    if (stat(path, &status) != 0 && errno == ENOENT)
        return true;
    if (status.st_mode && !S_ISREG(status.st_mode))
        return error_set(error, ERROR_FAILED,
                         "--watch needs a plain file, and %s is none. Have QEMU write one, with "
                         "-serial file:FILE or a chardev's logfile=FILE",
                         path);
    int fd = open_log(tail);
    if (fd < 0)
        return error_set(error, ERROR_FAILED, "cannot watch %s: %s", path, g_strerror(errno));
    off_t from = MAX(status.st_size - LOG_TAIL_REMEMBERED, 0);
    ssize_t count = pread(fd, tail->last, (size_t)(status.st_size - from), from);
    tail->last_count = (size_t)MAX(count, 0);
    tail->offset = from + (off_t)tail->last_count;
    close(fd);
    return true;
}

static void start_over(LogTail *tail, LineMatcher *matcher)
{
    if (tail->offset > 0)
        line_matcher_end_line(matcher);
    *tail = (LogTail){.path = tail->path};
}

// Returns whether there may be more.
static bool read_some(LogTail *tail, int fd, LineMatcher *matcher)
{
    char bytes[16384];
    size_t known = tail->last_count;
    ssize_t result = pread(fd, bytes, sizeof bytes, tail->offset - (off_t)known);
    if (result < 0)
        return false;
    size_t count = (size_t)result;
    if (count < known || memcmp(bytes, tail->last, known) != 0) {
        start_over(tail, matcher);
        return true;
    }
    if (count > known)
        line_matcher_feed(matcher, bytes + known, count - known, clock_now_ns());
    tail->offset += (off_t)(count - known);
    tail->last_count = MIN(count, LOG_TAIL_REMEMBERED);
    memcpy(tail->last, bytes + count - tail->last_count, tail->last_count);
    return count == sizeof bytes;
}

void log_tail_read(LogTail *tail, LineMatcher *matcher)
{
    int fd = open_log(tail);
    if (fd < 0) {
        if (errno == ENOENT)
            start_over(tail, matcher);
        return;
    }
    while (read_some(tail, fd, matcher))
        continue;
    close(fd);
}
