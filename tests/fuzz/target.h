// What libFuzzer asks of a target. See docs/internals/development.md.
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// The input up to its first zero byte, with no slack after it in which ASan would miss a read.
static inline char *input_text(const uint8_t *data, size_t size)
{
    return g_strndup((const char *)data, strnlen((const char *)data, size));
}
