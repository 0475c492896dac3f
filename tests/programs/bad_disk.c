// A library for LD_PRELOAD that makes the disk fail. Files in the working folder steer it:
//   full        writes to regular files go to /dev/full
//   fatal       the next such write kills the process
//   no-tmpfile  the file system lacks O_TMPFILE
//   no-names    there is no room for another name
//   no-sync     what was written fails to reach the disk
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_asked(const char *fault)
{
    return access(fault, F_OK) == 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t write(int fd, const void *data, size_t size)
{
    static int full = -1;
    struct stat status;
    bool regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    if (regular && is_asked("fatal"))
        kill(getpid(), SIGKILL);
    if (regular && is_asked("full"))
        fd = full = full < 0 ? open64("/dev/full", O_WRONLY | O_CLOEXEC) : full;
    return syscall(SYS_write, fd, data, size);
}

int open64(const char *path, int flags, ...)
{
    bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
    va_list rest;
    va_start(rest, flags);
    mode_t mode = nameless || (flags & O_CREAT) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!nameless || !is_asked("no-tmpfile"))
        return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    if (!is_asked("no-names"))
        return (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
    errno = ENOSPC;
    return -1;
}

int fsync(int fd)
{
    if (!is_asked("no-sync"))
        return (int)syscall(SYS_fsync, fd);
    errno = EIO;
    return -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
