/* The timer interrupt. It is masked except while idling, so that no run is disturbed by it. */
#pragma once

#include <stdint.h>

void timer_init(void);
void timer_handle_interrupt(void);

/* Halts the processor until at least `ms` have passed. */
void timer_idle(uint64_t ms);
