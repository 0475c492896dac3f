// Compressed ELF files: Linux modules as they are installed, and MiniDebugInfo.
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

// The length of the ".xz", ".zst" or ".gz" that follows ".ko" at the path's end, or 0.
size_t packed_module_suffix_length(const char *path);

// Decompresses the open file into a nameless one in memory. Returns its descriptor, or -1.
int packed_module_unpack(const char *path, int fd, GError **error);

// The same for the xz stream at a position in the file. `name` is for the error.
int packed_xz_unpack(const char *name, int fd, off_t position, GError **error);
