// What a file offers for unwinding at an address where a stack was cut. Advice on how to build the
// guest is given from here alone, so that it follows from what the file holds.
#pragma once

#include "placement/image_set.h"

typedef enum {
    COVERAGE_UNKNOWN,   // the file is gone, or has been rebuilt
    COVERAGE_HAS_RULES, // so building it differently would not help
    COVERAGE_MAP,       // a symbol map, which has neither code nor rules
    COVERAGE_GAP,       // other code in the file has rules
    COVERAGE_DISCARDED, // the file has DWARF, but no rules at all
    COVERAGE_NONE,      // it has neither
} Coverage;

// `address` is the file's own. The tables of a file are indexed once, and kept until exit.
Coverage coverage_at(const ImageInfo *info, uint64_t address);

// A clause that says what is lacking and what would help, or NULL if nothing is lacking. `source`
// is the source file of the code, or NULL. The caller frees the result.
char *coverage_advice(Coverage coverage, const ImageInfo *file, const char *source);

// Whether `address`, the file's own, lies within its code. False if the file is gone.
bool coverage_has_code(const ImageInfo *file, uint64_t address);
