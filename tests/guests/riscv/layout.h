/* What start.S and machine.c agree on. The image is linked where it is loaded. */
#pragma once

#define RAM_ADDRESS 0x80000000

#if __riscv_xlen == 64
/* RAM appears here, as well as at its own address. */
#define HIGH_HALF 0xffffffc000000000
#define WORD 8
#else
#define HIGH_HALF 0xc0000000
#define WORD 4
/* Debian 12 has no 32-bit OpenSBI, so the guest leaves machine mode by itself. */
#define NO_FIRMWARE
#endif

#define MAX_CPUS 64
#define STACK_SIZE 0x4000

/* A word for each hart, which raises its machine-mode software interrupt. */
#define CLINT_ADDRESS 0x2000000

#define SBI_HART_STATE 0x48534d
#define SBI_HART_START 0
#define SBI_HART_STOP 1
