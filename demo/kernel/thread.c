#include "kernel/thread.h"

#include <stdint.h>

#include "kernel/entry.h"

#define STACK_WORDS 2048
#define SAVED_REGISTERS 15

static _Alignas(16) uint64_t stack[STACK_WORDS];
static uint64_t *other; /* The stack pointer of the thread that waits. */

/* The stack is zeroed, so the entry function's return address is 0. */
void thread_start(void (*entry)(void))
{
    stack[STACK_WORDS - 2] = (uintptr_t)entry;
    other = &stack[STACK_WORDS - 2 - SAVED_REGISTERS];
}

void thread_yield(void)
{
    entry_switch_stacks(&other);
}
