#include "kernel/bytes.h"

void *memset(void *destination, int value, size_t size)
{
    unsigned char *to = destination;
    for (size_t i = 0; i < size; i++)
        to[i] = (unsigned char)value;
    return destination;
}

void *memcpy(void *destination, const void *source, size_t size)
{
    unsigned char *to = destination;
    const unsigned char *from = source;
    for (size_t i = 0; i < size; i++)
        to[i] = from[i];
    return destination;
}
