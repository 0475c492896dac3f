// In machine mode, or with SUPERVISOR under OpenSBI.
#include "crash.h"

#ifdef SUPERVISOR
#define CSR(name) s##name
#else
#define CSR(name) m##name
#endif

function _start
    lla sp, stack_top
    li s0, 0
#if HANDLER == HANDLER_NONE
    csrw CSR(tvec), zero
#else
    lla t0, handler
    csrw CSR(tvec), t0
#endif
    call guest_main
    j .
end_function _start

function survive_a_fault
    .word 0
    ret
end_function survive_a_fault

.balign 4
function handler
#if HANDLER == HANDLER_HANG
    j handler
#elif HANDLER == HANDLER_PANIC
    call panic
#elif HANDLER == HANDLER_SKIP
    csrr t0, CSR(epc)
    addi t0, t0, 4
    csrw CSR(epc), t0
#elif HANDLER == HANDLER_FAULTS
    li t1, BAD_ADDRESS
    sw zero, 0(t1)
#endif
    CSR(ret)
end_function handler
