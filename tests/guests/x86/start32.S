/* From a multiboot loader to guest_main at HIGH_HALF. Arguments go in eax, edx and ecx. */
#ifdef __i386__
#include "start.inc"

begin_function _start
    CFI(.cfi_startproc)
    CFI(.cfi_undefined eip)
    movl $PHYSICAL(page_directory), %edi
    movl $LARGE, %ecx
1:  movl %ecx, (%edi)
    movl %ecx, (HIGH_HALF >> 22) * 4(%edi)
    addl $4, %edi
    addl $LARGE_PAGE_SIZE, %ecx
    cmpl $SMALL_PAGES, %ecx
    jb 1b
    movl $PHYSICAL(.Lgdt_pointer), %eax
    lgdt (%eax)

.Lenable_paging:
    movl $0x10, %eax /* large pages */
    movl %eax, %cr4
    movl $PHYSICAL(page_directory), %eax
    movl %eax, %cr3
    movl $0x80000011, %eax /* paging, protection */
    movl %eax, %cr0
    ljmp $KERNEL_CODE, $PHYSICAL(1f) + HIGH_HALF
1:  movl $USER_DATA, %eax /* which a visit to user mode leaves loaded */
    movl %eax, %ds
    movl %eax, %es
    movl $KERNEL_DATA, %eax
    movl %eax, %ss
    movl $1, %esi
    movl $PHYSICAL(cpus_started), %eax
    lock xaddl %esi, (%eax)
    cmpl $MAX_CPUS, %esi
    jae 2f
    imull $STACK_SIZE, %esi, %esp
    addl $PHYSICAL(stacks) + HIGH_HALF + STACK_SIZE, %esp
    xorl %ebp, %ebp
    movl %esi, %eax
    movl %ebx, %edx
    call machine_init
    movl %esi, %eax
    call guest_main
2:  hlt
    jmp 2b
    CFI(.cfi_endproc)
end_function _start

    define_trampoline .Lenable_paging

    .code32
    .text
begin_function fault_stub
    pushal
    .irp segment, ds, es, fs, gs, ss
    pushl %\segment
    .endr
    pushfl
    pushl %esp
    subl $8, %esp
    call_fault_handle %esp, %ebp, %eax
    addl $36, %esp
    popal
    addl $4, %esp /* the error code */
    iretl
end_function fault_stub

/* Only wakes cpu_sleep, which acknowledges the interrupt. */
begin_function timer_stub
    iretl
end_function timer_stub

/* user_enter(count, code, &tss.esp0) returns when the code traps to user_exit_stub. */
begin_function user_enter
    CFI(.cfi_startproc)
    movl %esp, (%ecx)
    movl %esp, %ecx /* the user code leaves it alone */
    CFI(.cfi_def_cfa_register ecx)
    pushl $USER_DATA
    pushl $0 /* and needs no stack */
    pushl $2
    pushl $USER_CODE
    pushl %edx
    iretl
    CFI(.cfi_endproc)
end_function user_enter

begin_function user_exit_stub
    CFI(.cfi_startproc)
    CFI(.cfi_def_cfa_register ecx)
    movl %ecx, %esp
    ret
    CFI(.cfi_endproc)
end_function user_exit_stub

    .section .rodata
    .globl user_program
user_program:
    movl %ebp, %edx
    xorl %ebp, %ebp
1:  decl %eax
    jnz 1b
    movl %edx, %ebp
    int $0x80

    define_gdt 0xcf

    .bss
    .balign 4096
    .globl page_directory, cpus_started
page_directory:
    .skip 4096
stacks:
    .skip STACK_SIZE * MAX_CPUS
cpus_started:
    .skip 4
#endif
