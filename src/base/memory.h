// A way to read guest memory, virtual or physical. Embed it as the first member of a reader.
#pragma once

#include <stddef.h>

#include "base/sample.h"

typedef struct Memory Memory;
struct Memory {
    // Reads all of a range that lies within one page, or fails.
    bool (*read)(Memory *memory, uint64_t address, void *buffer, size_t size);
};

// Reads across pages. Returns how many bytes there were before the first unreadable page.
static inline size_t memory_read(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        size_t part = PAGE_BYTES - PAGE_OFFSET(address + done);
        if (part > size - done)
            part = size - done;
        if (!memory->read(memory, address + done, (uint8_t *)buffer + done, part))
            break;
        done += part;
    }
    return done;
}

// Guests and hosts are little-endian.
static inline bool memory_read_word(Memory *memory, uint64_t address, unsigned bytes,
                                    uint64_t *word)
{
    *word = 0;
    return memory_read(memory, address, word, bytes) == bytes;
}
