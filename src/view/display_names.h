// What tables call functions: short names, with what differs added back where two would be alike.
#pragma once

#include "profile/selection.h"

typedef struct Labels Labels;

// For the functions that have samples in the selection. With `full_names` nothing is shortened,
// but functions that share a name are still told apart.
Labels *labels_new(const Selection *selection, bool full_names);
void labels_free(Labels *labels);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Labels, labels_free)

// The full name, for a function without samples.
const char *labels_get(const Labels *labels, uint32_t function);

// The last part of a path, pointing into it.
const char *labels_base_name(const char *path);
