/* Addresses and page-table bits that start.S and machine.c agree on. */
#pragma once

/* QEMU puts the device tree at the start of RAM. */
#define RAM_ADDRESS 0x40000000
/* The first two gigabytes of physical memory appear here, as well as at zero. */
#define HIGH_HALF 0xffffff8000000000

#define MAX_CPUS 8
#define STACK_SIZE 0x4000

#define ENTRY_BLOCK 0x1
#define ENTRY_TABLE 0x3
#define ENTRY_PAGE 0x3
#define ENTRY_MEMORY 0x700 /* accessed, shared, the first memory type */
#define ENTRY_DEVICE 0x404 /* accessed, the second */
#define ENTRY_USER 0xc0    /* and read-only */
