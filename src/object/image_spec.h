// The FILE[@OFFSET] syntax.
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    char *path; // the caller frees it
    bool has_offset;
    uint64_t offset; // modulo 2^64
} ImageSpec;

// OFFSET is decimal or 0x hex, with an optional sign. If a file bears the whole text as its name,
// an @ in it is part of the path.
bool image_spec_parse(const char *text, ImageSpec *spec, GError **error);
