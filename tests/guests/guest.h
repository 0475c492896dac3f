/* The portable part of the test guest. harness/truth.py lists the stacks that it can have. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Position-independent code reaches hidden symbols without a table of addresses. */
#pragma GCC visibility push(hidden)

/* The optimizer may not inline, clone or merge such a function. */
#ifdef __clang__
#define AS_WRITTEN __attribute__((noinline, used))
#else
#define AS_WRITTEN __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))
#define NORETURN __attribute__((noreturn))

/* Emits nothing, yet cannot be removed. After a call, it keeps that from becoming a jump. */
INLINE void keep(void)
{
    __asm__ volatile("" ::: "memory");
}

INLINE void spin(unsigned count)
{
#ifdef __clang__
#pragma nounroll
#endif
    for (unsigned i = 0; i < count; i++)
        __asm__ volatile("" : "+r"(i));
}

/* Called by _start on every CPU. Runs the workload that `workload=NAME` names. */
NORETURN void guest_main(unsigned cpu);

/* 25 calls deep, with nearly all the time at the bottom. */
NORETURN void recursion_run(void);
/* Mutual recursion, leaf calls, tail calls, tiny functions and a large frame. */
NORETURN void calls_run(void);
/* Five kinds of work, which it times. On the first CPU only; the others idle. */
NORETURN void phases_run(void);
/* Faults, and faults again in the handler. On the first CPU only. */
NORETURN void nested_run(void);
/* Half in the kernel, a fifth in user mode, the rest halted. The first CPU reports its times. */
NORETURN void mixed_run(unsigned cpu);
/*
 * Fixed shares of time. With `subject=doubled`, shares_subject does twice its work. With
 * `minor=halved`, shares_minor does half of its own.
 */
NORETURN void shares_run(bool doubled, bool halved);

/* Two functions that share the time three to one. For one vCPU. */
NORETURN void split_run(void);
/* With GUEST_GAPS, counts rounds of a fixed time, to which no interruption adds. */
NORETURN void gaps_run(void);
/* With GUEST_WILD, random registers and stacks on the first CPU; at 2, page tables too. */
NORETURN void wild_run(void);
/* With GUEST_PIT, on x86: keeps time by the PIT on the first CPU, and reports its lag. */
NORETURN void pit_run(void);
/* Halts for good, some calls deep. */
NORETURN void panic_run(unsigned cpu);

/* Stores to a page that fault_arm has unmapped. */
void faults_touch(volatile char *page);
/* Called by the architecture's fault_stub. */
void fault_handle(void);

void console_print(const char *text);
/* Prints " NAME=VALUE". */
void console_field(const char *name, uint64_t value);

#pragma GCC visibility pop
