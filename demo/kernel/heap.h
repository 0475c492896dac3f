/* A first-fit heap, with a bit for each chunk. The caller does the locking. */
#pragma once

#include "kernel/bitmap.h"

#define HEAP_CHUNK_SIZE 16UL
#define HEAP_CHUNKS 16384

/* All zeroes is an empty heap. */
struct heap {
    uint64_t used[BITMAP_WORDS(HEAP_CHUNKS)];
    _Alignas(HEAP_CHUNK_SIZE) unsigned char chunks[HEAP_CHUNKS][HEAP_CHUNK_SIZE];
};

/* Returns the lowest free block of `size` bytes, or NULL if there is none or `size` is 0. */
void *heap_allocate(struct heap *heap, size_t size);

/* `size` is the one that the block was allocated with. */
void heap_free(struct heap *heap, void *block, size_t size);
