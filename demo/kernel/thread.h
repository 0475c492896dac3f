/* Two threads that take turns: the one that booted, and one more. */
#pragma once

/* The second begins at `entry`, which must not return, when the first yields. */
void thread_start(void (*entry)(void));

/* Runs the other thread until that yields too. */
void thread_yield(void);
