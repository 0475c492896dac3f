#include "crash.h"

#define GIC_DISTRIBUTOR 0x08000000
#define GIC_CPU 0x08010000

function _start
    ldr x0, =stack_top
    mov sp, x0
    mov x29, #0
#if HANDLER != HANDLER_NONE
    adr x0, vectors
    msr vbar_el1, x0
#endif
    bl guest_main
    b .
end_function _start

function survive_a_fault
    udf #0
    ret
end_function survive_a_fault

// Sends software interrupt 0 to this CPU.
function raise_interrupt
    mov x0, #GIC_DISTRIBUTOR
    mov x1, #GIC_CPU
    mov w2, #1
    str w2, [x0]
    str w2, [x1]
    mov w2, #0xff
    str w2, [x1, #4]
    mov w2, #0x2000000
    str w2, [x0, #0xf00]
    msr daifclr, #2
    b .
end_function raise_interrupt

.balign 2048
function vectors
.rept 4
    b handler
    .balign 128
    .rept 3
    b interrupt_handler
    .balign 128
    .endr
.endr
end_function vectors

function interrupt_handler
    b interrupt_handler
end_function interrupt_handler

function handler
#if HANDLER == HANDLER_HANG
    b handler
#elif HANDLER == HANDLER_PANIC
    bl panic
#elif HANDLER == HANDLER_SKIP
    mrs x9, elr_el1
    add x9, x9, #4
    msr elr_el1, x9
#elif HANDLER == HANDLER_FAULTS
    mov x10, #BAD_ADDRESS
    str wzr, [x10]
#endif
    eret
end_function handler
