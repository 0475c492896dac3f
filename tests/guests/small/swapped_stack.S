// A RISC-V stub that tells a trap from the kernel by swapping sp with a zero in mscratch. It swaps
// them back, and goes on in another function on the same stack.
#include "assembly.inc"

    .text
    .balign 4
function trap_stub
    csrrw sp, mscratch, sp
    bnez sp, 1f
    csrrw sp, mscratch, sp
    j from_kernel
1:  j 1b
end_function trap_stub

// The caller of `ecall` expects to lose the other registers that a call may change.
function from_kernel
    ADD(sp, -4 * WORD)
    STORE(ra, sp, WORD)
    csrr t0, mepc
    addi t0, t0, 4
    STORE(t0, sp, 0)
    call on_trap
    LOAD(t0, sp, 0)
    csrw mepc, t0
    LOAD(ra, sp, WORD)
    ADD(sp, 4 * WORD)
    mret
end_function from_kernel
