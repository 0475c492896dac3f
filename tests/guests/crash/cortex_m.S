#include "crash.h"

.syntax unified
    .word stack_top, _start
.rept 14
#if HANDLER == HANDLER_NONE
    .word 0
#else
    .word handler
#endif
.endr

function _start
    movs r7, #0
    bl guest_main
    b .
end_function _start

function survive_a_fault
    udf #0
    bx lr
end_function survive_a_fault

function handler
#if HANDLER == HANDLER_HANG
    b handler
#elif HANDLER == HANDLER_PANIC
    push {r7, lr}
    bl panic
#elif HANDLER == HANDLER_SKIP
    ldr r0, [sp, #24]
    adds r0, #2
    str r0, [sp, #24]
#elif HANDLER == HANDLER_FAULTS
    udf #0
#endif
    bx lr
end_function handler
