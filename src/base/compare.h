#pragma once

#include <stdint.h>

// Sorts uint64_t values, or structs that begin with one, in ascending order.
static inline int compare_leading_u64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}
