// The file that a recording is appended to.
#pragma once

#include "base/error.h"

typedef struct Output Output;

// Fails if output_create() would. Changes nothing.
bool output_check_path(const char *path, GError **error);

// Starts a recording with these pieces. A file at `path` becomes PATH.old, but only once they are
// written, so a full disk costs no earlier recording. A device or a pipe is written in place.
// Fails if another qprof is still writing to `path`.
Output *output_create(const char *path, const GPtrArray *pieces, GError **error);

// False if this or an earlier write failed. What was written before that stays readable.
bool output_append(Output *output, const GPtrArray *pieces);

// Waits until the file is on the disk, frees the output, and reports the first failure.
bool output_close(Output *output, GError **error);

// Writes a whole recording, which is on the disk before it takes the place of an earlier one.
bool output_save(const char *path, const GPtrArray *pieces, GError **error);
