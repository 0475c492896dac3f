/* System calls: the number goes in rax, the arguments in rdi and rsi; rax says if it worked. */
#pragma once

/* Where regions may lie. The stack is at the top. */
#define USER_MEMORY_START 0x40000000UL
#define USER_MEMORY_END 0x80000000UL

enum syscall {
    SYSCALL_MAP,   /* (start, size): adds a region of whole, zeroed pages where none is yet. */
    SYSCALL_UNMAP, /* (address): frees the region that holds it. */
    SYSCALL_EXIT,  /* (status): ends the run. */
};
