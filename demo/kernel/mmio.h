/* Memory-mapped device registers. Each function makes one access of exactly that width. */
#pragma once

#include <stdint.h>

#if __STDC_HOSTED__

/* On the host, a unit test plays the device. */
uint32_t mmio_read32(const volatile void *address);
uint64_t mmio_read64(const volatile void *address);
void mmio_write32(volatile void *address, uint32_t value);

#else

static inline uint32_t mmio_read32(const volatile void *address)
{
    return *(const volatile uint32_t *)address;
}

static inline uint64_t mmio_read64(const volatile void *address)
{
    return *(const volatile uint64_t *)address;
}

static inline void mmio_write32(volatile void *address, uint32_t value)
{
    *(volatile uint32_t *)address = value;
}

#endif
