// A new file that gets its name only once it is worth having.
#pragma once

#include <stdbool.h>

typedef struct {
    char *path;
    bool nameless; // `path` leads to it through /proc, and a kill leaves nothing behind
} FileDraft;

// True of a device, a pipe and the like, which no draft may replace.
bool file_is_written_in_place(const char *path);

// What to do about a failure with this errno, where -o names the file.
const char *file_write_remedy(int cause);

// Makes a draft in the folder of `path`. Returns a descriptor that the caller closes, or -1.
int file_draft_open(FileDraft *draft, const char *path);

// Gives the open draft a name that is free. Returns 0, or -1 with errno set.
int file_draft_publish(FileDraft *draft, const char *path);

// Likewise, but takes the name from another file in one step.
int file_draft_replace(FileDraft *draft, const char *path);

// Removes the draft, unless it has got its name.
void file_draft_clear(FileDraft *draft);
