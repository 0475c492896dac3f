// The terminal, through ncurses: taking it, drawing styled lines, and always giving it back.
#pragma once

#include "base/error.h"

// A line's text changes style at these bytes, which text_printable() keeps out of every name.
#define PLAIN "\001"
#define BOLD "\002"
#define DIM "\003"
#define RED "\004"
#define GREEN "\005"
#define YELLOW "\006"
#define CYAN "\007"

// Keys that are no character.
enum {
    INPUT_NONE = -1,
    INPUT_HUNG_UP = -2,
    INPUT_UP = -3,
    INPUT_DOWN = -4,
    INPUT_LEFT = -5,
    INPUT_RIGHT = -6,
    INPUT_PAGE_UP = -7,
    INPUT_PAGE_DOWN = -8,
    INPUT_HOME = -9,
    INPUT_END = -10,
    INPUT_ERASE = -11,
    INPUT_OTHER = -12, // a resize too
    INPUT_ESCAPE = 27,
};

// Whether input and output are a terminal that can show a screen.
bool display_is_possible(void);

// Call it after interrupt_catch(), and before any other thread uses the locale.
bool display_open(GError **error);
void display_close(void);
bool display_has_unicode(void);

// Whether Ctrl-Z was pressed. If so the terminal is given back, until the next display_flush().
bool display_yield(void);
// Stops the program as Ctrl-Z would have, and returns once it is continued.
void display_suspend(void);

int display_width(void);
int display_height(void);

// A character or an INPUT_ value.
int display_read_key(int timeout_ms);

// Lines are cut at the edge, and those outside the screen are left out.
void display_erase(void);
void display_line(int row, const char *text, bool reversed);
void display_flush(void);
// Has the next flush draw everything, over whatever another program wrote.
void display_distrust(void);
