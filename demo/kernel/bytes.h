/* The C library's functions that a compiler may call even in freestanding code. */
#pragma once

#include <stddef.h>

void *memset(void *destination, int value, size_t size);
void *memcpy(void *destination, const void *source, size_t size);
