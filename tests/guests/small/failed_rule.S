// hide(function, slot) calls a function while its own return address and stack pointer exist only
// inverted, in `slot`. It has a caller, but no rule can say which. RULE selects one that tries.
#include "assembly.inc"

#define NO_RULE 0
#define LOST_REGISTER 1
#define UNMAPPED_MEMORY 2
#define UNKNOWN_OPERATION 3

.text
function hide
    open_frame
    COPY(KEPT, ARG1)
    LOAD(TEMP, SP, WORD)
    INVERT(TEMP)
    STORE(TEMP, KEPT, 0)
    STORE(TEMP, SP, WORD)
    COPY(TEMP, SP)
    INVERT(TEMP)
    STORE(TEMP, KEPT, WORD)
    COPY(SP, KEPT)
    CFI(.cfi_remember_state)
#if RULE == LOST_REGISTER
    .cfi_def_cfa TEMP, 2 * WORD
#elif RULE == UNMAPPED_MEMORY
    .cfi_escape 0x0f, 5, 0x0c, 0, 0, 0, 0xe0 // The CFA is DW_OP_const4u 0xe0000000.
#elif RULE == UNKNOWN_OPERATION
    .cfi_escape 0x0f, 1, 0xef
#endif
    CALL_THROUGH(ARG0)
    LOAD(TEMP, KEPT, WORD)
    INVERT(TEMP)
    COPY(SP, TEMP)
    LOAD(TEMP, KEPT, 0)
    INVERT(TEMP)
    STORE(TEMP, SP, WORD)
    CFI(.cfi_restore_state)
    close_frame
    LEAVE
end_function hide
