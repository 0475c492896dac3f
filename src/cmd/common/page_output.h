// Where `html` and `diff --html` put their page, and how they open it.
#pragma once

#include "base/error.h"

// As typed. Start from all zero.
typedef struct {
    char *path; // "-" is standard output
    gboolean open;
} PageOutput;

void page_output_clear(PageOutput *output);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PageOutput, page_output_clear)

// Adds -o and --open.
void page_output_add_flags(PageOutput *output, GOptionGroup *group);

// Fails with ERROR_USAGE if the flags conflict, or if the page would replace a recording.
bool page_output_check(const PageOutput *output, GError **error);

// Writes the page, says where, and opens it if that was asked.
bool page_output_write(const PageOutput *output, const GString *page, GError **error);
