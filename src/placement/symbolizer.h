// Names addresses in files whose offsets are stated. Nothing is placed by content here.
#pragma once

#include "placement/image_set.h"

typedef struct Symbolizer Symbolizer;

Symbolizer *symbolizer_new(void);
void symbolizer_free(Symbolizer *symbolizer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symbolizer, symbolizer_free)

// Opens FILE[@OFFSET]. Without an offset, it takes that of the same build among `recorded`, or 0.
bool symbolizer_add_file(Symbolizer *symbolizer, const char *spec, const ImageInfo *recorded,
                         uint32_t recorded_count, GError **error);

// Opens a recording's file, unless that build is here already. Fails if it is gone or rebuilt.
bool symbolizer_add_recorded(Symbolizer *symbolizer, const ImageInfo *recorded, GError **error);

uint32_t symbolizer_count(const Symbolizer *symbolizer);

typedef struct {
    Image *image;          // NULL if the address is in no file's code
    uint64_t file_address; // of the byte to name
    Image *rival;          // a later file that has code there too, or NULL
} Spot;

// A return address stands for the call before it. With `only`, other files are passed over.
Spot symbolizer_locate(const Symbolizer *symbolizer, const Image *only, uint64_t address,
                       bool is_return);

// The file and the start of the function that Linux prints as `name+…/size`; `size` may be 0 for
// unknown. NULL unless exactly one function fits.
const Image *symbolizer_find_function(const Symbolizer *symbolizer, const char *name, uint64_t size,
                                      uint64_t *address);

// The file and the address that a backtrace prints as `name + offset`. "Kernel" stands for the
// first file, unless another is so called. NULL if no file has that name.
const Image *symbolizer_find_in_file(const Symbolizer *symbolizer, const char *name,
                                     uint64_t offset, uint64_t *address);

// Speeds up naming these spots, by reading their DWARF on all cores. It also fetches the debug
// files of those that are in stripped files.
void symbolizer_prepare(const Symbolizer *symbolizer, const Spot *spots, size_t count);

// Fills in the inline chain, innermost first, and returns its depth: 0 if there is no name.
uint32_t symbolizer_name(const Spot *spot, SourceFrame frames[IMAGE_MAX_INLINE_DEPTH]);

// Says where the first file's code lies, and how to move it. The caller frees it.
char *symbolizer_offset_hint(const Symbolizer *symbolizer);

void symbolizer_add_warnings(const Symbolizer *symbolizer, GPtrArray *warnings);
