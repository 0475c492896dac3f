// A place in the source, as one link of an inline chain.
#pragma once

#include <stdint.h>

typedef struct {
    const char *function; // demangled, in full
    const char *file;     // NULL if unknown
    uint32_t line;        // 0 if unknown
} SourceFrame;

#define IMAGE_MAX_INLINE_DEPTH 64
