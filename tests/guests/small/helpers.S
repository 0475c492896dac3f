// Helpers that call ARG0 while their frame cannot be found from the stack pointer.
// WITH_CFI gives them complete and correct rules.
#include "assembly.inc"

#if defined(__x86_64__)
#define DWARF_SP 7
#elif defined(__i386__)
#define DWARF_SP 4
#elif defined(__aarch64__)
#define DWARF_SP 31
#elif defined(__arm__)
#define DWARF_SP 13
#else
#define DWARF_SP 2
#endif

.text

.macro keep_sp
    open_frame
    COPY(KEPT, SP)
    CFI(.cfi_def_cfa_register KEPT)
    NEW_BLOCK
.endm

.macro call_and_restore_sp
    NEW_BLOCK
    CALL_THROUGH(ARG0)
    COPY(SP, KEPT)
    CFI(.cfi_def_cfa_register SP)
    NEW_BLOCK
    close_frame
    LEAVE
.endm

// On the stack whose top is ARG1.
function call_on_stack
    keep_sp
    COPY(SP, ARG1)
    call_and_restore_sp
end_function call_on_stack

// ARG1 bytes further down the same stack.
function call_further_down
    keep_sp
    SUBTRACT(SP, ARG1)
    call_and_restore_sp
end_function call_further_down

// On the stack whose top is ARG1, where it saves the old stack pointer, as Linux does for IRQs.
function call_on_linked_stack
    open_frame
    COPY(TEMP, SP)
    ADD(ARG1, -16)
    STORE(TEMP, ARG1, 0)
    COPY(SP, ARG1)
    // DW_CFA_def_cfa_expression: DW_OP_breg(sp) 0, DW_OP_deref, DW_OP_plus_uconst 2 * WORD
    CFI(.cfi_escape 0x0f, 5, 0x70 + DWARF_SP, 0, 0x06, 0x23, 2 * WORD)
    NEW_BLOCK
    CALL_THROUGH(ARG0)
    LOAD(TEMP, SP, 0)
    COPY(SP, TEMP)
    CFI(.cfi_def_cfa SP, 2 * WORD)
    NEW_BLOCK
    close_frame
    LEAVE
end_function call_on_linked_stack

// With the return address in KEPT, and no longer on the stack.
function call_keeping_return
    open_frame
    LOAD(KEPT, SP, WORD)
    CFI(.cfi_register RETURN, KEPT)
    STORE(ARG1, SP, WORD)
    NEW_BLOCK
    CALL_THROUGH(ARG0)
    STORE(KEPT, SP, WORD)
    CFI(.cfi_offset RETURN, -WORD)
    NEW_BLOCK
    close_frame
    LEAVE
end_function call_keeping_return
