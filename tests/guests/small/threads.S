// The context switch of threads.c. WITH_CFI gives it the rule of a leaf function, which an
// assembler's macros often do, and which is false half of the way.
#include "assembly.inc"

#if defined(__x86_64__)
#define CALLEE_SAVED %rbx, %rbp, %r12, %r13, %r14, %r15
#elif defined(__i386__)
#define CALLEE_SAVED %ebx, %ebp, %esi, %edi
#elif defined(__aarch64__)
#define CALLEE_SAVED x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29
#elif defined(__arm__)
#define CALLEE_SAVED r4, r5, r6, r7, r8, r9, r10, r11
#else
#define CALLEE_SAVED s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
#endif

.text

// switch_context(from, to)
function switch_context
#ifdef X86
    LOAD(TEMP, SP, 0)
    STORE(TEMP, ARG0, 0)
#else
    STORE(RETURN, ARG0, 0)
#endif
    COPY(TEMP, SP)
    STORE(TEMP, ARG0, WORD)
    .set .Lslot, 2 * WORD
    .irp saved, CALLEE_SAVED
    STORE(\saved, ARG0, .Lslot)
    .set .Lslot, .Lslot + WORD
    .endr
    NEW_BLOCK

#ifndef X86
    LOAD(RETURN, ARG1, 0)
    NEW_BLOCK
#endif
    LOAD(TEMP, ARG1, WORD)
    COPY(SP, TEMP)
    NEW_BLOCK
    .set .Lslot, 2 * WORD
    .irp saved, CALLEE_SAVED
    LOAD(\saved, ARG1, .Lslot)
    .set .Lslot, .Lslot + WORD
    .endr
#ifdef X86
    LOAD(TEMP, ARG1, 0)
    STORE(TEMP, SP, 0)
#endif
    NEW_BLOCK
    LEAVE
end_function switch_context

function thread_stub
    CFI(.cfi_undefined RETURN)
    CALL(first_thread)
1:  JUMP(1b)
end_function thread_stub
