// Lists the files under some folders.
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>

// The paths of the regular files, each file once, in an order that depends on the names alone.
// Links to files count, after all other files. Links to folders are not followed: they may form
// loops, and in a sysroot they lead out to the host. What cannot be read is left out.
GPtrArray *file_walk(const char *const *folders, const atomic_bool *cancelled);

// Whether both paths lead to one file, which exists.
bool file_is_same(const char *one, const char *other);
