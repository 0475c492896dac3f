/* QEMU's RISC-V virt board, in supervisor mode with Sv39 or Sv32. */
#include "../machine.h"
#include "layout.h"

#pragma GCC visibility push(hidden)
extern const char user_program[];
extern volatile unsigned cpus_started;
void user_enter(unsigned count, uintptr_t code);
/* Called with paging off. Returns the value for satp. */
uintptr_t machine_init(unsigned cpu, const uint32_t *device_tree);
#pragma GCC visibility pop

#define PAGE_SIZE 4096
#define PAGE_ALIGNED __attribute__((aligned(PAGE_SIZE)))
#define ENTRIES (PAGE_SIZE / WORD)
#define SMALL_PAGES 0x40000000UL
#define UART_ADDRESS 0x10000000
#define CLOCK_ADDRESS 0x101000

#if WORD == 8
#define ROOT_SHIFT 30
#define SATP_MODE (8UL << 60)
#else
#define ROOT_SHIFT 22
#define SATP_MODE (1UL << 31)
#endif

#define CSR_WRITE(name, value) __asm__ volatile("csrw " name ", %0" : : "r"((uintptr_t)(value)))

enum small_page {
    USER_PAGE,
    FAULT_PAGE,
    UART_PAGE,
    CLOCK_PAGE,
    CLINT_PAGE,
};

enum {
    PAGE_TABLE = 0x01,
    PAGE_KERNEL = 0xcf,
    PAGE_USER = 0xdf,
    TIMER_INTERRUPT = 0x20,
    UART_STATUS = 5,
    UART_READY = 0x20,
    TREE_BEGIN_NODE = 1,
    TREE_PROPERTY = 3,
    TREE_END = 9,
    /* Covers the user program. */
    SNIPPET_SIZE = 64,
};

static PAGE_ALIGNED uintptr_t root_table[ENTRIES], small_table[ENTRIES];
static PAGE_ALIGNED char user_page[PAGE_SIZE], fault_page[PAGE_SIZE];
static char command_line[1024];
static unsigned cpu_count;
static uintptr_t entry_point;

const uint64_t cpu_cycles_per_ms = 10000;

INLINE uintptr_t page_entry(uintptr_t physical, uintptr_t flags)
{
    return physical / PAGE_SIZE << 10 | flags;
}

INLINE uintptr_t *root_slot(uintptr_t address)
{
    return &root_table[(address >> ROOT_SHIFT) % ENTRIES];
}

INLINE uintptr_t page_address(enum small_page page)
{
    return SMALL_PAGES + (uintptr_t)page * PAGE_SIZE;
}

static void copy(volatile char *to, const char *from, unsigned size)
{
    while (size--)
        *to++ = *from++;
}

static bool starts_with(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return !*start;
}

static uint32_t big_endian(const uint32_t *word)
{
    return __builtin_bswap32(*word);
}

/* Takes the command line and the number of harts. */
static void read_device_tree(const uint32_t *tree)
{
    const char *names = (const char *)tree + big_endian(&tree[3]);
    const uint32_t *at = tree + big_endian(&tree[2]) / 4;

    for (uint32_t token; (token = big_endian(at++)) != TREE_END;) {
        if (token == TREE_BEGIN_NODE) {
            cpu_count += starts_with((const char *)at, "cpu@");
            /* The name is padded with zeros to a whole word. */
            while (big_endian(at++) & 0xff)
                keep();
        } else if (token == TREE_PROPERTY) {
            uint32_t size = big_endian(at);
            if (starts_with(names + big_endian(at + 1), "bootargs") && size <= sizeof command_line)
                copy(command_line, (const char *)(at + 2), size);
            at += 2 + (size + 3) / 4;
        }
    }
}

