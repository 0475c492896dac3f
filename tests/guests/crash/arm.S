#include "crash.h"

#define MODE_SUPERVISOR 0x13
#define MODE_ABORT 0x17
#define MODE_UNDEFINED 0x1b

function _start
    cps #MODE_ABORT
    ldr sp, =handler_stack_top
    cps #MODE_UNDEFINED
    ldr sp, =handler_stack_top
    cps #MODE_SUPERVISOR
    ldr sp, =stack_top
    mov r11, #0
#if HANDLER != HANDLER_NONE
    adr r0, vectors
    mcr p15, 0, r0, c12, c0, 0
#endif
    bl guest_main
    b .
end_function _start

function survive_a_fault
    udf #0
    bx lr
end_function survive_a_fault

.balign 32
function vectors
.rept 8
    ldr pc, handler_address
.endr
end_function vectors
handler_address:
    .word handler

function handler
#if HANDLER == HANDLER_HANG
    b handler
#elif HANDLER == HANDLER_PANIC
    bl panic
#elif HANDLER == HANDLER_SKIP
    movs pc, lr
#elif HANDLER == HANDLER_FAULTS
    mov r12, #BAD_ADDRESS
    str r12, [r12]
#endif
    // For an undefined instruction.
    subs pc, lr, #4
end_function handler
