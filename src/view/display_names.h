// What tables call functions: short names, with what differs added back where two would be alike.
#pragma once

#include "selection/selection.h"

typedef struct DisplayNames DisplayNames;

// For the functions that have samples in the selection. With `full_names` nothing is shortened,
// but functions that share a name are still told apart.
DisplayNames *display_names_new(const Selection *selection, bool full_names);
void display_names_free(DisplayNames *labels);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DisplayNames, display_names_free)

// The full name, for a group or a function without samples.
const char *display_names_get(const DisplayNames *labels, uint32_t function);

// The last part of a path, pointing into it.
const char *display_base_name(const char *path);
