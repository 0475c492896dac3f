/* From the firmware to guest_main in the high half; the ways into and out of the kernel. */
#include "assembly.inc"
#include "layout.h"

#if WORD == 8
#define LOAD ld
#define STORE sd
#else
#define LOAD lw
#define STORE sw
#endif

#define STATUS_SPP 0x100
#define STATUS_MPP_SUPERVISOR 0x800
#define MACHINE_SOFTWARE_INTERRUPT 0x8
#define CSR_MENVCFGH 0x31a

    .section .text.start, "ax"
/* Each hart enters here, with its id in a0. The first also has the device tree in a1. */
begin_function _start
    CFI(.cfi_startproc)
    CFI(.cfi_undefined ra)
#ifdef NO_FIRMWARE
    beqz a0, 2f
    csrwi mie, MACHINE_SOFTWARE_INTERRUPT
1:  wfi
    csrr t0, mip
    andi t0, t0, MACHINE_SOFTWARE_INTERRUPT
    beqz t0, 1b
    csrw mie, zero
    /* The supervisor gets all memory, traps and counters, and a timer of its own. */
2:  li t0, -1
    csrw pmpaddr0, t0
    csrwi pmpcfg0, 0x1f
    csrw medeleg, t0
    csrw mideleg, t0
    csrw mcounteren, t0
    li t0, 0x80000000
    csrs CSR_MENVCFGH, t0
    li t0, STATUS_MPP_SUPERVISOR
    csrw mstatus, t0
    lla t0, .Lsupervisor
    csrw mepc, t0
    mret
#else
    /* OpenSBI boots on any hart. That one hands over to hart 0, and stops. */
    lla t0, device_tree
    LOAD t1, (t0)
    bnez t1, 1f
    STORE a1, (t0)
    beqz a0, 1f
2:  li a0, 0
    lla a1, _start
    li a6, SBI_HART_START
    li a7, SBI_HART_STATE
    ecall
    bnez a0, 2b
    li a6, SBI_HART_STOP
    ecall
1:  LOAD a1, (t0)
#endif

.Lsupervisor:
    li t0, MAX_CPUS
    bgeu a0, t0, 2f
    mv s1, a0
    addi t0, a0, 1
    li t1, STACK_SIZE
    mul t0, t0, t1
    lla sp, stacks
    add sp, sp, t0
    li s0, 0
    call machine_init
    csrw satp, a0
    sfence.vma
    li t1, HIGH_HALF - RAM_ADDRESS
    add sp, sp, t1
    lla t0, 1f
    add t1, t1, t0
    jr t1
1:  lla t0, fault_stub
    csrw stvec, t0
    lla t0, cpus_started
    li t1, 1
    amoadd.w zero, t1, (t0)
    mv a0, s1
    call guest_main
2:  wfi
    j 2b
    CFI(.cfi_endproc)
end_function _start

.macro each_caller_saved operation
    .set .Lslot, 0
    .irp register, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7
    \operation \register, .Lslot(sp)
    .set .Lslot, .Lslot + WORD
    .endr
.endm

    .text
    .balign 4
begin_function fault_stub
    addi sp, sp, -20 * WORD
    each_caller_saved STORE
    csrr t0, sepc
    STORE t0, 16 * WORD(sp)
    csrr t0, sstatus
    STORE t0, 17 * WORD(sp)
    call fault_handle
    LOAD t0, 17 * WORD(sp)
    csrw sstatus, t0
    LOAD t0, 16 * WORD(sp)
    csrw sepc, t0
    each_caller_saved LOAD
    addi sp, sp, 20 * WORD
    sret
end_function fault_stub

/* user_enter(count, code) returns when the code traps to user_exit_stub. It leaves ra alone. */
begin_function user_enter
    CFI(.cfi_startproc)
    lla t0, user_exit_stub
    csrrw a2, stvec, t0
    csrw sepc, a1
    li t0, STATUS_SPP
    csrc sstatus, t0
    sret
    CFI(.cfi_endproc)
end_function user_enter

    .balign 4
begin_function user_exit_stub
    CFI(.cfi_startproc)
    csrw stvec, a2
    ret
    CFI(.cfi_endproc)
end_function user_exit_stub

    .section .rodata
    .balign 4
    .globl user_program
    .hidden user_program
user_program:
    mv a1, s0
    li s0, 0
1:  addi a0, a0, -1
    bnez a0, 1b
    mv s0, a1
    ecall

    .bss
    .balign 4096
stacks:
    .skip STACK_SIZE * MAX_CPUS
device_tree:
    .skip WORD
    .globl cpus_started
    .hidden cpus_started
cpus_started:
    .skip 4
