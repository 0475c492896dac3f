// The warnings that a piece of work gathers for its caller to show.
#pragma once

#include <glib.h>

// Adds a warning, unless it is there already. `warnings` must free its strings.
void warnings_add(GPtrArray *warnings, const char *format, ...) G_GNUC_PRINTF(2, 3);
