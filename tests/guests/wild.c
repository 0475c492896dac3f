/* A guest that cannot be trusted. It never uses the pointers and page tables that it makes up. */
#include "machine.h"

#ifdef GUEST_WILD

/*
 * DEVICE is a device's physical address, and MAPPED_DEVICE where machine.c has mapped it.
 * SPIN runs with %3, %4 and %5 as the stack pointer, frame pointer and link register. It counts
 * %0 down, and keeps the true pointers in %1 and %2. On x86 they are inverted there, or
 * qprof would find them. It needs a build with frame pointers.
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
#define SPIN                                                                              \
    "mov " R "sp, %1; mov " R "bp, %2; not %1; not %2; mov %3, " R "sp; mov %4, " R "bp;" \
    "1: dec %0; jnz 1b; not %1; not %2; mov %1, " R "sp; mov %2, " R "bp"
#define LINK_OPERAND "m"
#define CLOBBERED "cc"
#elif defined(__aarch64__)
#define DEVICE 0x9010000
#define MAPPED_DEVICE DEVICE
#define READ_ROOT "mrs %0, ttbr0_el1"
#define TABLE_BITS 3
#define SPIN                                                                            \
    "mov %1, sp; mov %2, x29; mov sp, %3; mov x29, %4; mov x30, %5; 1: subs %0, %0, 1;" \
    "b.ne 1b; mov sp, %1; mov x29, %2"
#define CLOBBERED "cc", "x30"
#elif defined(__arm__)
#define DEVICE 0x9010000
#define MAPPED_DEVICE DEVICE
#define READ_ROOT "mrc p15, 0, %0, c2, c0, 0"
#define TABLE_BITS 1
#define ROOT_ENTRIES 4096
#define SPIN                                                                            \
    "mov %1, sp; mov %2, r11; mov sp, %3; mov r11, %4; mov lr, %5; 1: subs %0, %0, #1;" \
    "bne 1b; mov sp, %1; mov r11, %2"
#define CLOBBERED "cc", "lr"
#else
#define DEVICE 0x101000
#define MAPPED_DEVICE 0x40003000
#define READ_ROOT "csrr %0, satp; slli %0, %0, 12"
#define TABLE_BITS 1
#define ENTRY_SHIFT 2
#define SPIN                                                                     \
    "mv %1, sp; mv %2, s0; mv sp, %3; mv s0, %4; mv ra, %5; 1: addi %0, %0, -1;" \
    "bnez %0, 1b; mv sp, %1; mv s0, %2"
#define CLOBBERED "ra"
#endif

#define PAGE_BYTES 4096
#ifndef ROOT_ENTRIES
#define ROOT_ENTRIES (PAGE_BYTES / sizeof(uintptr_t))
#endif
#ifndef ENTRY_SHIFT
#define ENTRY_SHIFT 0
#endif
#ifndef LINK_OPERAND
#define LINK_OPERAND "r"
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

AS_WRITTEN static void wild_spin(void)
{
    uintptr_t count = SPINS_PER_ROUND, true_sp, true_fp;
    uintptr_t sp = wild_word(), fp = wild_word(), link = wild_word();
    __asm__ volatile(SPIN
                     : "+&r"(count), "=&r"(true_sp), "=&r"(true_fp)
                     : "r"(sp), "r"(fp), LINK_OPERAND(link)
                     : CLOBBERED);
}

AS_WRITTEN void wild_run(void)
{
    if (GUEST_WILD > 1)
        tangle_page_tables();
    console_print("wild:");
    console_field("device", MAPPED_DEVICE);
    console_print("\n");
    for (;;) {
        for (unsigned i = 0; i < CHANGES_PER_ROUND; i++)
            stack[draw() % STACK_WORDS] = wild_word();
        wild_spin();
    }
}

#endif