static void build_page_tables(void)
{
    *root_slot(RAM_ADDRESS) = *root_slot(HIGH_HALF) = page_entry(RAM_ADDRESS, PAGE_KERNEL);
#if WORD == 8
    static PAGE_ALIGNED uintptr_t middle_table[ENTRIES];
    middle_table[0] = page_entry((uintptr_t)small_table, PAGE_TABLE);
    *root_slot(SMALL_PAGES) = page_entry((uintptr_t)middle_table, PAGE_TABLE);
#else
    *root_slot(SMALL_PAGES) = page_entry((uintptr_t)small_table, PAGE_TABLE);
#endif
    small_table[USER_PAGE] = page_entry((uintptr_t)user_page, PAGE_USER);
    small_table[UART_PAGE] = page_entry(UART_ADDRESS, PAGE_KERNEL);
    small_table[CLOCK_PAGE] = page_entry(CLOCK_ADDRESS, PAGE_KERNEL);
    small_table[CLINT_PAGE] = page_entry(CLINT_ADDRESS, PAGE_KERNEL);
}

uintptr_t machine_init(unsigned cpu, const uint32_t *device_tree)
{
    if (cpu == 0) {
        __asm__("lla %0, _start" : "=r"(entry_point));
        read_device_tree(device_tree);
        copy(user_page, user_program, SNIPPET_SIZE);
        build_page_tables();
    }
    return SATP_MODE | (uintptr_t)root_table / PAGE_SIZE;
}

const char *machine_command_line(void)
{
    return command_line;
}

static void start_hart(unsigned hart)
{
#ifdef NO_FIRMWARE
    ((volatile uint32_t *)page_address(CLINT_PAGE))[hart] = 1;
#else
    register uintptr_t a0 __asm__("a0") = hart, a1 __asm__("a1") = entry_point;
    register uintptr_t a6 __asm__("a6") = SBI_HART_START, a7 __asm__("a7") = SBI_HART_STATE;

    __asm__ volatile("ecall" : "+r"(a0), "+r"(a1) : "r"(a6), "r"(a7) : "memory");
#endif
}

void machine_start_cpus(void)
{
    /* The hart that booted may still be stopping, so ask again. */
    while (cpus_started < cpu_count) {
        for (unsigned hart = 1; hart < cpu_count; hart++)
            start_hart(hart);
        cpu_sleep();
    }
}

AS_WRITTEN void console_put(char character)
{
    volatile char *uart = (volatile char *)page_address(UART_PAGE);

    while (!(uart[UART_STATUS] & UART_READY))
        keep();
    *uart = character;
}

INLINE uint64_t read_time(void)
{
#if WORD == 8
    uint64_t time;

    __asm__ volatile("rdtime %0" : "=r"(time));
    return time;
#else
    uint32_t high, low, again;

    __asm__ volatile("1: rdtimeh %0; rdtime %1; rdtimeh %2; bne %0, %2, 1b"
                     : "=r"(high), "=r"(low), "=r"(again));
    return (uint64_t)high << 32 | low;
#endif
}

AS_WRITTEN uint64_t cpu_cycles(void)
{
    return read_time();
}

/* Waits as Linux does: with interrupts masked in sstatus, which does not keep them from waking. */
AS_WRITTEN void cpu_sleep(void)
{
    uint64_t deadline = read_time() + cpu_cycles_per_ms;

    CSR_WRITE("0x14d", deadline); /* stimecmp */
#if WORD == 4
    CSR_WRITE("0x15d", deadline >> 32);
#endif
    CSR_WRITE("sie", TIMER_INTERRUPT);
    __asm__ volatile("wfi");
    CSR_WRITE("sie", 0);
}

AS_WRITTEN void cpu_halt(void)
{
    for (;;)
        __asm__ volatile("csrci sstatus, 2; wfi");
}

AS_WRITTEN void cpu_spin_in_user_mode(unsigned count)
{
    user_enter(count, page_address(USER_PAGE));
    keep();
}

AS_WRITTEN uint32_t device_read(void)
{
    return *(volatile uint32_t *)page_address(CLOCK_PAGE);
}

AS_WRITTEN void tlb_flush(void)
{
    __asm__ volatile("sfence.vma" : : : "memory");
}

AS_WRITTEN volatile char *fault_arm(void)
{
    small_table[FAULT_PAGE] = 0;
    __asm__ volatile("sfence.vma %0" : : "r"(page_address(FAULT_PAGE)) : "memory");
    return (volatile char *)page_address(FAULT_PAGE);
}

AS_WRITTEN void fault_resolve(void)
{
    uintptr_t physical = (uintptr_t)fault_page - HIGH_HALF + RAM_ADDRESS;

    small_table[FAULT_PAGE] = page_entry(physical, PAGE_KERNEL);
}
