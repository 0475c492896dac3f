// The file that an export or a page goes to. It replaces an earlier one only once it is whole.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "host/file_draft.h"

typedef struct {
    FILE *stream;
    const char *path;
    char *target; // `path` with its links followed; NULL if it is written in place
    FileDraft draft;
} ResultFile;

// `path` must outlive the file.
bool result_file_open(ResultFile *file, const char *path, GError **error);

// Ends an opened file, and reports any write to its stream that failed.
bool result_file_close(ResultFile *file, GError **error);
