// Code that never runs, and directly follows the functions of no_return.c.
#include "assembly.inc"

.section .text.ordered.2, "ax"
function stub
    open_frame
    CALL(handler)
    close_frame
#if defined(__x86_64__)
    iretq
#elif defined(__i386__)
    iret
#elif defined(__aarch64__)
    eret
#elif defined(__arm__)
    subs pc, lr, 4
#else
    mret
#endif
end_function stub

.section .text.ordered.4, "ax"
function handler
    LEAVE
end_function handler
