// Picks the places in code out of a panic message, or any other text.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t number;  // the address, or with a name the offset from it
    char *name;       // the function or file of `name+0x1a/0x40`, else NULL
    uint64_t size;    // the 0x40 there; 0 if not stated
    bool surely_code; // unlike a number that may as well be a register's value
    bool is_pc;       // labelled as the program counter, so not a return address
    bool is_stray;    // labelled as another register, or with Linux's `?`: it may be any pointer
    bool restates;    // a name right after an address, as in `0x1234 <f+2>`
} Mention;

// Says where a run of digits can be cut into addresses.
typedef struct {
    const void *context;
    bool (*is_code)(const void *context, uint64_t address);
} CodeTest;

// An empty array of Mention, which frees their names.
GArray *mentions_new(void);

// Appends what one line mentions.
void mentions_scan(GArray *mentions, const char *line, size_t length, const CodeTest *test);
