#include "cmd/common/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Whether a draft can take the place of this file. If so, it gets its owner and mode.
static bool can_replace(const char *path, const struct stat *earlier, int draft)
{
    struct stat fresh;
    return access(path, W_OK) == 0 && earlier->st_nlink == 1 && fstat(draft, &fresh) == 0 &&
           fresh.st_dev == earlier->st_dev &&
           fchown(draft, earlier->st_uid, earlier->st_gid) == 0 &&
           fchmod(draft, earlier->st_mode & ACCESSPERMS) == 0;
}

static void forget_draft(ResultFile *file)
{
    file_draft_clear(&file->draft);
    g_clear_pointer(&file->target, free);
}

static int open_descriptor(ResultFile *file)
{
    struct stat earlier;
    if (!file_is_written_in_place(file->path) && stat(file->path, &earlier) == 0 &&
        (file->target = realpath(file->path, NULL))) {
        int fd = file_draft_open(&file->draft, file->target);
        if (fd < 0 ? errno == ENOSPC || errno == EDQUOT : can_replace(file->target, &earlier, fd))
            return fd;
        if (fd >= 0)
            close(fd);
        forget_draft(file);
    }
    return open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
}

static bool refuse(ResultFile *file, const char *verb, int cause, GError **error)
{
    forget_draft(file);
    return error_set(error, ERROR_FAILED, "cannot %s %s: %s; %s", verb, file->path,
                     g_strerror(cause), file_write_remedy(cause));
}

bool result_file_open(ResultFile *file, const char *path, GError **error)
{
    *file = (ResultFile){.path = path};
    int fd = open_descriptor(file);
    if (fd < 0)
        return refuse(file, "create", errno, error);
    file->stream = fdopen(fd, "w");
    if (!file->stream)
        error_out_of_memory();
    return true;
}

// A network file system tells of a full disk only when it is asked to store the data.
static bool replace_target(ResultFile *file)
{
    return fdatasync(fileno(file->stream)) == 0 &&
           file_draft_replace(&file->draft, file->target) == 0;
}

bool result_file_close(ResultFile *file, GError **error)
{
    bool whole = fflush(file->stream) == 0 && !ferror(file->stream) &&
                 (!file->target || replace_target(file));
    int cause = errno;
    if (fclose(file->stream) != 0 && whole)
        return refuse(file, "write", errno, error);
    if (!whole)
        return refuse(file, "write", cause, error);
    forget_draft(file);
    return true;
}
