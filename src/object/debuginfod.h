// Gets debug files from the servers in DEBUGINFOD_URLS, through elfutils' libdebuginfod, which is
// loaded only when it is needed. All that is sent is a build id.
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>

bool debuginfod_is_wanted(void);

// The path of the file in libdebuginfod's cache, which the caller frees; or NULL. It waits for the
// network, until `cancelled` is set; that may be NULL. After a failure, other than that no server
// has the file, nothing more is asked. Thread-safe.
char *debuginfod_fetch(const char *build_id, const atomic_bool *cancelled);

// A sentence on that failure, which lives as long as the program; or NULL.
const char *debuginfod_failure(void);
