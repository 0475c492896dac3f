// The vectors and stubs of a 32-bit Cortex-A. A stub stays on its own mode's banked stack or, with
// SRS, moves to the supervisor's. With USER, the guest runs in user mode. With TIMER, it takes
// the interrupts of timer.c instead of the traps of aarch32_traps.c.
#include "assembly.inc"

#define MODE_USER 0x10
#define MODE_IRQ 0x12
#define MODE_SUPERVISOR 0x13
#define MODE_UNDEFINED 0x1b
#define MODE_SYSTEM 0x1f

.text
.arm

function set_up
#ifdef TIMER
    push {r4, lr}
    bl set_up_timer
    pop {r4, lr}
#endif
    adr r0, vectors
    mcr p15, 0, r0, c12, c0, 0 // VBAR
    cps MODE_IRQ
    ldr sp, =irq_stack_top
    cps MODE_UNDEFINED
    ldr sp, =undefined_stack_top
    cps MODE_SUPERVISOR
    mov r0, sp
    mov r1, lr
    cpsie i
#ifdef USER
    ldr sp, =supervisor_stack_top
    cps MODE_SYSTEM
    mov sp, r0
    cps MODE_USER
#endif
    bx r1
.ltorg
end_function set_up

.balign 32
function vectors
    b .
#ifdef TIMER
    .rept 5
    b .
    .endr
    b irq_stub
#else
    b undefined_stub
    b svc_stub
#endif
end_function vectors

// `ahead` is how far lr points past the instruction at which the interrupted code goes on.
// A stub whose handler takes traps itself `nests`, and keeps SPSR on the stack.
.macro stub name, handler, ahead=0, nests=0
function \name
    .if \ahead
    sub lr, lr, \ahead
    NEW_BLOCK
    .endif
#ifdef SRS
    srsdb sp!, MODE_SUPERVISOR
    NEW_BLOCK
    cps MODE_SUPERVISOR
    NEW_BLOCK
    push {r0-r3, r12, lr}
    NEW_BLOCK
    bl \handler
    pop {r0-r3, r12, lr}
    NEW_BLOCK
    rfeia sp!
#else
    push {r0-r3, r12, lr}
    NEW_BLOCK
    .if \nests
    mrs r0, spsr
    push {r0, r1}
    bl \handler
    pop {r0, r1}
    msr spsr_cxsf, r0
    .else
    bl \handler
    .endif
    .if \ahead
    pop {r0-r3, r12, lr}
    NEW_BLOCK
    movs pc, lr
    .else
    ldm sp!, {r0-r3, r12, pc}^
    .endif
#endif
end_function \name
.endm

#ifdef TIMER
stub irq_stub, on_tick, ahead=4
#else
stub undefined_stub, on_undefined
stub svc_stub, on_svc, nests=1
#endif

.bss
    .balign 16
    .skip 4096
irq_stack_top:
    .skip 4096
undefined_stack_top:
    .skip 4096
supervisor_stack_top:
