// The modes of the standard streams, which QEMU changes and, if it crashes, leaves changed.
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
