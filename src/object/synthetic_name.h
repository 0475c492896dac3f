// The names that qprof makes up for code whose file has no symbol for it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Such as gzip+0x4300, for the function that starts there. The caller frees it.
char *synthetic_name(const char *path, uint64_t start);

// Such as gzip+?, for all of the file's code whose function has no known start. Likewise.
char *synthetic_name_without_start(const char *path);

// Whether a function that starts at `start` has a name of the first kind. The spelling tells, so a
// recording needs no mark for it: no compiler ends a symbol with its own address.
bool name_is_synthetic(const char *name, uint64_t start);
