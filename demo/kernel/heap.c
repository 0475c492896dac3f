#include "kernel/heap.h"

static size_t chunks_for(size_t size)
{
    return (size + HEAP_CHUNK_SIZE - 1) / HEAP_CHUNK_SIZE;
}

/* Returns HEAP_CHUNKS if no gap is large enough. */
static size_t first_fit(const struct heap *heap, size_t count)
{
    size_t first = bitmap_next_clear(heap->used, HEAP_CHUNKS, 0);
    while (first + count <= HEAP_CHUNKS) {
        size_t length = 1;
        while (length < count && !bitmap_get(heap->used, first + length))
            length++;
        if (length == count)
            return first;
        first = bitmap_next_clear(heap->used, HEAP_CHUNKS, first + length);
    }
    return HEAP_CHUNKS;
}

void *heap_allocate(struct heap *heap, size_t size)
{
    if (size == 0 || size > sizeof heap->chunks)
        return NULL;
    size_t first = first_fit(heap, chunks_for(size));
    if (first == HEAP_CHUNKS)
        return NULL;
    for (size_t i = 0; i < chunks_for(size); i++)
        bitmap_set(heap->used, first + i);
    return heap->chunks[first];
}

void heap_free(struct heap *heap, void *block, size_t size)
{
    size_t first = ((uintptr_t)block - (uintptr_t)heap->chunks) / HEAP_CHUNK_SIZE;
    for (size_t i = 0; i < chunks_for(size); i++)
        bitmap_clear(heap->used, first + i);
}
