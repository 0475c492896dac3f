#include "host/file_draft.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_is_written_in_place(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    // /dev/stdout and its kin are links that may lead to a regular file, yet are not ours to move.
    bool system_link = (g_str_has_prefix(path, "/dev/") || g_str_has_prefix(path, "/proc/")) &&
                       g_file_test(path, G_FILE_TEST_IS_SYMLINK);
    return !S_ISREG(status.st_mode) || system_link;
}

const char *file_write_remedy(int cause)
{
    bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    return full ? "free some space, or choose another file with -o" : "choose another file with -o";
}

static char *hidden_name_beside(const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    return g_strdup_printf("%s/.qprof-%08x", directory, g_random_int());
}

int file_draft_open(FileDraft *draft, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);
    int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    draft->path = g_strdup_printf("/proc/self/fd/%d", fd);
    draft->nameless = fd >= 0 && access(draft->path, F_OK) == 0;
    if (draft->nameless)
        return fd;
    if (fd >= 0)
        close(fd);
    g_free(draft->path);
    draft->path = hidden_name_beside(path);
    fd = open(draft->path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0)
        g_clear_pointer(&draft->path, g_free);
    return fd;
}

int file_draft_publish(FileDraft *draft, const char *path)
{
    int result = draft->nameless ? linkat(AT_FDCWD, draft->path, AT_FDCWD, path, AT_SYMLINK_FOLLOW)
                                 : rename(draft->path, path);
    if (result == 0)
        g_clear_pointer(&draft->path, g_free);
    return result;
}

int file_draft_replace(FileDraft *draft, const char *path)
{
    // Only a rename replaces, and only a file with a name can be renamed.
    if (draft->nameless) {
        g_autofree char *hidden = hidden_name_beside(path);
        if (file_draft_publish(draft, hidden) != 0)
            return -1;
        *draft = (FileDraft){.path = g_steal_pointer(&hidden)};
    }
    return file_draft_publish(draft, path);
}

void file_draft_clear(FileDraft *draft)
{
    if (draft->path && !draft->nameless)
        unlink(draft->path);
    g_clear_pointer(&draft->path, g_free);
}
