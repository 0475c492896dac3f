/* From a multiboot loader to guest_main in the high half; the ways into and out of the kernel. */
#ifdef __x86_64__
#include "start.inc"

    .code32
begin_function _start
    CFI(.cfi_startproc)
    CFI(.cfi_undefined 16) /* the return address */
    movl $PHYSICAL(page_level4), %eax
    movl $PHYSICAL(page_level3), %edx
    movl $PHYSICAL(page_directory), %edi
    /* One level-3 table serves both ends of the address space. */
    leal TABLE(%edx), %ecx
    movl %ecx, (%eax)
    movl %ecx, 511 * 8(%eax)
    leal TABLE(%edi), %ecx
    movl %ecx, (%edx)
    movl %ecx, 510 * 8(%edx)
    addl $4096, %ecx
    movl %ecx, 8(%edx)
    movl $LARGE, %ecx
1:  movl %ecx, (%edi)
    addl $8, %edi
    addl $LARGE_PAGE_SIZE, %ecx
    cmpl $SMALL_PAGES, %ecx
    jb 1b

.Lenter_long_mode:
    movl $0x20, %eax /* PAE */
    movl %eax, %cr4
    movl $PHYSICAL(page_level4), %eax
    movl %eax, %cr3
    movl $0xc0000080, %ecx /* EFER */
    rdmsr
    orl $0x100, %eax /* long mode */
    wrmsr
    movl $0x80000011, %eax /* paging, protection */
    movl %eax, %cr0
    movl $PHYSICAL(.Lgdt_pointer), %eax
    lgdt (%eax)
    ljmp $KERNEL_CODE, $PHYSICAL(.Llong_mode)

    .code64
.Llong_mode:
    movl $KERNEL_DATA, %eax
    movl %eax, %ds
    movl %eax, %es
    movl %eax, %ss
    leaq 1f(%rip), %rax
    addq $HIGH_HALF, %rax
    jmp *%rax
1:  movl $1, %r12d
    lock xaddl %r12d, cpus_started(%rip)
    cmpl $MAX_CPUS, %r12d
    jae 2f
    leal 1(%r12), %eax
    imull $STACK_SIZE, %eax
    leaq stacks(%rip), %rsp
    addq %rax, %rsp
    xorl %ebp, %ebp
    movl %r12d, %edi
    movl %ebx, %esi
    call machine_init
    movl %r12d, %edi
    call guest_main
2:  hlt
    jmp 2b

    .code32
.Lother_cpu:
    movl $KERNEL_DATA, %eax
    movl %eax, %ds
    jmp .Lenter_long_mode
    CFI(.cfi_endproc)
end_function _start

    define_trampoline .Lother_cpu

    .code64
    .text
begin_function fault_stub
    .irp register, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    pushq %\register
    .endr
    pushfq
    pushq %rsp
    subq $8, %rsp
    call_fault_handle %rsp, %rbp, %rax
    addq $24, %rsp
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax
    popq %\register
    .endr
    addq $8, %rsp /* the error code */
    iretq
end_function fault_stub

/* Only wakes cpu_sleep, which acknowledges the interrupt. */
begin_function timer_stub
    iretq
end_function timer_stub

/* user_enter(count, code, &tss.rsp0) returns when the code traps to user_exit_stub. */
begin_function user_enter
    CFI(.cfi_startproc)
    movq %rsp, (%rdx)
    movq %rsp, %rdx /* the user code leaves it alone */
    CFI(.cfi_def_cfa_register rdx)
    pushq $USER_DATA
    pushq $0 /* and needs no stack */
    pushq $2
    pushq $USER_CODE
    pushq %rsi
    iretq
    CFI(.cfi_endproc)
end_function user_enter

begin_function user_exit_stub
    CFI(.cfi_startproc)
    CFI(.cfi_def_cfa_register rdx)
    movq %rdx, %rsp
    ret
    CFI(.cfi_endproc)
end_function user_exit_stub

    .section .rodata
    .globl user_program
user_program:
    movq %rbp, %rsi
    xorl %ebp, %ebp
1:  decl %edi
    jnz 1b
    movq %rsi, %rbp
    int $0x80

    define_gdt 0xaf

    .bss
    .balign 4096
    .globl page_directory, cpus_started
page_level4:
    .skip 4096
page_level3:
    .skip 4096
page_directory: /* for the first two gigabytes */
    .skip 2 * 4096
stacks:
    .skip STACK_SIZE * MAX_CPUS
cpus_started:
    .skip 4
#endif
