/* Addresses and selectors that start.S and machine.c agree on. */
#pragma once

#define LOAD_ADDRESS 0x200000
/* Physical memory appears at HIGH_HALF, as well as at zero. */
#ifdef __x86_64__
#define HIGH_HALF 0xffffffff80000000
#define LARGE_PAGE_SIZE 0x200000
#define DESCRIPTOR_BYTES 16
#else
#define HIGH_HALF 0xc0000000
#define LARGE_PAGE_SIZE 0x400000
#define DESCRIPTOR_BYTES 8
#endif
/* Below this address, large pages map memory to itself. */
#define SMALL_PAGES 0x40000000
/* The other CPUs begin in real mode, in a copy of the trampoline. */
#define TRAMPOLINE_ADDRESS 0x8000

#define MAX_CPUS 64
#define STACK_SIZE 0x4000

#define KERNEL_CODE 0x08
#define KERNEL_DATA 0x10
#define BOOT_CODE 0x18
#define USER_DATA 0x23
#define USER_CODE 0x2b
#define FIRST_TSS 0x30
