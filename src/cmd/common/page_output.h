// Where `html` and `diff --html` put their page, and how they open it.
#pragma once

#include "cmd/common/options.h"

// As typed.
typedef struct {
    char *path; // "-" is standard output
    gboolean open;
} PageOutput;

// -o and --open, which fill in a PageOutput.
extern const Option page_output_options[];

// Fails with ERROR_USAGE if the flags conflict, or if the page would replace a recording.
bool page_output_check(const PageOutput *output, GError **error);

// Writes the page, says where, and opens it if that was asked.
bool page_output_write(const PageOutput *output, const GString *page, GError **error);
