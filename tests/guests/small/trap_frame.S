// The way into and out of the kernel of trap_frame.c. The stub takes the kernel's stack and page
// table from the TrapFrame and jumps to C, which never returns to it.
#include "assembly.inc"

#define PC 0
#define USER_SP 8
#define RETURN_ADDRESS 16
#define FRAME_POINTER 24
#define SCRATCH 32
#define ARGUMENT 40
#define KERNEL_SP 48
#define HANDLER 56
#define KERNEL_TABLE 64
#define USER_TABLE 72

.text

#ifdef __riscv
#ifdef PAGING
#define XSCRATCH sscratch
#define XEPC sepc
#define XRET sret
#else
#define XSCRATCH mscratch
#define XEPC mepc
#define XRET mret
#endif

.macro use_table offset
#ifdef PAGING
    ld t0, \offset(a0)
    csrw satp, t0
    sfence.vma
#endif
.endm

.balign 4
function enter_kernel
    csrrw a0, XSCRATCH, a0
    sd sp, USER_SP(a0)
    sd ra, RETURN_ADDRESS(a0)
    sd s0, FRAME_POINTER(a0)
    sd t0, SCRATCH(a0)
    csrr t0, XSCRATCH
    sd t0, ARGUMENT(a0)
    ld sp, KERNEL_SP(a0)
    NEW_BLOCK
    use_table KERNEL_TABLE
    ld t0, HANDLER(a0)
    jr t0
end_function enter_kernel

function leave_kernel
    ld t0, PC(a0)
    csrw XEPC, t0
    csrw XSCRATCH, a0
    use_table USER_TABLE
    ld ra, RETURN_ADDRESS(a0)
    NEW_BLOCK
    ld sp, USER_SP(a0)
    ld s0, FRAME_POINTER(a0)
    ld t0, SCRATCH(a0)
    ld a0, ARGUMENT(a0)
    NEW_BLOCK
    XRET
end_function leave_kernel

#else
.macro use_table offset
#ifdef PAGING
    ldr x9, [x0, \offset]
    msr ttbr0_el1, x9
    tlbi vmalle1
    isb
#endif
.endm

// It is the vector for a synchronous exception from EL0, and the only one in its table.
.balign 2048
    .skip 0x400
function enter_kernel
    msr tpidrro_el0, x0
    mrs x0, tpidr_el1
    stp x30, x29, [x0, RETURN_ADDRESS]
    str x9, [x0, SCRATCH]
    mrs x9, sp_el0
    str x9, [x0, USER_SP]
    mrs x9, tpidrro_el0
    str x9, [x0, ARGUMENT]
    ldr x9, [x0, KERNEL_SP]
    mov sp, x9
    NEW_BLOCK
    use_table KERNEL_TABLE
    ldr x9, [x0, HANDLER]
    br x9
end_function enter_kernel

function leave_kernel
    ldr x9, [x0, PC]
    msr elr_el1, x9
    msr spsr_el1, xzr
    msr tpidr_el1, x0
    use_table USER_TABLE
    ldp x30, x29, [x0, RETURN_ADDRESS]
    NEW_BLOCK
    ldr x9, [x0, USER_SP]
    msr sp_el0, x9
    ldp x9, x0, [x0, SCRATCH]
    NEW_BLOCK
    eret
end_function leave_kernel
#endif
