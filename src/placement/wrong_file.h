// Words what is wrong with a file, and which one to give instead. Pages are arrays of CodePage
// pointers. `given` lists the FILE[@OFFSET]s that are in use, and so are never suggested; it ends
// with NULL, or is NULL.
#pragma once

#include "arch/arch.h"
#include "placement/placer.h"

// Adds the right file, if one lies nearby, to the reason why FILE[@OFFSET] was refused. With
// `pages` it must match them; without, it is a guess. `arch` may be NULL. Returns false.
bool wrong_file_suggest(const char *spec, const char *const *given, const Arch *arch,
                        const GPtrArray *pages, GError **error);

// What a file's Placer said at one moment. The search of the disk that follows may take a second,
// during which the Placer must be free to take pages.
typedef struct {
    const Image *image;
    char *warning; // placer_warning()
    bool placed;
    bool saw_its_code;
} FileStatus;

// The status's warning, made more exact from the pages that no file names. It also tells of a
// loader that ran but left the kernel unnamed. `named_count` counts the other pages.
char *wrong_file_warning(const FileStatus *status, const GPtrArray *unnamed, unsigned named_count,
                         const char *const *given);

// For a boot image that could not be opened: the file nearby that holds what ran, or NULL.
char *wrong_file_boot_image_warning(const char *path, const GPtrArray *unnamed);
