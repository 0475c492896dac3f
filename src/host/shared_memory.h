// Nameless memory that can be handed to another process by its descriptor, and leaves nothing
// behind. Its size is sealed, so that neither side can make the other fault.
#pragma once

#include "base/error.h"

typedef struct {
    void *data; // zeroed
    size_t size;
    int fd;
} SharedMemory;

bool shared_memory_create(SharedMemory *memory, size_t size, GError **error);

// Does nothing to one that is all zeros.
void shared_memory_clear(SharedMemory *memory);
