/* For the start-up files: unwind rules that are emitted only where the variant has them. */
#if defined(GUEST_EH_FRAME) || defined(GUEST_DEBUG_FRAME)
#define CFI(...) __VA_ARGS__
#else
#define CFI(...)
#endif

#ifdef GUEST_DEBUG_FRAME
    .cfi_sections .debug_frame
#endif

.macro begin_function name
    .globl \name
    .hidden \name
    .type \name, %function
\name:
#ifdef GUEST_FALSE_CFI
    /* Rules that stay as they are at a function's start, whatever the stub pushes. */
    .ifc \name,fault_stub
    .cfi_startproc
    .endif
#endif
.endm

.macro end_function name
#ifdef GUEST_FALSE_CFI
    .ifc \name,fault_stub
    .cfi_endproc
    .endif
#endif
    .size \name, . - \name
.endm

    .section .note.GNU-stack, "", %progbits
