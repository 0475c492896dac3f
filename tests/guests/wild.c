/* A guest that cannot be trusted. It never uses the pointers and page tables that it makes up. */
#include "machine.h"

#ifdef GUEST_WILD

/*
 * DEVICE is a device's physical address, and MAPPED_DEVICE where machine.c has mapped it.
 * ENTER jumps to wild_spin with %4, %5 and %6 as the stack pointer, frame pointer and link
 * register, and keeps the true pointers in %2 and %3. SPIN is that function. It counts COUNT down
 * and jumps to RESUME, so nothing in its code shows that the pointers are false. It needs a build
 * with frame pointers.
 */
#if defined(__x86_64__) || defined(__i386__)
#define DEVICE 0xfed00000
#define MAPPED_DEVICE 0x40003000
#define READ_ROOT "mov %%cr3, %0"
#define TABLE_BITS 3
#ifdef __x86_64__
#define R "%%r"
#else
#define R "%%e"
#endif
#define COUNT "ecx"
#define RESUME "edx"
#define ENTER                                                                       \
    "call 1f; jmp 2f; 1: pop %1; mov " R "sp, %2; mov " R "bp, %3; not %2; not %3;" \
    "push %4; push %5; pop " R "bp; pop " R "sp; jmp wild_spin;"                    \
    "2: not %2; not %3; mov %2, " R "sp; mov %3, " R "bp"
#define SPIN "dec %%ecx; jnz wild_spin; jmp *" R "dx"
#define WILD_OPERAND(value) "m"(value)
#define CLOBBERED "cc"
#elif defined(__aarch64__)
#define DEVICE 0x9010000
#define MAPPED_DEVICE DEVICE
#define READ_ROOT "mrs %0, ttbr0_el1"
#define TABLE_BITS 3
#define COUNT "x0"
#define RESUME "x1"
#define ENTER                                                                    \
    "adr %1, 1f; mov %2, sp; mov %3, x29; mov sp, %4; mov x29, %5; mov x30, %6;" \
    "b wild_spin; 1: mov sp, %2; mov x29, %3"
#define SPIN "subs x0, x0, 1; b.ne wild_spin; br x1"
#define CLOBBERED "cc", "x30"
#elif defined(__arm__)
#define DEVICE 0x9010000
#define MAPPED_DEVICE DEVICE
#define READ_ROOT "mrc p15, 0, %0, c2, c0, 0"
#define TABLE_BITS 1
#define ROOT_ENTRIES 4096
#define COUNT "r0"
#define RESUME "r1"
#define ENTER                                                                   \
    "adr %1, 1f; mov %2, sp; mov %3, r11; mov sp, %4; mov r11, %5; mov lr, %6;" \
    "b wild_spin; 1: mov sp, %2; mov r11, %3"
#define SPIN "subs r0, r0, #1; bne wild_spin; bx r1"
#define CLOBBERED "cc", "lr"
#elif defined(__loongarch__)
#define DEVICE 0x100d0168
#define MAPPED_DEVICE (0x8000000000000000 + DEVICE)
#define READ_ROOT "csrrd %0, 0x19; lu52i.d %0, %0, -1792"
#define TABLE_BITS 0
#define COUNT "a0"
#define RESUME "a1"
#define ENTER                                                                                \
    "la.pcrel %1, 1f; move %2, $sp; move %3, $fp; move $sp, %4; move $fp, %5; move $ra, %6;" \
    "b wild_spin; 1: move $sp, %2; move $fp, %3"
#define SPIN "addi.d $a0, $a0, -1; bnez $a0, wild_spin; jr $a1"
#define CLOBBERED "$ra"
#else
#define DEVICE 0x101000
#define MAPPED_DEVICE 0x40003000
#define READ_ROOT "csrr %0, satp; slli %0, %0, 12"
#define TABLE_BITS 1
#define ENTRY_SHIFT 2
#define COUNT "a0"
#define RESUME "a1"
#define ENTER                                                            \
    "lla %1, 1f; mv %2, sp; mv %3, s0; mv sp, %4; mv s0, %5; mv ra, %6;" \
    "j wild_spin; 1: mv sp, %2; mv s0, %3"
