/* The ways into and out of the kernel: what entry.S offers, and the functions that it calls. */
#pragma once

#include <stdint.h>

#include "loader/boot_info.h"

#define VECTOR_PAGE_FAULT 14
#define VECTOR_TIMER 32
#define VECTOR_SPURIOUS 39
#define VECTOR_COUNT 40

/* The interrupted code's registers, as they lie on the stack. */
struct trap_frame {
    uint64_t r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax;
    uint64_t vector, error_code;
    uint64_t rip, cs, rflags, rsp, ss;
};

extern const uint64_t entry_by_vector[VECTOR_COUNT];
extern char entry_stack_top[]; /* The stack for traps and system calls from ring 3. */
void entry_syscall(void);

/* Runs `program` in ring 3 until entry_leave_user() is called, and returns that call's status. */
uint64_t entry_run_user(void (*program)(void), uint64_t stack_top);
_Noreturn void entry_leave_user(uint64_t status);

_Noreturn void kernel_main(struct boot_info *boot);
void trap_handle(struct trap_frame *frame);
void trap_handle_syscall(struct trap_frame *frame);

/* Saves the registers, and exchanges the stack pointer with `*other`. */
void entry_switch_stacks(uint64_t **other);
