// Names the addresses that a pasted backtrace or log mentions, and warns if they seem to belong to
// another build or offset.
#pragma once

#include <stdio.h>

#include "placement/symbolizer.h"
#include "view/pasted_text.h"

// Set the first five members, and zero the rest.
typedef struct {
    Symbolizer *symbolizer;
    bool json;
    bool return_addresses; // name the call before each address
    FILE *out;
    void (*warn)(const char *format, ...) G_GNUC_PRINTF(1, 2);

    size_t answers; // how many mentions have been printed
    bool hinted;
    bool warned_of_rival;
    bool warned_of_build;
    size_t returns_checked;
    size_t returns_false; // those that follow no call
    uint64_t first_false;
    const Image *first_false_image;
} Backtrace;

// Appends what one line mentions.
void backtrace_scan(const Backtrace *trace, GArray *mentions, const char *line, size_t length);

// Prints the name of each mention that is code. The input may come in several such batches.
void backtrace_print(Backtrace *trace, const GArray *mentions);

// Gives the warnings that had to wait for the end of the input.
void backtrace_finish(Backtrace *trace);