#define SPIN "addi a0, a0, -1; bnez a0, wild_spin; jr a1"
#define CLOBBERED "ra"
#endif

#define PAGE_BYTES 4096
#ifndef ROOT_ENTRIES
#define ROOT_ENTRIES (PAGE_BYTES / sizeof(uintptr_t))
#endif
#ifndef ENTRY_SHIFT
#define ENTRY_SHIFT 0
#endif
#ifndef WILD_OPERAND
#define WILD_OPERAND(value) "r"(value)
#endif
#define STACK_WORDS 256
#define CHANGES_PER_ROUND 16
#define SPINS_PER_ROUND 10000

static volatile uintptr_t stack[STACK_WORDS];
static uintptr_t return_addresses[2];
static uint32_t seed = 1;

INLINE uint32_t draw(void)
{
    seed ^= seed << 13;
    seed ^= seed >> 17;
    seed ^= seed << 5;
    return seed;
}

AS_WRITTEN static uintptr_t wild_word(void)
{
    return_addresses[draw() % 2] = (uintptr_t)__builtin_return_address(0);
    switch (draw() % 16) {
    case 0 ... 5:
        return (uintptr_t)&stack[draw() % STACK_WORDS];
    case 6 ... 9:
        return return_addresses[draw() % 2];
    case 10:
        return (uintptr_t)guest_main + draw() % (2 * PAGE_BYTES) - PAGE_BYTES;
    case 11:
        return MAPPED_DEVICE + draw() % 64;
    case 12:
        return draw() % 64; /* such as selectors and flags */
    default:
        /* Its top bits are all alike, as in an address that page tables can map. */
        return (uintptr_t)(((int64_t)(int32_t)draw() * 128) ^ (draw() % PAGE_BYTES));
    }
}

/* Free entries of the root table come to lead back to it, into a device, or anywhere. */
AS_WRITTEN static void tangle_page_tables(void)
{
    uintptr_t root;
    __asm__ volatile(READ_ROOT : "=r"(root));
    root &= -(uintptr_t)PAGE_BYTES;
    volatile uintptr_t *entries = (uintptr_t *)root;
    const uintptr_t targets[] = {root, root, DEVICE, draw() & -PAGE_BYTES};
    for (unsigned i = 0; i < ROOT_ENTRIES; i++) {
        uintptr_t bits = draw() % 2 ? TABLE_BITS : draw() % (PAGE_BYTES >> ENTRY_SHIFT);
        if (entries[i] == 0)
            entries[i] = targets[draw() % 4] >> ENTRY_SHIFT | bits;
    }
}

/* qprof can rule out a direct call as the one that led to wild_spin, but not one through this. */
static uintptr_t (*volatile next_word)(void);

__attribute__((naked, used)) static void wild_spin(void)
{
    __asm__ volatile(SPIN:);
}

AS_WRITTEN static void wild_enter(void)
{
    uintptr_t sp = next_word(), fp = next_word(), link = next_word(), true_sp, true_fp;
    register uintptr_t count __asm__(COUNT) = SPINS_PER_ROUND;
    register uintptr_t resume __asm__(RESUME);
    __asm__ volatile(ENTER
                     : "+&r"(count), "=&r"(resume), "=&r"(true_sp), "=&r"(true_fp)
                     : WILD_OPERAND(sp), WILD_OPERAND(fp), WILD_OPERAND(link)
                     : CLOBBERED);
}

AS_WRITTEN void wild_run(void)
{
    next_word = wild_word;
    if (GUEST_WILD > 1)
        tangle_page_tables();
    console_print("wild:");
    console_field("device", MAPPED_DEVICE);
    console_print("\n");
    for (;;) {
        for (unsigned i = 0; i < CHANGES_PER_ROUND; i++)
            stack[draw() % STACK_WORDS] = next_word();
        wild_enter();
    }
}

#endif
