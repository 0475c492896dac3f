#include "recording/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_draft.h"
#include "recording/piece.h"

struct Output {
    char *path;
    int fd;
    int failure; // the errno of the first call that failed
    PiecePacker *packer;
};

static bool refuse(const char *path, int cause, GError **error)
{
    return error_set(error, ERROR_FAILED, "cannot write the recording %s: %s; %s", path,
                     g_strerror(cause), file_write_remedy(cause));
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
    return true;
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

static bool publish_draft(Output *output, FileDraft *draft)
{
    g_autofree char *old = g_strconcat(output->path, ".old", NULL);
    bool moved = rename(output->path, old) == 0;
    if (!moved && errno != ENOENT)
        return succeeded(output, -1);
    if (succeeded(output, file_draft_publish(draft, output->path)))
        return true;
    // A full disk may have no room for the name.
    if (moved && output->failure != EEXIST)
        (void)rename(old, output->path);
    return false;
}

static bool start_beside(Output *output, const GPtrArray *pieces)
{
    FileDraft draft;
    output->fd = file_draft_open(&draft, output->path);
    bool started = succeeded(output, output->fd) && output_append(output, pieces) &&
                   publish_draft(output, &draft);
    file_draft_clear(&draft);
    return started;
}

Output *output_create(const char *path, const GPtrArray *pieces, GError **error)
{
    if (!output_check_path(path, error))
        return NULL;
    Output *output = g_new(Output, 1);
    *output = (Output){.path = g_strdup(path), .fd = -1, .packer = piece_packer_new()};
    if (file_is_written_in_place(path) ? start_in_place(output, pieces)
                                       : start_beside(output, pieces))
        return output;
    refuse(path, output->failure, error);
    output_close(output, NULL);
    return NULL;
}

bool output_close(Output *output, GError **error)
{
    if (output->fd >= 0)
        succeeded(output, close(output->fd));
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
