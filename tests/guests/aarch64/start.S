/* From QEMU's loader to guest_main in the high half; the ways into and out of the kernel. */
#include "assembly.inc"
#include "layout.h"

/* Two ranges of 39 bits with 4 KiB pages, cached and shared. */
#define TCR 0x2b5193519
#define HCR_HOST 0x488000000 /* E2H, RW, TGE */
#define LEVEL_2 (2 << 2)
#define FRAME_SIZE 192

.macro address_of register, symbol
    adrp \register, \symbol
    add \register, \register, :lo12:\symbol
.endm

    .section .text.start, "ax"
/* The other CPUs come here too, with their index in x0. */
begin_function _start
    CFI(.cfi_startproc)
    CFI(.cfi_undefined x30)
    mov x19, x0
    /* As a host at EL2, the names of EL1's registers lead to EL2's. */
    mrs x0, CurrentEL
    cmp x0, #LEVEL_2
    b.ne 1f
    ldr x0, =HCR_HOST
    msr hcr_el2, x0
    isb
1:  address_of x0, page_level1
    mov x1, #ENTRY_DEVICE | ENTRY_BLOCK
    ldr x2, =RAM_ADDRESS | ENTRY_MEMORY | ENTRY_BLOCK
    stp x1, x2, [x0]
    msr ttbr0_el1, x0
    msr ttbr1_el1, x0
    mov x0, #0xff
    msr mair_el1, x0
    ldr x0, =TCR
    msr tcr_el1, x0
    isb
    mrs x0, sctlr_el1
    orr x0, x0, #1
    msr sctlr_el1, x0
    isb
    adr x0, 2f
    orr x0, x0, #HIGH_HALF
    br x0
2:  address_of x0, vectors
    msr vbar_el1, x0
    address_of x0, stacks + STACK_SIZE
    mov x1, #STACK_SIZE
    madd x0, x19, x1, x0
    mov sp, x0
    mov x29, #0
    mov x0, x19
    bl machine_init
    mov x0, x19
    bl guest_main
3:  wfi
    b 3b
    CFI(.cfi_endproc)
end_function _start
    .ltorg

.macro move_registers pair
    \pair x0, x1, [sp]
    \pair x2, x3, [sp, #16]
    \pair x4, x5, [sp, #32]
    \pair x6, x7, [sp, #48]
    \pair x8, x9, [sp, #64]
    \pair x10, x11, [sp, #80]
    \pair x12, x13, [sp, #96]
    \pair x14, x15, [sp, #112]
    \pair x16, x17, [sp, #128]
    \pair x18, x30, [sp, #144]
.endm

/* Interrupts are never unmasked, so a stub may run on into their vectors. */
    .section .text.vectors, "ax"
    .balign 0x800
vectors:
    .org 0x200
begin_function fault_stub
    sub sp, sp, #FRAME_SIZE
    move_registers stp
    mrs x0, elr_el1
    mrs x1, spsr_el1
    stp x0, x1, [sp, #160]
    bl fault_handle
    ldp x0, x1, [sp, #160]
    msr elr_el1, x0
    msr spsr_el1, x1
    move_registers ldp
    add sp, sp, #FRAME_SIZE
    eret
end_function fault_stub

#ifdef GUEST_AARCH32_USER
    .org 0x600
#else
    .org 0x400
#endif
begin_function user_exit_stub
    CFI(.cfi_startproc)
#ifdef GUEST_AARCH32_USER
    /* AArch32 keeps only the lower halves of registers. */
    ldp x19, x20, [sp, #16]
    ldp x21, x22, [sp, #32]
    ldp x23, x24, [sp, #48]
    ldp x25, x26, [sp, #64]
    ldp x27, x28, [sp, #80]
    ldp x29, x30, [sp], #96
#endif
    ret
    CFI(.cfi_endproc)
end_function user_exit_stub

    .text
/* user_enter(count, code) returns when the code traps to user_exit_stub. */
begin_function user_enter
    CFI(.cfi_startproc)
    msr elr_el1, x1
#ifdef GUEST_AARCH32_USER
    stp x29, x30, [sp, #-96]!
    stp x19, x20, [sp, #16]
    stp x21, x22, [sp, #32]
    stp x23, x24, [sp, #48]
    stp x25, x26, [sp, #64]
    stp x27, x28, [sp, #80]
    mov x11, #0
    mov x14, #0
    mov x1, #0x1d0 /* user mode, with everything masked */
#else
    mov x1, #0x3c0 /* EL0, likewise */
#endif
    msr spsr_el1, x1
    eret
    CFI(.cfi_endproc)
end_function user_enter

    .section .rodata
    .balign 4096
    .globl user_program
user_program:
#ifdef GUEST_AARCH32_USER
    .word 0xe2500001, 0x1afffffd, 0xef000000 /* subs r0, r0, #1; bne user_program; svc #0 */
#endif
    mov x1, x29
    mov x2, x30
    mov x29, #0
    mov x30, #0
1:  subs w0, w0, #1
    b.ne 1b
    mov x29, x1
    mov x30, x2
    svc #0

    .bss
    .balign 4096
    .globl page_level1
page_level1:
    .skip 4096
stacks:
    .skip STACK_SIZE * MAX_CPUS
