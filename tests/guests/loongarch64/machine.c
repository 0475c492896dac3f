/* QEMU's LoongArch virt board, with three levels of tables for pages of 4 KiB. */
#include "../machine.h"
#include "layout.h"

#pragma GCC visibility push(hidden)
extern const char user_program[], _start[];
extern volatile unsigned cpus_started;
void user_enter(unsigned count, uintptr_t code);
/* Called with paging off. */
void machine_init(unsigned cpu);
#pragma GCC visibility pop

#define PAGE_SIZE 4096
#define PAGE_ALIGNED __attribute__((aligned(PAGE_SIZE)))
#define ENTRIES (PAGE_SIZE / 8)
#define SMALL_PAGES 0x40000000UL
#define UART_ADDRESS (UNCACHED + 0x1fe001e0)
#define CLOCK_ADDRESS (UNCACHED + 0x100d0168)
#define FW_CFG_ADDRESS (UNCACHED + 0x1e020000)
/* QEMU 7.2 hands an ELF file no command line, so the harness loads it here. */
#define COMMAND_LINE (HIGH_HALF + 0x1000000)

#define CSR_WRITE(name, value)                                        \
    do {                                                              \
        uintptr_t swapped = (uintptr_t)(value);                       \
        __asm__ volatile("csrwr %0, %1" : "+r"(swapped) : "i"(name)); \
    } while (0)

/* A TLB's entry covers two pages. */
enum small_page {
    USER_PAGE = 0,
    FAULT_PAGE = 2,
};

enum {
    PAGE_KERNEL = 0x193,
    PAGE_USER = 0x19f,
    TIMER_INTERRUPT = 0x800,
    UART_STATUS = 5,
    UART_READY = 0x20,
    FW_CFG_CPU_COUNT = 5,
    /* Covers the user program. */
    SNIPPET_SIZE = 64,
};

static PAGE_ALIGNED uintptr_t root_table[ENTRIES], middle_table[ENTRIES], small_table[ENTRIES];
static PAGE_ALIGNED char user_page[PAGE_SIZE], fault_page[PAGE_SIZE];

const uint64_t cpu_cycles_per_ms = 100000;

INLINE uintptr_t page_address(enum small_page page)
{
    return SMALL_PAGES + (uintptr_t)page * PAGE_SIZE;
}

void machine_init(unsigned cpu)
{
    if (cpu == 0) {
        for (unsigned i = 0; i < SNIPPET_SIZE; i++)
            ((volatile char *)user_page)[i] = user_program[i];
        root_table[SMALL_PAGES >> 30] = (uintptr_t)middle_table;
        middle_table[0] = (uintptr_t)small_table;
        small_table[USER_PAGE] = (uintptr_t)user_page | PAGE_USER;
    }
    CSR_WRITE(CSR_PWCL, 12 | 9 << 5 | 21 << 10 | 9 << 15);
    CSR_WRITE(CSR_PWCH, 30 | 9 << 6);
    CSR_WRITE(CSR_STLBPS, 12);
    CSR_WRITE(CSR_TLBREHI, 12);
    CSR_WRITE(CSR_PGDL, root_table);
}

const char *machine_command_line(void)
{
    return (const char *)COMMAND_LINE;
}

void machine_start_cpus(void)
{
    *(volatile uint16_t *)(FW_CFG_ADDRESS + 8) = __builtin_bswap16(FW_CFG_CPU_COUNT);
    unsigned count = *(volatile uint8_t *)FW_CFG_ADDRESS;

    /* A CPU that is still coming up may clear its mailbox, so ask again. */
    while (cpus_started < count) {
        for (uintptr_t cpu = 1; cpu < count; cpu++) {
            uintptr_t mail = ((uintptr_t)_start - HIGH_HALF) << 32 | cpu << 16;
            __asm__ volatile("iocsrwr.d %0, %1" : : "r"(mail), "r"(IPI_SEND_MAIL));
            __asm__ volatile("iocsrwr.w %0, %1" : : "r"(cpu << 16), "r"(IPI_SEND));
        }
        cpu_sleep();
    }
}

AS_WRITTEN void console_put(char character)
{
    volatile char *uart = (volatile char *)UART_ADDRESS;

    while (!(uart[UART_STATUS] & UART_READY))
        keep();
    *uart = character;
}

AS_WRITTEN uint64_t cpu_cycles(void)
{
    uint64_t time;

    __asm__ volatile("rdtime.d %0, $zero" : "=r"(time));
    return time;
}

/* Interrupts are masked in CRMD, which does not keep them from waking. */
AS_WRITTEN void cpu_sleep(void)
{
    CSR_WRITE(CSR_TCFG, cpu_cycles_per_ms | 1);
    CSR_WRITE(CSR_ECFG, TIMER_INTERRUPT);
    __asm__ volatile("idle 0");
    CSR_WRITE(CSR_ECFG, 0);
    CSR_WRITE(CSR_TICLR, 1);
}

AS_WRITTEN void cpu_halt(void)
{
    for (;;)
        __asm__ volatile("idle 0");
}

AS_WRITTEN void cpu_spin_in_user_mode(unsigned count)
{
    user_enter(count, page_address(USER_PAGE));
    keep();
}

AS_WRITTEN uint32_t device_read(void)
{
    return *(volatile uint32_t *)CLOCK_ADDRESS;
}

AS_WRITTEN void tlb_flush(void)
{
    __asm__ volatile("invtlb 0, $zero, $zero" : : : "memory");
}

INLINE void map_fault_page(uintptr_t entry)
{
    small_table[FAULT_PAGE] = entry;
    __asm__ volatile("invtlb 5, $zero, %0" : : "r"(page_address(FAULT_PAGE)) : "memory");
}

AS_WRITTEN volatile char *fault_arm(void)
{
    map_fault_page(0);
    return (volatile char *)page_address(FAULT_PAGE);
}

AS_WRITTEN void fault_resolve(void)
{
    map_fault_page(((uintptr_t)fault_page - HIGH_HALF) | PAGE_KERNEL);
}
