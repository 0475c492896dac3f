/* The time since boot, from the HPET. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts the clock. Returns whether it reads the counter whole, which not every HPET allows. */
bool clock_init(bool prefer_whole_reads);

uint64_t clock_ticks(void);
uint64_t clock_ticks_to_ms(uint64_t ticks);
