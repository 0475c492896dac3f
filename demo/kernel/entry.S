/*
 * The ways into and out of the kernel. As in most kernels, the stubs save registers and call C
 * without making a frame record or describing themselves to an unwinder.
 */
#include "kernel/segments.h"

#define USER_FLAGS 0x202
#define STACK_SIZE 16384
#define ERROR_CODE_VECTORS 0x227d00 /* A bit for each trap that pushes an error code. */

.macro function name
    .globl \name
    .type \name, @function
\name:
.endm

.macro end_function name
    .size \name, . - \name
.endm

.macro save_registers
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    push %\register
    .endr
.endm

.macro restore_registers
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
    pop %\register
    .endr
.endm

    .text
function kernel_start
    lea boot_stack_top(%rip), %rsp
    xor %ebp, %ebp
    call kernel_main
    ud2
end_function kernel_start

    .data
    .balign 8
    .globl entry_by_vector
entry_by_vector:

    .text
function entry_vectors
    .set .Lvector, 0
    .rept 40
1:
    .if !((ERROR_CODE_VECTORS >> .Lvector) & 1)
    push $0
    .endif
    push $.Lvector
    jmp entry_trap
    .pushsection .data
    .quad 1b
    .popsection
    .set .Lvector, .Lvector + 1
    .endr
end_function entry_vectors

function entry_trap
    save_registers
    cld
    mov %rsp, %rdi
    call trap_handle
    restore_registers
    add $16, %rsp
    iretq
end_function entry_trap

/* syscall switches no stack and pushes nothing, so this builds the frame that a trap has. */
function entry_syscall
    mov %rsp, user_rsp(%rip)
    lea entry_stack_top(%rip), %rsp
    push $SEGMENT_USER_DATA
    push user_rsp(%rip)
    push %r11
    push $SEGMENT_USER_CODE
    push %rcx
    push $0
    push $0
    save_registers
    mov %rsp, %rdi
    call trap_handle_syscall
    restore_registers
    mov 40(%rsp), %rsp
    sysretq
end_function entry_syscall

function entry_run_user
    save_registers
    mov %rsp, kernel_rsp(%rip)
    sub $8, %rsi /* The stack is zeroed, so the program's return address is 0. */
    push $SEGMENT_USER_DATA
    push %rsi
    push $USER_FLAGS
    push $SEGMENT_USER_CODE
    push %rdi
    xor %ebp, %ebp
    iretq
end_function entry_run_user

function entry_leave_user
    mov kernel_rsp(%rip), %rsp
    mov %rdi, 14 * 8(%rsp) /* The saved rax. */
    restore_registers
    ret
end_function entry_leave_user

function entry_switch_stacks
    save_registers
    mov (%rdi), %rax
    mov %rsp, (%rdi)
    mov %rax, %rsp
    restore_registers
    ret
end_function entry_switch_stacks

    .bss
    .balign 16
user_rsp:
    .skip 8
kernel_rsp:
    .skip 8
    .skip STACK_SIZE
boot_stack_top:
    .skip STACK_SIZE
    .globl entry_stack_top
entry_stack_top:
