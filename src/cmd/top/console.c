#include "cmd/top/console.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define TAIL_BYTES 65536

bool console_divert(Console *console, const char *path, GError **error)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    if (file < 0)
        return error_set(error, ERROR_FAILED,
                         "cannot write the command's output to %s: %s; choose another file with "
                         "--console",
                         path, g_strerror(errno));
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (int fd = 0; fd < CONSOLE_STREAMS; fd++) {
        console->saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, CONSOLE_STREAMS);
        dup2(fd == STDIN_FILENO ? nothing : file, fd);
    }
    close(nothing);
    close(file);
    return true;
}

void console_restore(Console *console)
{
    for (int fd = 0; fd < CONSOLE_STREAMS; fd++) {
        dup2(console->saved[fd], fd);
        close(console->saved[fd]);
    }
}

static GString *read_end(const char *path)
{
    GString *text = g_string_set_size(g_string_new(NULL), TAIL_BYTES);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return g_string_truncate(text, 0);
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t count = pread(fd, text->str, TAIL_BYTES, MAX(size - TAIL_BYTES, 0));
    close(fd);
    g_string_truncate(text, (gsize)MAX(count, 0));
    for (gsize i = 0; i < text->len; i++) {
        if (text->str[i] == '\0' || text->str[i] == '\t')
            text->str[i] = ' ';
    }
    return text;
}

char **console_tail(const char *path, unsigned line_count)
{
    g_autoptr(GString) text = read_end(path);
    // Colours and cursor moves would be noise once spelt out.
    text_strip_escapes(text);
    g_string_replace(text, "\r", "", 0);
    g_autofree char *printable = text_printable_lines(g_strchomp(text->str));
    g_auto(GStrv) lines = g_strsplit(printable, "\n", -1);
    unsigned count = g_strv_length(lines);
    return g_strdupv(lines + count - MIN(count, line_count));
}
