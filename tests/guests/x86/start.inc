/* What the start-up files of both word sizes have in common. */
#include "../assembly.inc"
#include "layout.h"

#define PHYSICAL(symbol) (symbol - multiboot_header + LOAD_ADDRESS)
#define MULTIBOOT_MAGIC 0x1badb002
/* With the addresses spelt out, QEMU loads a 64-bit file too. */
#define MULTIBOOT_ADDRESSES 0x10000
#define TABLE 0x7   /* present, writable, open to user mode */
#define LARGE 0x83  /* present, writable, a large page */

    .section .text.start, "ax"
    .type multiboot_header, @object
multiboot_header:
    .long MULTIBOOT_MAGIC, MULTIBOOT_ADDRESSES, -(MULTIBOOT_MAGIC + MULTIBOOT_ADDRESSES)
    .long LOAD_ADDRESS, LOAD_ADDRESS
    .long PHYSICAL(image_data_end), PHYSICAL(image_end), PHYSICAL(_start)
    .size multiboot_header, . - multiboot_header

/* Takes a CPU from real mode to `entry`, in 32-bit code. */
.macro define_trampoline entry
    .code16
begin_function trampoline
    lgdtl %cs:.Lgdt_pointer - trampoline
    movl $0x11, %eax
    movl %eax, %cr0
    ljmpl $BOOT_CODE, $PHYSICAL(\entry)
.Lgdt_pointer:
    .word FIRST_TSS + 16 * MAX_CPUS - 1
    .long PHYSICAL(gdt)
end_function trampoline
.endm

/* `size` is the descriptor's byte that tells 32-bit code from 64-bit code. */
.macro define_gdt size
    .data
    .balign 8
    .globl gdt
gdt:
    .quad 0
    .quad 0x00009a000000ffff | \size << 48 /* KERNEL_CODE */
    .quad 0x00cf92000000ffff /* KERNEL_DATA */
    .quad 0x00cf9a000000ffff /* BOOT_CODE */
    .quad 0x00cff2000000ffff /* USER_DATA */
    .quad 0x0000fa000000ffff | \size << 48 /* USER_CODE */
    .skip 16 * MAX_CPUS
.endm

/*
 * With GUEST_OPAQUE_STUB, the stub takes the frame pointer for itself, and reading the code does not
 * show how it leaves.
 */
.macro call_fault_handle sp, fp, scratch
#ifdef GUEST_OPAQUE_STUB
    mov \sp, \fp
#endif
    call fault_handle
#ifdef GUEST_OPAQUE_STUB
    call 8f
8:  pop \scratch
    add $9f - 8b, \scratch
    jmp *\scratch
9:
#endif
.endm
