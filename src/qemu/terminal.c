#include "qemu/terminal.h"

#include <fcntl.h>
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
