// Where systems keep their running task: the known ones, and whichever the user describes.
#pragma once

#include "base/error.h"
#include "expr/task_query.h"
#include "object/image.h"

typedef struct {
    const char *name; // the user's; either may be NULL
    const char *id;
    bool recognise; // instead of those, try the known systems
} TaskExpressions;

// Compiles them for this file. Sets *system to the name of the system that was recognised, even if
// it then fails, or else to NULL. ERROR_UNAVAILABLE says that another file may serve. It may have
// to read much DWARF.
bool systems_compile(Image *image, const Arch *arch, TaskExpressions given, TaskPrograms *programs,
                     const char **system, GError **error);
