// Macros that let one assembly source serve every CPU. The destination comes first.
//   SP, RETURN    the stack pointer, and the return address's column in CFI
//   ARG0, ARG1    the first arguments
//   KEPT          a callee-saved register that is not the frame pointer
//   TEMP          a caller-saved register

#if defined(__x86_64__)
#define WORD 8
#define SP %rsp
#define RETURN %rip
#define ARG0 %rdi
#define ARG1 %rsi
#define KEPT %rbx
#define TEMP %rcx
#elif defined(__i386__)
#define WORD 4
#define SP %esp
#define RETURN %eip
#define ARG0 %eax
#define ARG1 %edx
#define KEPT %ebx
#define TEMP %ecx
#elif defined(__aarch64__)
#define WORD 8
#define SP sp
#define RETURN x30
#define ARG0 x0
#define ARG1 x1
#define KEPT x19
#define TEMP x9
#elif defined(__arm__)
#define WORD 4
#define SP sp
#define RETURN lr
#define ARG0 r0
#define ARG1 r1
#define KEPT r4
#define TEMP r3
#else
#define WORD __SIZEOF_POINTER__
#define SP sp
#define RETURN ra
#define ARG0 a0
#define ARG1 a1
#define KEPT s1
#define TEMP t1
#endif

#if defined(__x86_64__) || defined(__i386__)
#define X86 1
#define COPY(to, from) mov from, to
#define ADD(to, number) add $(number), to
#define SUBTRACT(to, from) sub from, to
#define INVERT(register) not register
#define LOAD(to, base, offset) mov (offset)(base), to
#define STORE(from, base, offset) mov from, (offset)(base)
#define JUMP(label) jmp label
#define CALL(label) call label
#define CALL_THROUGH(register) call *register
#define PUSH_FRAME push KEPT
#define POP_FRAME pop KEPT
#define LEAVE ret
#elif defined(__riscv)
#define COPY(to, from) mv to, from
#define ADD(to, number) addi to, to, number
#define SUBTRACT(to, from) sub to, to, from
#define INVERT(register) not register, register
#if WORD == 8
#define LOAD(to, base, offset) ld to, (offset)(base)
#define STORE(from, base, offset) sd from, (offset)(base)
#else
#define LOAD(to, base, offset) lw to, (offset)(base)
#define STORE(from, base, offset) sw from, (offset)(base)
#endif
#define JUMP(label) j label
#define CALL(label) call label
#define CALL_THROUGH(register) jalr register
#define PUSH_FRAME ADD(sp, -2 * WORD); STORE(ra, sp, WORD); STORE(KEPT, sp, 0)
#define POP_FRAME LOAD(KEPT, sp, 0); LOAD(ra, sp, WORD); ADD(sp, 2 * WORD)
#define LEAVE ret
#else
#define COPY(to, from) mov to, from
#define ADD(to, number) add to, to, number
#define SUBTRACT(to, from) sub to, to, from
#define INVERT(register) mvn register, register
#define LOAD(to, base, offset) ldr to, [base, (offset)]
#define STORE(from, base, offset) str from, [base, (offset)]
#define JUMP(label) b label
#define CALL(label) bl label
#ifdef __aarch64__
#define CALL_THROUGH(register) blr register
#define PUSH_FRAME stp KEPT, x30, [sp, -16]!
#define POP_FRAME ldp KEPT, x30, [sp], 16
#define LEAVE ret
#else
#define CALL_THROUGH(register) blx register
#define PUSH_FRAME push {KEPT, lr}
#define POP_FRAME pop {KEPT, lr}
#define LEAVE bx lr
#endif
#endif

// A sample is taken where a translation block starts. This starts one, so that the state between
// two instructions is sampled too.
#define NEW_BLOCK JUMP(99f); 99:

#ifdef WITH_CFI
#define CFI(...) __VA_ARGS__
.cfi_sections .debug_frame
#else
#define CFI(...)
#endif

#ifdef __arm__
.syntax unified
#ifdef __thumb__
.thumb
#endif
#endif

.macro function name
    .globl \name
    .type \name, %function
\name:
    CFI(.cfi_startproc)
.endm

.macro end_function name
    CFI(.cfi_endproc)
    .size \name, . - \name
.endm

// A frame of two words: KEPT, and the return address above it.
.macro open_frame
    PUSH_FRAME
    CFI(.cfi_def_cfa_offset 2 * WORD; .cfi_offset KEPT, -2 * WORD; .cfi_offset RETURN, -WORD)
    NEW_BLOCK
.endm

.macro close_frame
    POP_FRAME
#ifdef X86
    CFI(.cfi_def_cfa_offset WORD; .cfi_restore KEPT)
#else
    CFI(.cfi_def_cfa_offset 0; .cfi_restore KEPT; .cfi_restore RETURN)
#endif
    NEW_BLOCK
.endm
