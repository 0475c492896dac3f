// Joins recordings into one, end to end: decides whether they can be joined, and what the result
// may claim about its rate, sampler and workload. splice.h copies the samples.
#pragma once

#include "base/error.h"

// Returns the merged recording, as pieces for output_save(). Fails if the recordings differ in
// architecture, clock or event. Lesser differences are described in the recording and appended to
// `warnings`, which must free its strings. `count` is at least 1.
GPtrArray *merge_recordings(char *const *paths, int count, const char *command_line,
                            GPtrArray *warnings, GError **error);
