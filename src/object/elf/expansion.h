// How much a file may unpack to, so that a small one cannot fill the memory.
#pragma once

#include <glib.h>
#include <stdint.h>

#define EXPANSION_TEXT "over 100 times its size"

static inline uint64_t expansion_limit(uint64_t file_bytes)
{
    return MAX(UINT64_C(64) << 20, 100 * file_bytes);
}
