// Finds where a function that the user names is entered.
#pragma once

#include "placement/image_set.h"
#include "placement/signature.h"

#define FUNCTION_MAX_ENTRIES 8

typedef struct {
    uint32_t image_index;
    uint32_t count; // more than one if the compiler made copies
    uint64_t addresses[FUNCTION_MAX_ENTRIES];
} FunctionEntries;

// Takes NAME, FILE:NAME with an image or a source file, or an address in a file.
bool function_entries_find(ImageSet *images, const char *text, FunctionEntries *entries,
                           GError **error);

// Fills in a zeroed signature. Returns whether the code alone tells that entry from all others.
bool function_entry_sign(ImageSet *images, uint32_t image_index, uint64_t address,
                         Signature *signature);
