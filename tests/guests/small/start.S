// From reset to set_up() and guest_main(), on each CPU.
#undef WITH_CFI
#include "assembly.inc"

#if __ARM_ARCH_PROFILE == 'M'
#define STACK_SIZE 2048
#else
#define STACK_SIZE 0x100000
#endif

.section .text.start, "ax"

#if defined(__x86_64__)
// QEMU boots a 64-bit ELF file through Xen's PVH note, in 32-bit mode.
.pushsection .note.Xen, "a", @note
    .balign 4
    .long 4, 4, 18
    .asciz "Xen"
    .long _start
.popsection

.pushsection .data
    .balign 4096
level4:
    .quad level3 + 3
    .balign 4096
level3:
    .quad 0x83 // The first GiB, mapped to itself.
    .balign 4096
descriptors:
    .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff
descriptor_table:
    .word 23
    .long descriptors
.popsection

.code32
function _start
    mov $level4, %eax
    mov %eax, %cr3
    mov $0x20, %eax // PAE
    mov %eax, %cr4
    mov $0xc0000080, %ecx
    rdmsr
    or $0x100, %eax // EFER.LME
    wrmsr
    mov $0x80000011, %eax
    mov %eax, %cr0
    lgdt descriptor_table
    ljmp $8, $1f
.code64
1:  mov $16, %eax
    mov %eax, %ss
    mov $stack_top, %rsp
    xor %ebp, %ebp

#elif defined(__i386__)
    .long 0x1badb002, 0, -0x1badb002 // Multiboot's header.
function _start
    mov $stack_top, %esp
    xor %ebp, %ebp

#elif defined(__aarch64__)
function _start
    adrp x0, stack_top
    add sp, x0, :lo12:stack_top

#elif __ARM_ARCH_PROFILE == 'M'
// A guest defines those of the handlers that it needs.
.pushsection .vectors, "a"
    .weak on_svc, on_pendsv, on_tick, on_irq0, on_irq1, on_irq2, on_irq3
    .word stack_top, _start
    .org 11 * 4
    .word on_svc, 0, 0, on_pendsv, on_tick, on_irq0, on_irq1, on_irq2, on_irq3
.popsection

function _start
#ifdef __ARM_FP
    ldr r0, =0xe000ed88 // CPACR
    ldr r1, =0xf00000
    str r1, [r0]
    isb
#endif
#ifdef PROCESS_STACK
    ldr r0, =process_stack_top
    msr psp, r0
    movs r0, 2
    msr control, r0
    isb
#endif

#elif defined(__arm__)
function _start
    ldr sp, =stack_top

#else
function _start
    lla sp, stack_top
#endif

    CALL(set_up)
    CALL(guest_main)
1:  JUMP(1b)
#ifdef __arm__
.ltorg
#endif
end_function _start

.section .text.set_up, "ax"
.weak set_up
.type set_up, %function
set_up:
    LEAVE
.size set_up, . - set_up

.bss
    .balign 4096 // QEMU is slow to write to a page that also holds code.
.globl sink, stop
sink:
    .skip 4
stop:
    .skip 4
    .balign 16
#ifdef PROCESS_STACK
    .skip STACK_SIZE
process_stack_top:
#endif
    .skip STACK_SIZE
stack_top:
