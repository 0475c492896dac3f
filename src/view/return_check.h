// Whether an address can be a return address of a file. A backtrace whose addresses follow no
// calls is from another build, or has another offset.
#pragma once

#include "object/image.h"

typedef enum {
    RETURN_UNCHECKED, // the file holds no code there, or none that qprof can decode
    RETURN_FOLLOWS_CALL,
    RETURN_FOLLOWS_NO_CALL,
} ReturnVerdict;

// `address` is the file's own, without ElfMachine.address_tags.
ReturnVerdict return_check(Image *image, uint64_t address);
