// Looks around a wrong file for the one that was meant. Pages are arrays of CodePage pointers.
#pragma once

#include "arch/arch.h"
#include "object/image.h"

// Judges by names and headers alone, for when no code has been seen. NULL if nothing stands out.
char *right_file_guess(const char *wrong_path, const Arch *arch);

typedef struct {
    char *path; // NULL if there is none; the caller frees it
    unsigned matching_pages;
    uint64_t code_bytes;
    bool same_program; // it has much the same functions as the wrong file
} RightFile;

// The file with symbols that would name the most of these pages. `wrong` is NULL if the wrong
// file could not be opened.
RightFile right_file_prove(const char *wrong_path, const Image *wrong, const GPtrArray *pages);

// Whether code of these pages is among what the file loads as data.
bool right_file_is_inside(const char *wrong_path, const GPtrArray *pages);
