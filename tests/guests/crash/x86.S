// For both word sizes. QEMU starts it by the PVH note, and it maps the first 4 MiB or 2 MiB.
#include "crash.h"

#ifdef __x86_64__
#define WORD 8
#define SP %rsp
#define IRET iretq
#define CODE_SEGMENT 0x00af9b000000ffff
#else
#define WORD 4
#define SP %esp
#define IRET iret
#define CODE_SEGMENT 0x00cf9b000000ffff
#endif
#define GATES 33
#define STUB_BYTES 16
#define LARGE_PAGE 0x83

.code32
function _start
#ifdef __x86_64__
    movl $tables + 0x1003, tables
    movl $tables + 0x2003, tables + 0x1000
    movl $LARGE_PAGE, tables + 0x2000
    mov $0xc0000080, %ecx // EFER
    rdmsr
    or $0x100, %eax
    wrmsr
    mov $0x20, %eax
#else
    movl $LARGE_PAGE, tables
    mov $0x10, %eax
#endif
    mov %eax, %cr4
    mov $tables, %eax
    mov %eax, %cr3
    mov $0x80000011, %eax
    mov %eax, %cr0
    lgdt gdt_pointer
    ljmp $8, $1f
#ifdef __x86_64__
.code64
#endif
1:  mov $16, %eax
    mov %eax, %ss
    mov $stack_top, SP
    mov $stubs, %eax
    mov $idt, %edi
2:  mov %ax, (%edi)
    movw $8, 2(%edi)
    mov %eax, 4(%edi)
    movw $0x8e00, 4(%edi)
    add $STUB_BYTES, %eax
    add $2 * WORD, %edi
    cmp $idt + GATES * 2 * WORD, %edi
    jne 2b
    lidt idt_pointer
    xor %ebp, %ebp
    call guest_main
    hlt
end_function _start

function survive_a_fault
    ud2
    ret
end_function survive_a_fault

function raise_interrupt
    int $32
end_function raise_interrupt

// As most kernels do, every stub pushes its number and goes on in common code.
.balign STUB_BYTES
function stubs
.set vector, 0
.rept GATES
.if vector != 8 && (vector < 10 || vector > 14) && vector != 17
    push $0
.endif
    push $vector
    jmp handler
    .balign STUB_BYTES
.set vector, vector + 1
.endr
end_function stubs

function handler
#if HANDLER == HANDLER_HANG
1:  hlt
    jmp 1b
#elif HANDLER == HANDLER_PANIC
    call panic
#elif HANDLER == HANDLER_SKIP
    cmpl $32, (SP)
1:  je 1b
    addl $2, 2 * WORD(SP)
#elif HANDLER == HANDLER_FAULTS
    movl $1, BAD_ADDRESS
#endif
    add $2 * WORD, SP
    IRET
end_function handler

.section .note.Xen, "a", @note
.balign 4
    .long 4, WORD, 18
    .asciz "Xen"
    .long _start
    .skip WORD - 4

.data
.balign 8
gdt:
    .quad 0, CODE_SEGMENT, 0x00cf93000000ffff
gdt_pointer:
    .word 23
    .long gdt
idt_pointer:
#if HANDLER == HANDLER_NONE
    .word 0
#else
    .word GATES * 2 * WORD - 1
#endif
    .long idt, 0

.bss
.balign 4096
tables:
    .skip 3 * 4096
idt:
    .skip GATES * 2 * WORD
