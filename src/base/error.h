// The one error convention: a GError whose message says what failed, on what, and what to do.
// Only the command layer prints one.
#pragma once

#include <glib.h>
#include <stdbool.h>

#define QPROF_ERROR (error_domain())

typedef enum {
    ERROR_FAILED,      // exit status 1
    ERROR_USAGE,       // exit status 2
    ERROR_UNAVAILABLE, // this way cannot work here, but another may
    ERROR_GUEST_ENDED, // QEMU went away, which ends a recording without failing it
} ErrorCode;

GQuark error_domain(void);

// Sets *error and returns false, for `return error_set(...)`.
bool error_set(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

bool error_is(const GError *error, ErrorCode code);

// The one failure that cannot be returned, since GLib ends the program when an allocation fails.
// This does the same for other allocators.
G_NORETURN void error_out_of_memory(void);

// Has both call `handler` instead of aborting. It must neither allocate nor return.
void error_on_out_of_memory(void (*handler)(void));
