/* A journal of each run's results, which a thread of its own writes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Slow: the writer looks for work at each tick of the timer. Fast: it is woken for each record. */
void journal_init(bool wake_writer);

/* Returns once the run's records are written. */
void journal_save_run(uint64_t number);
