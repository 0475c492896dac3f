/* The loader's two ends: the multiboot entry, and the switch to long mode. */

#define MULTIBOOT_MAGIC 0x1badb002
#define MULTIBOOT_FLAGS 3 /* Page-aligned modules, and a memory map. */
#define CR0_PAGING (1 << 31)
#define CR0_WRITE_PROTECT (1 << 16)
#define CR4_PAE (1 << 5)
#define MSR_EFER 0xc0000080
#define EFER_LONG_MODE (1 << 8)

    .section .multiboot, "a"
    .balign 4
    .long MULTIBOOT_MAGIC, MULTIBOOT_FLAGS, -(MULTIBOOT_MAGIC + MULTIBOOT_FLAGS)

    .text
    .code32
    .globl loader_start
    .type loader_start, @function
loader_start:
    mov $stack_top - 12, %esp
    xor %ebp, %ebp
    push %ebx
    call loader_main
    ud2
    .size loader_start, . - loader_start

    .globl loader_enter_kernel
    .type loader_enter_kernel, @function
loader_enter_kernel:
    mov 4(%esp), %eax
    mov %eax, %cr3
    mov %cr4, %eax
    or $CR4_PAE, %eax
    mov %eax, %cr4
    mov $MSR_EFER, %ecx
    rdmsr
    or $EFER_LONG_MODE, %eax
    wrmsr
    mov %cr0, %eax
    or $CR0_PAGING | CR0_WRITE_PROTECT, %eax
    mov %eax, %cr0
    lgdt gdt_pointer
    ljmp $8, $1f
    .code64
1:  mov %esp, %esp /* The upper halves are undefined after the switch. */
    mov 16(%rsp), %rdi
    jmp *8(%rsp)
    .size loader_enter_kernel, . - loader_enter_kernel

    .data
    .balign 8
gdt:
    .quad 0, 0x00209a0000000000 /* Null, and 64-bit code. */
gdt_pointer:
    .word gdt_pointer - gdt - 1
    .long gdt

    .bss
    .balign 16
    .skip 8192
stack_top:
