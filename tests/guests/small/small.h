// What the small guests share. Each is a few functions, whose possible stacks a test lists.
#pragma once

#include <stdint.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))
#define STACK_ALIGNED __attribute__((aligned(16)))
#define DEVICE(address) (*(volatile uint32_t *)(address))

typedef uintptr_t Word;

// Both are in start.S. Nothing sets `stop`, but the compiler must allow for a return.
extern volatile uint32_t sink, stop;

// The start-up code calls these in turn. A guest need not have a set_up(), which is not sampled.
void set_up(void);
void guest_main(void);

INLINE void spin(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        sink = i;
}
