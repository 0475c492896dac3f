/* Addresses that start.S and machine.c agree on. */
#pragma once

/* QEMU puts the device tree at the start of RAM. */
#define RAM_ADDRESS 0x40000000
#define RAM_MEGABYTES 32
/* RAM appears here too. */
#define HIGH_ADDRESS 0xc0000000

/* A first-level entry for a megabyte that only the kernel may use. */
#define SECTION 0x402

/* As many as the interrupt controller serves. */
#define MAX_CPUS 8
#define STACK_SIZE 0x4000

#define TIMER_TICKS_PER_MS 62500
