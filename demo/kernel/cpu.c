#include "kernel/cpu.h"

#include "kernel/entry.h"
#include "kernel/segments.h"

#define MSR_EFER 0xc0000080
#define MSR_SYSCALL_SEGMENTS 0xc0000081
#define MSR_SYSCALL_ENTRY 0xc0000082
#define MSR_SYSCALL_FLAG_MASK 0xc0000084
#define EFER_SYSCALL 1
#define FLAG_DIRECTION 0x400
#define TYPE_TASK 0x89ULL
#define TYPE_INTERRUPT_GATE 0x8e

struct __attribute__((packed)) table_pointer {
    uint16_t limit;
    const void *base;
};

struct __attribute__((packed)) task_state {
    uint32_t reserved;
    const void *ring0_stack;
    uint8_t unused[90];
    uint16_t port_map_offset;
};

struct gate {
    uint16_t entry_low, segment;
    uint8_t stack, type;
    uint16_t entry_middle;
    uint32_t entry_high, reserved;
};

static uint64_t gdt[SEGMENT_TASK / 8 + 2] = {
    [SEGMENT_KERNEL_CODE / 8] = 0x00209a0000000000,
    [SEGMENT_KERNEL_DATA / 8] = 0x0000920000000000,
    [SEGMENT_USER_DATA / 8] = 0x0000f20000000000,
    [SEGMENT_USER_CODE / 8] = 0x0020fa0000000000,
};
static struct task_state task = {.ring0_stack = entry_stack_top, .port_map_offset = sizeof task};
static struct gate idt[VECTOR_COUNT];

static uint64_t read_msr(uint32_t msr)
{
    uint32_t low;
    uint32_t high;
    __asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
    return (uint64_t)high << 32 | low;
}

static void write_msr(uint32_t msr, uint64_t value)
{
    __asm__ volatile("wrmsr" : : "c"(msr), "a"((uint32_t)value), "d"((uint32_t)(value >> 32)));
}

static void load_segments(void)
{
    uint64_t base = (uintptr_t)&task;
    gdt[SEGMENT_TASK / 8] =
        (sizeof task - 1) | (base & 0xffffff) << 16 | TYPE_TASK << 40 | (base >> 24 & 0xff) << 56;
    gdt[SEGMENT_TASK / 8 + 1] = base >> 32;

    /* The loader's code segment has the same selector, so CS needs no reload. */
    struct table_pointer pointer = {sizeof gdt - 1, gdt};
    __asm__ volatile("lgdt %0; mov %1, %%ss; mov %2, %%ds; mov %2, %%es; ltr %w3"
                     :
                     : "m"(pointer), "r"(SEGMENT_KERNEL_DATA), "r"(0), "r"(SEGMENT_TASK)
                     : "memory");
}

static void load_gates(void)
{
    for (unsigned vector = 0; vector < VECTOR_COUNT; vector++) {
        uint64_t entry = entry_by_vector[vector];
        idt[vector] = (struct gate){.segment = SEGMENT_KERNEL_CODE,
                                    .type = TYPE_INTERRUPT_GATE,
                                    .entry_low = (uint16_t)entry,
                                    .entry_middle = (uint16_t)(entry >> 16),
                                    .entry_high = (uint32_t)(entry >> 32)};
    }
    struct table_pointer pointer = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
}

void cpu_init(void)
{
    load_segments();
    load_gates();

    /* sysret finds ring 3's stack segment 8 bytes after the selector given here. */
    write_msr(MSR_SYSCALL_SEGMENTS,
              (uint64_t)(SEGMENT_USER_DATA - 8) << 48 | (uint64_t)SEGMENT_KERNEL_CODE << 32);
    write_msr(MSR_SYSCALL_ENTRY, (uintptr_t)entry_syscall);
    write_msr(MSR_SYSCALL_FLAG_MASK, CPU_FLAG_INTERRUPTS | FLAG_DIRECTION);
    write_msr(MSR_EFER, read_msr(MSR_EFER) | EFER_SYSCALL);
}
