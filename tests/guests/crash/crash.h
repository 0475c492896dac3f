// The choices of the crashing guest, for C and assembly.
#define FAULT_ILLEGAL 1
#define FAULT_STORE 2          // to BAD_ADDRESS
#define FAULT_CALL 3           // of BAD_ADDRESS
#define FAULT_SURVIVED 4       // a handler skips the instruction, and the guest spins in panic()
#define FAULT_THEN_INTERRUPT 5 // the same, but then it hangs in an interrupt's handler
#define FAULT_SMASH 6          // no fault: on x86 it spoils its return address, and spins

#define HANDLER_NONE 1   // the vectors are as after a reset
#define HANDLER_HANG 2   // jumps to itself
#define HANDLER_PANIC 3  // calls panic()
#define HANDLER_RETURN 4 // goes back to the instruction that faulted
#define HANDLER_SKIP 5   // goes on after it
#define HANDLER_FAULTS 6 // stores to BAD_ADDRESS

#if defined(__riscv)
#define BAD_ADDRESS 0x00f00000
#define ILLEGAL "unimp"
#elif defined(__arm__) || defined(__aarch64__)
#define BAD_ADDRESS 0x7f000000
#define ILLEGAL "udf #0"
#else
#define BAD_ADDRESS 0x7f000000
#define ILLEGAL "ud2"
#endif

#ifdef __ASSEMBLER__
// clang-format off
.macro function name
    .globl \name
    .type \name, %function
\name:
.endm

.macro end_function name
    .size \name, . - \name
.endm

.bss
.balign 16
    .skip 8192
handler_stack_top:
    .skip 8192
stack_top:
.section .text.boot, "ax"
// clang-format on
#endif
