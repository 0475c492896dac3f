// The stubs for paged_mode.c. The machine's keeps its stack pointer in mscratch, as firmware does.
#undef WITH_CFI
#include "assembly.inc"

.macro each_register operation
    .set offset, 0
    .irp register, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7
    \operation \register, offset(sp)
    .set offset, offset + WORD
    .endr
.endm

.text
.balign 4
function tick_stub
    csrrw sp, mscratch, sp
    ADD(sp, -16 * WORD)
    each_register sd
    CALL(on_tick)
    each_register ld
    ADD(sp, 16 * WORD)
    csrrw sp, mscratch, sp
    mret
end_function tick_stub

.balign 4
function breakpoint_stub
    ADD(sp, -16 * WORD)
    each_register sd
    csrr t0, sepc
    ADD(t0, 4)
    csrw sepc, t0
    CALL(on_breakpoint)
    each_register ld
    ADD(sp, 16 * WORD)
    sret
end_function breakpoint_stub
