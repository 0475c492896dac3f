/* Reads of memory-mapped device registers, each one access of exactly that width. */
#pragma once

#include <stdint.h>

#if __STDC_HOSTED__

/* On the host, a unit test plays the device. */
uint32_t mmio_read32(const volatile void *address);
uint64_t mmio_read64(const volatile void *address);

#else

static inline uint32_t mmio_read32(const volatile void *address)
{
    return *(const volatile uint32_t *)address;
}

static inline uint64_t mmio_read64(const volatile void *address)
{
    return *(const volatile uint64_t *)address;
}

#endif
