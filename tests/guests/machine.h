/*
 * What each architecture's folder provides. Besides these:
 *
 * _start      the entry point and the root of every stack. It gives each CPU a stack and a zero
 *             frame pointer, and calls guest_main with the CPU's index, away from the link address.
 * fault_stub  takes a page fault and calls fault_handle, with neither a frame nor unwind rules.
 *             fault_handle may fault in turn.
 *
 * A function that the workloads call makes no calls of its own, so that the guest has the same
 * stacks on every architecture.
 */
#pragma once

#include "guest.h"

#pragma GCC visibility push(hidden)

const char *machine_command_line(void);
/* Returns once all the other CPUs have started. */
void machine_start_cpus(void);

void console_put(char character);

/* A counter that rises steadily with time, also while halted. */
uint64_t cpu_cycles(void);
/* About how far cpu_cycles rises in a millisecond; within a factor of three will do. */
extern const uint64_t cpu_cycles_per_ms;
/* Halts until a timer interrupt, a millisecond from now, or on x86 SLEEP_MS. */
#ifndef SLEEP_MS
#define SLEEP_MS 1
#endif
void cpu_sleep(void);
/* Halts for good, with interrupts off. */
NORETURN void cpu_halt(void);
/* Loops `count` times in user mode, in code that is not part of the image's text. */
void cpu_spin_in_user_mode(unsigned count);

/* Reads a register of an emulated device. */
uint32_t device_read(void);
void tlb_flush(void);

/* Unmaps a page, and returns its address. */
volatile char *fault_arm(void);
/* Maps that page again. */
void fault_resolve(void);

#pragma GCC visibility pop
