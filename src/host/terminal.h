// The standard streams: their modes, which QEMU changes and, if it crashes, leaves changed; and
// stand-ins through which a command's output can be read.
#pragma once

#include <stdbool.h>
#include <termios.h>

#define TERMINAL_STREAMS 3

typedef struct {
    struct {
        int flags;
        bool is_terminal;
        struct termios modes;
    } streams[TERMINAL_STREAMS];
} Terminal;

void terminal_save(Terminal *terminal);
void terminal_restore(const Terminal *terminal);

// What a command writes to, in place of qprof's standard output and error; 0 where it is those.
typedef struct {
    int out;
    int err;
} Outputs;

// For a child, between fork and exec.
void terminal_redirect(Outputs outputs);

// Opens a channel that looks like `fd` to its writer: a pseudo-terminal if that is a terminal, else
// a pipe. Bytes pass unchanged, and reading never waits. Sets errno if it fails.
bool terminal_open_stand_in(int fd, int *reader, int *writer);

// Does nothing unless both are terminals.
void terminal_copy_size(int from, int to);
