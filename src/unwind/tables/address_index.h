// Searches an array whose elements begin with a uint64_t address, and ascend by it.
#pragma once

#include <glib.h>
#include <stdint.h>

// How many elements lie at or below `address`.
static inline size_t address_index_count(GArray *index, uint64_t address)
{
    size_t stride = g_array_get_element_size(index);
    size_t low = 0;
    for (size_t high = index->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)(const void *)(index->data + middle * stride) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
