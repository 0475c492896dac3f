/* From QEMU's loader to guest_main in a window; the ways into and out of the kernel. */
#include "assembly.inc"
#include "layout.h"

#define CRMD_PAGED 0xb0
#define WINDOW_CACHED 0x11
#define WINDOW_UNCACHED 0x01
#define IPI_INTERRUPT 0x1000
#define PRIVILEGE_USER 3

.macro csr_put name, value
    li.d $t0, \value
    csrwr $t0, \name
.endm

    .section .text.start, "ax"
/* QEMU 7.2 starts every CPU here, and later ones keep the others in a loop like this one. */
begin_function _start
    CFI(.cfi_startproc)
    CFI(.cfi_undefined 1)
    csrrd $s0, CSR_CPUID
    beqz $s0, 2f
    csr_put CSR_ECFG, IPI_INTERRUPT
    li.d $t1, -1
    li.d $a0, IPI_ENABLE
    iocsrwr.w $t1, $a0
    li.d $a0, IPI_MAILBOX
1:  iocsrrd.w $t0, $a0
    bnez $t0, 2f
    idle 0
    b 1b
2:  csrwr $zero, CSR_ECFG
    li.d $t0, MAX_CPUS
    bgeu $s0, $t0, 3f
    addi.d $t0, $s0, 1
    li.d $t1, STACK_SIZE
    mul.d $t0, $t0, $t1
    la.pcrel $sp, stacks
    add.d $sp, $sp, $t0
    move $fp, $zero
    move $a0, $s0
    bl machine_init
    la.pcrel $t0, .Lrefill
    csrwr $t0, CSR_TLBRENTRY
    csr_put CSR_DMW0, WINDOW_CACHED
    csr_put CSR_DMW1, HIGH_HALF + WINDOW_CACHED
    csr_put CSR_CRMD, CRMD_PAGED
    li.d $t1, HIGH_HALF
    add.d $sp, $sp, $t1
    la.pcrel $t0, 1f
    add.d $t1, $t1, $t0
    jr $t1
1:  csr_put CSR_DMW0, UNCACHED + WINDOW_UNCACHED
    la.pcrel $t0, fault_stub
    csrwr $t0, CSR_EENTRY
    la.pcrel $t0, cpus_started
    li.d $t1, 1
    amadd.w $zero, $t1, $t0
    move $a0, $s0
    bl guest_main
3:  idle 0
    b 3b
    CFI(.cfi_endproc)
end_function _start

.macro each_caller_saved operation
    .set .Lslot, 0
    .irp number, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20
    \operation $r\number, $sp, .Lslot
    .set .Lslot, .Lslot + 8
    .endr
.endm

/* Each entry needs a page of its own. A miss in the TLB counts as this stub's too. */
    .text
    .balign 4096
begin_function fault_stub
    addi.d $sp, $sp, -20 * 8
    each_caller_saved st.d
    csrrd $t0, CSR_ERA
    st.d $t0, $sp, 18 * 8
    csrrd $t0, CSR_PRMD
    st.d $t0, $sp, 19 * 8
    bl fault_handle
    ld.d $t0, $sp, 19 * 8
    csrwr $t0, CSR_PRMD
    ld.d $t0, $sp, 18 * 8
    csrwr $t0, CSR_ERA
    each_caller_saved ld.d
    addi.d $sp, $sp, 20 * 8
    ertn

    .balign 4096
.Lrefill:
    csrwr $t0, CSR_TLBRSAVE
    csrrd $t0, CSR_PGD
    lddir $t0, $t0, 3
    lddir $t0, $t0, 1
    ldpte $t0, 0
    ldpte $t0, 1
    tlbfill
    csrrd $t0, CSR_TLBRSAVE
    ertn
end_function fault_stub

/* user_enter(count, code) returns when the code traps to user_exit_stub. It leaves ra alone. */
begin_function user_enter
    CFI(.cfi_startproc)
    la.pcrel $a2, user_exit_stub
    csrwr $a2, CSR_EENTRY
    csrwr $a1, CSR_ERA
    csr_put CSR_PRMD, PRIVILEGE_USER
    ertn
    CFI(.cfi_endproc)
end_function user_enter

    .balign 4096
begin_function user_exit_stub
    CFI(.cfi_startproc)
    csrwr $a2, CSR_EENTRY
    ret
    CFI(.cfi_endproc)
end_function user_exit_stub

    .section .rodata
    .balign 4
    .globl user_program
    .hidden user_program
user_program:
    move $a1, $fp
    move $fp, $zero
1:  addi.d $a0, $a0, -1
    bnez $a0, 1b
    move $fp, $a1
    syscall 0

    .bss
    .balign 4096
stacks:
    .skip STACK_SIZE * MAX_CPUS
    .globl cpus_started
    .hidden cpus_started
cpus_started:
    .skip 4
