/* From QEMU's ELF loader to guest_main at a high address; the ways into and out of the kernel. */
#include "assembly.inc"
#include "layout.h"

#define MODE_USER 0x10
#define MODE_SUPERVISOR 0x13
#define INTERRUPTS_OFF 0xc0
#define MEGABYTE 0x100000

/* The symbol's address, wherever the code is running. */
.macro locate register, symbol
    movw \register, #:lower16:\symbol - (.Lhere\@ + 8)
    movt \register, #:upper16:\symbol - (.Lhere\@ + 8)
.Lhere\@:
    add \register, pc, \register
.endm

    .syntax unified
    .arm
    .section .text.start, "ax"
begin_function _start
    CFI(.cfi_startproc)
    CFI(.cfi_undefined lr)
    /* Each CPU writes the same entries. */
    locate r0, page_level1
    movw r1, #SECTION
    orr r1, #RAM_ADDRESS
    mov r2, #RAM_MEGABYTES
1:  lsr r3, r1, #20
    str r1, [r0, r3, lsl #2]
    add r3, #(HIGH_ADDRESS - RAM_ADDRESS) / MEGABYTE
    str r1, [r0, r3, lsl #2]
    add r1, #MEGABYTE
    subs r2, #1
    bne 1b
    mcr p15, 0, r0, c2, c0, 0 /* TTBR0 */
    mov r0, #1
    mcr p15, 0, r0, c3, c0, 0 /* DACR: domain 0 obeys the entries */
    mrc p15, 0, r0, c1, c0, 0 /* SCTLR */
    orr r0, #1
    dsb
    mcr p15, 0, r0, c1, c0, 0
    isb
    adr r0, 2f
    add r0, #HIGH_ADDRESS - RAM_ADDRESS
    bx r0

2:  locate r0, vectors
    mcr p15, 0, r0, c12, c0, 0 /* VBAR */
    mrc p15, 0, r4, c0, c0, 5  /* MPIDR */
    and r4, #MAX_CPUS - 1
    locate r0, stacks
    add r1, r4, #1
    mov r2, #STACK_SIZE
    mla r0, r1, r2, r0
    mov sp, r0
    /* Arm code keeps its frame pointer in r11, and Thumb code in r7. */
    mov r11, #0
    mov r7, #0
    mov r0, r4
    bl machine_init
    mov r0, r4
    bl guest_main
3:  wfi
    b 3b
    CFI(.cfi_endproc)
end_function _start

    .text
    .balign 32
begin_function vectors
    b .
    b .
    b user_exit_stub
    b .
    b fault_stub
    b .
    b timer_stub
    b .
end_function vectors

/* Moves to the interrupted stack, as kernels do. */
begin_function fault_stub
    sub lr, #8
    srsdb sp!, #MODE_SUPERVISOR
    cps #MODE_SUPERVISOR
    push {r0-r3, r12, lr}
    bl fault_handle
    pop {r0-r3, r12, lr}
    rfeia sp!
end_function fault_stub

/* Winds the timer up again, which ends the interrupt and wakes a wfi that is yet to come. */
begin_function timer_stub
    movw sp, #TIMER_TICKS_PER_MS
    mcr p15, 0, sp, c14, c3, 0 /* CNTV_TVAL */
    subs pc, lr, #4
end_function timer_stub

/* user_enter(count, code) returns when the code traps to user_exit_stub. */
begin_function user_enter
    CFI(.cfi_startproc)
    mov r2, lr /* the user code leaves it alone */
    CFI(.cfi_register lr, r2)
    mov r3, #MODE_USER | INTERRUPTS_OFF
    msr spsr_cxsf, r3
    movs pc, r1
    CFI(.cfi_endproc)
end_function user_enter

begin_function user_exit_stub
    CFI(.cfi_startproc)
    CFI(.cfi_register lr, r2)
    bx r2
    CFI(.cfi_endproc)
end_function user_exit_stub

/* Unwind tables name these, but nothing here throws. */
    .globl __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1
    .set __aeabi_unwind_cpp_pr0, 0
    .set __aeabi_unwind_cpp_pr1, 0

    .section .rodata
    .balign 4
    .globl user_program
    .hidden user_program
user_program:
    mov r1, r11
    mov r3, r7
    mov r11, #0
    mov r7, #0
1:  subs r0, #1
    bne 1b
    mov r11, r1
    mov r7, r3
    svc #0

    .bss
    .balign 0x4000
    .globl page_level1
    .hidden page_level1
page_level1:
    .skip 0x4000
stacks:
    .skip STACK_SIZE * MAX_CPUS
