/* Starts as boot loaders do: it moves itself, and goes on in a function with a stack of its own. */
#include "assembly.inc"

#define FIRST_STACK 0x40180000
#define SECOND_STACK 0x40190000
#define STALE_FRAME 0x40100000 /* zeros */

#ifdef __aarch64__
#define FIRST x0
#define SECOND x1
#define FRAME x29
#define JUMP br
#define POINTER .quad
#else
#define FIRST r0
#define SECOND r1
#define FRAME r11
#define JUMP bx
#define POINTER .word
#endif

    .section .text.start, "ax"
begin_function _start
    ldr FIRST, =FIRST_STACK
    mov sp, FIRST
    bl loader_move
    adr SECOND, loader_main
    add FIRST, FIRST, SECOND
    JUMP FIRST
end_function _start

begin_function loader_main
    ldr FIRST, =SECOND_STACK
    mov sp, FIRST
    /* The frame pointer is not cleared, and leads to no caller. */
    ldr FRAME, =STALE_FRAME
    ldr FIRST, =STALE_FRAME + 0x1000
    str FIRST, [FRAME, #__SIZEOF_POINTER__]
#ifdef __arm__
    /* A call that does not look like one, so nothing seems to lead to what follows. */
    adr lr, 1f
    b loader_prepare
#endif
1:  bl loader_prepare
    /* The link register still holds the return address of that call. */
    b loader_run
end_function loader_main
    .ltorg

/* A pool of addresses among the code, each of which changes in the move. */
    .balign 8
    .rept 64
    POINTER .
    .endr

/* The one symbol that outlives `strip`. It has no size, and all the C code follows it. */
    .globl loader_exported
loader_exported:
    nop
