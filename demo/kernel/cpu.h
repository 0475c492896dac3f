/* The processor's descriptor tables, and its interrupt flag. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CPU_FLAG_INTERRUPTS 0x200

/* Loads the GDT, the TSS and the IDT, and turns on the syscall instruction. */
void cpu_init(void);

/* Never 0. Processors cannot share a TSS, so its selector tells them apart. */
static inline uint16_t cpu_id(void)
{
    uint16_t selector;
    __asm__ volatile("str %0" : "=r"(selector));
    return selector;
}

/* Returns whether they were enabled. */
static inline bool cpu_disable_interrupts(void)
{
    uint64_t flags;
    __asm__ volatile("pushfq; pop %0; cli" : "=r"(flags) : : "memory");
    return flags & CPU_FLAG_INTERRUPTS;
}

static inline void cpu_enable_interrupts(void)
{
    __asm__ volatile("sti" : : : "memory");
}
