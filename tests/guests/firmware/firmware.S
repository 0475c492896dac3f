/*
 * A PC's whole firmware. It spins for a while in each mode, two calls deep, and then powers off.
 *
 * With DAMAGE defined as `SP, FP, LINK, RETURN`, it goes straight to long mode, puts a frame record
 * of LINK and RETURN at RECORD, and spins for good with those two registers.
 */
#include "../assembly.inc"

#define ROM 0xf0000
/* Real mode runs in a segment that starts neither at 0 nor at the ROM, and so does its stack. */
#define CODE_SEGMENT 0xef00
#define STACK_SEGMENT 0x2000
#define STACK_TOP 0x8000
#define RECORD 0x7000
#define LEVEL4 0x10000
#define LEVEL3 0x11000
#define LEVEL2 0x12000
#define HPET 0xfed00000
#define ADDRESS(label) (label - rom + ROM)
#define CYCLES_PER_MODE 0x28000000

/* `r` is what a register's name starts with in that mode. */
.macro define_work mode, r
begin_function \mode\()_outer
    push %\r\()bp
    mov %\r\()sp, %\r\()bp
#ifndef DAMAGE
    call \mode\()_inner
#endif
    pop %\r\()bp
    ret
end_function \mode\()_outer

begin_function \mode\()_inner
    rdtsc
    movl %eax, %esi
1:  movl $1000, %ecx
2:  decl %ecx
    jnz 2b
    rdtsc
    subl %esi, %eax
    cmpl $CYCLES_PER_MODE, %eax
    jb 1b
    ret
end_function \mode\()_inner
.endm

    .text
rom:
    .code16
begin_function real_main
    movw $STACK_SEGMENT, %ax
    movw %ax, %ss
    movw $STACK_TOP, %sp
    xorw %bp, %bp
    pushw %bp
    call real_outer
    lgdtl %cs:ADDRESS(gdt_pointer) - CODE_SEGMENT * 16
    movl $0x11, %eax
    movl %eax, %cr0
    ljmpl $0x08, $ADDRESS(protected_main)
end_function real_main
    define_work real

    .code32
begin_function protected_main
    movl $0x10, %eax
    movl %eax, %ds
    movl %eax, %ss
    movl $STACK_TOP, %esp
    xorl %ebp, %ebp
    pushl %ebp
    call protected_outer
#ifndef __x86_64__
    ud2
#else
    /* The first 4 GiB map to themselves. From 512 GiB, a device stands in for the page table. */
    movl $LEVEL3 + 3, LEVEL4
    movl $HPET + 3, LEVEL4 + 8
    .irp table, 0, 1, 2, 3
    movl $LEVEL2 + \table * 4096 + 3, LEVEL3 + \table * 8
    .endr
    movl $LEVEL2, %edi
    movl $0x83, %eax
2:  movl %eax, (%edi)
    addl $8, %edi
    addl $0x200000, %eax
    jnc 2b
    movl $0x20, %eax /* PAE */
    movl %eax, %cr4
    movl $LEVEL4, %eax
    movl %eax, %cr3
    movl $0xc0000080, %ecx /* EFER */
    rdmsr
    orl $0x100, %eax
    wrmsr
    movl $0x80000011, %eax
    movl %eax, %cr0
    ljmp $0x18, $ADDRESS(long_main)
#endif
end_function protected_main
    define_work protected, e

#ifdef __x86_64__
    .code64
begin_function long_main
    movl $STACK_TOP, %esp
    xorl %ebp, %ebp
    pushq %rbp
    call long_outer
#ifdef DAMAGE
    call damaged
#endif
    ud2 /* with no handler, this resets the machine */
end_function long_main
    define_work long, r
#endif

#ifdef DAMAGE
.macro damage sp, fp, link, return
    movq $\link, %rax
    movq %rax, RECORD
    movq $\return, %rax
    movq %rax, RECORD + 8
    movq $\sp, %rsp
    movq $\fp, %rbp
.endm

/* The loop never ends, but the code does not show that. */
begin_function damaged
    damage DAMAGE
    movw $0x3f8, %dx
    .irp character, 'o', 'k', 10
    movb $\character, %al
    outb %al, %dx
    .endr
1:  testl %edx, %edx
    jnz 1b
#ifndef LEAF
    leave
#endif
    ret
end_function damaged

begin_function recursive
    pushq %rbp
    movq %rsp, %rbp
    call *%rax /* which may lead to any function */
in_recursive:
    leave
    ret
end_function recursive
#endif

    .balign 8
gdt:
    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff, 0x00af9b000000ffff
gdt_pointer:
    .word gdt_pointer - gdt - 1
    .long ADDRESS(gdt)

    .org 0xfff0
    .code16
begin_function _start
    ljmp $CODE_SEGMENT, $ADDRESS(real_main) - CODE_SEGMENT * 16
end_function _start
    .org 0x10000
