#include "host/terminal.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <unistd.h>

void terminal_save(Terminal *terminal)
{
    for (int fd = 0; fd < TERMINAL_STREAMS; fd++) {
        terminal->streams[fd].flags = fcntl(fd, F_GETFL);
        terminal->streams[fd].is_terminal = tcgetattr(fd, &terminal->streams[fd].modes) == 0;
    }
}

void terminal_restore(const Terminal *terminal)
{
    for (int fd = 0; fd < TERMINAL_STREAMS; fd++) {
        if (terminal->streams[fd].flags >= 0)
            fcntl(fd, F_SETFL, terminal->streams[fd].flags);
        // While qprof is in the background, the modes are another program's.
        pid_t foreground = tcgetpgrp(fd);
        if (terminal->streams[fd].is_terminal && (foreground < 0 || foreground == getpgrp()))
            tcsetattr(fd, TCSANOW, &terminal->streams[fd].modes);
    }
}

void terminal_redirect(Outputs outputs)
{
    if (outputs.out)
        dup2(outputs.out, STDOUT_FILENO);
    if (outputs.err)
        dup2(outputs.err, STDERR_FILENO);
}

bool terminal_open_stand_in(int fd, int *reader, int *writer)
{
    int ends[2];
    struct termios modes;
    bool is_terminal = tcgetattr(fd, &modes) == 0;
    // The real terminal turns LF into CRLF.
    if (is_terminal)
        modes.c_oflag &= ~(tcflag_t)OPOST;
    if ((is_terminal ? openpty(&ends[0], &ends[1], NULL, &modes, NULL) : pipe(ends)) != 0)
        return false;
    terminal_copy_size(fd, ends[0]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    *reader = ends[0];
    *writer = ends[1];
    return true;
}

void terminal_copy_size(int from, int to)
{
    struct winsize size;
    if (to >= 0 && ioctl(from, TIOCGWINSZ, &size) == 0)
        ioctl(to, TIOCSWINSZ, &size);
}
