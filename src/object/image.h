// A file of code that may have run. Addresses here are the file's own. Thread-safe.
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/sample.h"

typedef struct Image Image;

const char *image_path(const Image *image);

// The ELF machine, and 4 or 8 for its class; 0 where the file does not say.
unsigned image_machine(const Image *image);
unsigned image_word_bytes(const Image *image);

// Whether it is an object that is not linked, such as a module. Its code is not relocated.
bool image_is_object(const Image *image);

// The extent of the function that holds `address`. An assembly function includes its inner labels.
// A piece that stands apart, such as f.cold or a subroutine f.helper, has an extent of its own.
bool image_function_range(Image *image, uint64_t address, uint64_t *start, uint64_t *end);

// Whether `address` is in the function that holds the file's entry point.
bool image_is_entry_function(Image *image, uint64_t address);

// Speeds up naming these addresses, by reading their DWARF on all cores.
void image_prepare_names(Image *image, const uint64_t *addresses, size_t count);

// The file's executable bytes from `address` to the end of their section, or NULL.
// They live as long as the image.
const uint8_t *image_code(Image *image, uint64_t address, size_t *size);

// Likewise, for the first such bytes at or above *address, which is moved up to them.
const uint8_t *image_next_code(Image *image, uint64_t *address, size_t *size);

// A section's contents, decompressed, from the file or its debug partner; NULL if there is none.
// They live as long as the image.
const uint8_t *image_section(Image *image, const char *name, uint64_t *address, size_t *size);
