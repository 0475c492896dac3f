// Lists the linked programs around a path: in its folder, those above, and their build folders.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Absolute paths, likeliest first, without the file itself. The search is bounded in time and size.
GPtrArray *nearby_files(const char *path);

// Whether `candidate` is named like a kernel, or like the file that `path` was made from.
bool nearby_name_is_likely(const char *path, const char *candidate);
