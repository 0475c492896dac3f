#include "recording/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/file_draft.h"
#include "recording/piece.h"

struct Output {
    char *path;
    int fd;
    int failure; // the errno of the first call that failed
    PiecePacker *packer;
};

// A recording is locked with flock() for as long as it is written. That stands for an errno here.
#define BEING_WRITTEN EWOULDBLOCK

static bool refuse(const char *path, int cause, GError **error)
{
    if (cause == BEING_WRITTEN)
        return error_set(error, ERROR_FAILED,
                         "another qprof is writing the recording %s; wait for it to end, or choose "
                         "another file with -o",
                         path);
    return error_set(error, ERROR_FAILED, "cannot write the recording %s: %s; %s", path,
                     g_strerror(cause), file_write_remedy(cause));
}

static int open_to_lock(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

// False only if another process has the lock: a file system without locks is no reason to stop.
static bool try_lock(int fd, int kind)
{
    return fd < 0 || flock(fd, kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static bool is_being_written(const char *path)
{
    int fd = open_to_lock(path);
    bool locked = !try_lock(fd, LOCK_SH);
    if (fd >= 0)
        close(fd);
    return locked;
}

bool output_check_path(const char *path, GError **error)
{
    if (!*path)
        return error_set(error, ERROR_USAGE,
                         "the recording's file name is empty; give one with -o");
    if (g_file_test(path, G_FILE_TEST_IS_DIR) || g_str_has_suffix(path, "/"))
        return refuse(path, EISDIR, error);
    if (file_is_written_in_place(path))
        return access(path, W_OK) == 0 || refuse(path, errno, error);

    struct stat status;
    bool exists = lstat(path, &status) == 0;
    if (!exists && errno != ENOENT)
        return refuse(path, errno, error);
    g_autofree char *directory = g_path_get_dirname(path);
    if (access(directory, W_OK | X_OK) != 0)
        return refuse(path, errno, error);

    g_autofree char *old = g_strconcat(path, ".old", NULL);
    if (exists && lstat(old, &status) == 0 && S_ISDIR(status.st_mode))
        return error_set(error, ERROR_FAILED,
                         "cannot keep the earlier %s as %s, which is a directory; move that away, "
                         "or choose another file with -o",
                         path, old);
    if (exists && is_being_written(path))
        return refuse(path, BEING_WRITTEN, error);
    return !exists || !is_being_written(old) || refuse(old, BEING_WRITTEN, error);
}

// Notes a system call's failure.
static bool succeeded(Output *output, long result)
{
    if (result < 0 && !output->failure)
        output->failure = errno;
    return result >= 0;
}

bool output_append(Output *output, const GPtrArray *pieces)
{
    if (output->failure)
        return false;
    g_autoptr(GByteArray) bytes = piece_pack(output->packer, pieces);
    for (size_t done = 0; done < bytes->len;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(output->fd, bytes->data + done, bytes->len - done));
        if (!succeeded(output, size))
            return false;
        done += (size_t)size;
    }
    return true;
}

static bool start_in_place(Output *output, const GPtrArray *pieces)
{
    // Without O_NONBLOCK, opening a pipe that has no reader would hang.
    output->fd = open(output->path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return succeeded(output, output->fd) && succeeded(output, fcntl(output->fd, F_SETFL, 0)) &&
           output_append(output, pieces);
}

// A pipe, a terminal and some file systems have nothing to sync.
static bool sync_file(Output *output, int fd)
{
    return fsync(fd) == 0 || errno == EINVAL || errno == EROFS || succeeded(output, -1);
}

// The file's name is on the disk only once its folder is.
static void sync_folder(Output *output)
{
    g_autofree char *folder = g_path_get_dirname(output->path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    sync_file(output, fd);
    close(fd);
}

static bool is_file_at(int fd, const char *path)
{
    struct stat opened;
    struct stat named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

// Renames the file that is there, if any. Its lock is held meanwhile, so that of two qprofs that
// start together only one moves it, and neither moves the other's new recording.
static bool move_earlier(Output *output, const char *old, bool *moved)
{
    struct stat status;
    if (lstat(output->path, &status) != 0)
        return errno == ENOENT || succeeded(output, -1);
    int fd = open_to_lock(output->path);
    bool taken = fd < 0 ? errno == ENOENT && !S_ISLNK(status.st_mode)
                        : !try_lock(fd, LOCK_EX) || !is_file_at(fd, output->path);
    if (taken)
        output->failure = BEING_WRITTEN;
    else
        *moved = succeeded(output, rename(output->path, old));
    if (fd >= 0)
        close(fd);
    return *moved;
}

static bool publish_draft(Output *output, FileDraft *draft)
{
    g_autofree char *old = g_strconcat(output->path, ".old", NULL);
    bool moved = false;
    try_lock(output->fd, LOCK_EX);
    if (!move_earlier(output, old, &moved))
        return false;
    if (succeeded(output, file_draft_publish(draft, output->path)))
        return true;
    if (output->failure == EEXIST)
        output->failure = BEING_WRITTEN;
    else if (moved) // A full disk may have no room for the name.
        (void)rename(old, output->path);
    return false;
}

static bool start_beside(Output *output, const GPtrArray *pieces, bool whole)
{
    FileDraft draft;
    output->fd = file_draft_open(&draft, output->path);
    bool started = succeeded(output, output->fd) && output_append(output, pieces) &&
                   (!whole || sync_file(output, output->fd)) && publish_draft(output, &draft);
    file_draft_clear(&draft);
    return started;
}

// Only a `whole` recording is synced before it gets its name: sampling must not wait for the disk.
static Output *create(const char *path, const GPtrArray *pieces, bool whole, GError **error)
{
    if (!output_check_path(path, error))
        return NULL;
    Output *output = g_new(Output, 1);
    *output = (Output){.path = g_strdup(path), .fd = -1, .packer = piece_packer_new()};
    if (file_is_written_in_place(path) ? start_in_place(output, pieces)
                                       : start_beside(output, pieces, whole))
        return output;
    refuse(path, output->failure, error);
    output_close(output, NULL);
    return NULL;
}

Output *output_create(const char *path, const GPtrArray *pieces, GError **error)
{
    return create(path, pieces, false, error);
}

bool output_save(const char *path, const GPtrArray *pieces, GError **error)
{
    Output *output = create(path, pieces, true, error);
    return output && output_close(output, error);
}

bool output_close(Output *output, GError **error)
{
    if (output->fd >= 0) {
        if (sync_file(output, output->fd) && !file_is_written_in_place(output->path))
            sync_folder(output);
        succeeded(output, close(output->fd));
    }
    int failure = output->failure;
    if (failure)
        error_set(error, ERROR_FAILED,
                  "cannot write any more of the recording %s: %s. What was written can still be "
                  "viewed; for a whole recording, %s",
                  output->path, g_strerror(failure), file_write_remedy(failure));
    piece_packer_free(output->packer);
    g_free(output->path);
    g_free(output);
    return !failure;
}
