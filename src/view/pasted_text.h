// Picks the places in code out of a panic message, or any other text.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t number;  // the address, or with a function the offset into it
    char *function;   // of `function+0x1a/0x40`, else NULL
    uint64_t size;    // the 0x40 there; 0 if not stated
    bool surely_code; // unlike a number that may as well be a register's value
    bool is_pc;       // labelled as the program counter, so not a return address
} Mention;

// An empty array of Mention, which frees their names.
GArray *mentions_new(void);

// Appends what one line mentions.
void mentions_scan(GArray *mentions, const char *line, size_t length);
