/* What start.S and machine.c agree on. The image is linked where it is loaded. */
#pragma once

/* All of memory appears in both windows. */
#define HIGH_HALF 0x9000000000000000
#define UNCACHED 0x8000000000000000

#define MAX_CPUS 64
#define STACK_SIZE 0x4000

#define CSR_CRMD 0x0
#define CSR_PRMD 0x1
#define CSR_ECFG 0x4
#define CSR_ERA 0x6
#define CSR_EENTRY 0xc
#define CSR_PGDL 0x19
#define CSR_PGD 0x1b
#define CSR_PWCL 0x1c
#define CSR_PWCH 0x1d
#define CSR_STLBPS 0x1e
#define CSR_CPUID 0x20
#define CSR_TCFG 0x41
#define CSR_TICLR 0x44
#define CSR_TLBRENTRY 0x88
#define CSR_TLBRSAVE 0x8b
#define CSR_TLBREHI 0x8e
#define CSR_DMW0 0x180
#define CSR_DMW1 0x181

#define IPI_ENABLE 0x1004
#define IPI_CLEAR 0x100c
#define IPI_MAILBOX 0x1020
#define IPI_SEND 0x1040
#define IPI_SEND_MAIL 0x1048
