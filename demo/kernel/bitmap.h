/* Arrays of bits, in which a set bit stands for something in use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BITMAP_WORD_BITS 64
#define BITMAP_WORDS(bits) (((bits) + BITMAP_WORD_BITS - 1) / BITMAP_WORD_BITS)

static inline bool bitmap_get(const uint64_t *bitmap, size_t bit)
{
    return bitmap[bit / BITMAP_WORD_BITS] >> bit % BITMAP_WORD_BITS & 1;
}

static inline void bitmap_set(uint64_t *bitmap, size_t bit)
{
    bitmap[bit / BITMAP_WORD_BITS] |= 1ULL << bit % BITMAP_WORD_BITS;
}

static inline void bitmap_clear(uint64_t *bitmap, size_t bit)
{
    bitmap[bit / BITMAP_WORD_BITS] &= ~(1ULL << bit % BITMAP_WORD_BITS);
}

/* Returns the first clear bit at or after `from`, or at least `size` if there is none. */
static inline size_t bitmap_next_clear(const uint64_t *bitmap, size_t size, size_t from)
{
    while (from < size) {
        uint64_t clear = ~bitmap[from / BITMAP_WORD_BITS] >> from % BITMAP_WORD_BITS;
        if (clear != 0)
            return from + (size_t)__builtin_ctzll(clear);
        from += BITMAP_WORD_BITS - from % BITMAP_WORD_BITS;
    }
    return size;
}
