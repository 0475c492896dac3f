// Arm and Thumb functions that call each other. A conditional call cannot change the encoding, so
// the linker leads it through a veneer.
#include "assembly.inc"

.text
.thumb

function thumb_leaf
    NEW_BLOCK
    bx lr
end_function thumb_leaf

// Read as Arm code, each of these calls is a load of the pc, and some are returns from a trap.
function thumb_caller
    open_frame
    .rept 40
    blx arm_leaf
    NEW_BLOCK
    .endr
    pop.w {r4, pc}
end_function thumb_caller

.arm
.balign 4

function arm_leaf
    NEW_BLOCK
    bx lr
end_function arm_leaf

function arm_caller
    open_frame
    .rept 10
    cmp r0, r0
    bleq thumb_leaf
    .endr
    cmp r0, r0
    bleq thumb_caller
    blx thumb_caller
    pop {r4, pc}
end_function arm_caller

function guest_main
    open_frame
1:  bl arm_caller
    b 1b
end_function guest_main
