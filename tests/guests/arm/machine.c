/* QEMU's virt board with a Cortex-A15, on short-descriptor page tables. */
#include "../machine.h"
#include "layout.h"

#pragma GCC visibility push(hidden)
extern const uint32_t user_program[];
extern uint32_t page_level1[];
extern const char entry_point[] __asm__("_start");
void user_enter(unsigned count, uint32_t code);
void machine_init(unsigned cpu);
#pragma GCC visibility pop

#define PAGE_SIZE 4096
#define PAGE_ALIGNED __attribute__((aligned(PAGE_SIZE)))
#define MEGABYTE_SHIFT 20
/* One megabyte holds the small pages. */
#define SMALL_PAGES 0x10000000U
#define GIC_ADDRESS 0x08000000U
#define UART_ADDRESS 0x09000000U
#define PSCI_CPU_ON 0x84000003U

enum small_page {
    USER_PAGE,
    FAULT_PAGE,
};

enum {
    TABLE = 0x1,
    PAGE_KERNEL = 0x12,
    PAGE_USER = 0x32,
    GIC_CONTROL = GIC_ADDRESS,
    GIC_SET_ENABLED = GIC_ADDRESS + 0x100,
    GIC_CPU_CONTROL = GIC_ADDRESS + 0x10000,
    GIC_CPU_PRIORITY_MASK = GIC_ADDRESS + 0x10004,
    UART_DATA = UART_ADDRESS,
    UART_FLAGS = UART_ADDRESS + 0x18,
    UART_FULL = 0x20,
    RTC_DATA = UART_ADDRESS + 0x10000,
    TIMER_INTERRUPT = 27,
    USER_PROGRAM_WORDS = 9,
    /* How far into the device tree the command line is looked for. */
    DEVICE_TREE_SIZE = 0x10000,
};

static PAGE_ALIGNED uint32_t small_level2[256], user_page[PAGE_SIZE / 4], fault_page[PAGE_SIZE / 4];
static const char *command_line;
static volatile bool started[MAX_CPUS];

const uint64_t cpu_cycles_per_ms = TIMER_TICKS_PER_MS;

INLINE uint32_t physical(const void *pointer)
{
    return (uint32_t)pointer - HIGH_ADDRESS + RAM_ADDRESS;
}

INLINE uint32_t page_address(enum small_page page)
{
    return SMALL_PAGES + (uint32_t)page * PAGE_SIZE;
}

INLINE volatile uint32_t *device_register(uint32_t address)
{
    return (volatile uint32_t *)address;
}

/* The device tree's strings are word-aligned, and only ours starts like this. */
static const char *find_command_line(void)
{
    const char *tree = (const char *)HIGH_ADDRESS, *start = "workload=";

    for (const char *at = tree; at < tree + DEVICE_TREE_SIZE; at += 4) {
        unsigned length = 0;
        while (start[length] && at[length] == start[length])
            length++;
        if (!start[length])
            return at;
    }
    return "";
}

static void init_shared(void)
{
    command_line = find_command_line();
    for (unsigned i = 0; i < USER_PROGRAM_WORDS; i++)
        ((volatile uint32_t *)user_page)[i] = user_program[i];
    small_level2[USER_PAGE] = physical(user_page) | PAGE_USER;
    page_level1[SMALL_PAGES >> MEGABYTE_SHIFT] = physical(small_level2) | TABLE;
    page_level1[GIC_ADDRESS >> MEGABYTE_SHIFT] = GIC_ADDRESS | SECTION;
    page_level1[UART_ADDRESS >> MEGABYTE_SHIFT] = UART_ADDRESS | SECTION;
    tlb_flush();
    *device_register(GIC_CONTROL) = 1;
    *device_register(UART_ADDRESS + 0x30) = 0x301; /* on, in both directions */
}

void machine_init(unsigned cpu)
{
    if (cpu == 0)
        init_shared();
    *device_register(GIC_SET_ENABLED) = 1U << TIMER_INTERRUPT;
    *device_register(GIC_CPU_PRIORITY_MASK) = 0xff;
    *device_register(GIC_CPU_CONTROL) = 1;
    started[cpu] = true;
}

const char *machine_command_line(void)
{
    return command_line;
}

/* False if there is no such CPU. */
static bool power_on(unsigned cpu)
{
    register uint32_t call __asm__("r0") = PSCI_CPU_ON;
    register uint32_t target __asm__("r1") = cpu;
    register uint32_t entry __asm__("r2") = physical(entry_point);

    __asm__ volatile("hvc #0" : "+r"(call) : "r"(target), "r"(entry) : "memory");
    return call == 0;
}

void machine_start_cpus(void)
{
    for (unsigned cpu = 1; cpu < MAX_CPUS && power_on(cpu); cpu++)
        while (!started[cpu])
            cpu_sleep();
}

AS_WRITTEN void console_put(char character)
{
    while (*device_register(UART_FLAGS) & UART_FULL)
        keep();
    *device_register(UART_DATA) = character;
}

AS_WRITTEN uint64_t cpu_cycles(void)
{
    uint64_t count;

    __asm__ volatile("mrrc p15, 1, %Q0, %R0, c14" : "=r"(count)); /* CNTVCT */
    return count;
}

INLINE void timer_enable(uint32_t on)
{
    __asm__ volatile("mcr p15, 0, %0, c14, c3, 1" : : "r"(on)); /* CNTV_CTL */
}

AS_WRITTEN void cpu_sleep(void)
{
    __asm__ volatile("mcr p15, 0, %0, c14, c3, 0" : : "r"(TIMER_TICKS_PER_MS)); /* CNTV_TVAL */
    timer_enable(1);
    __asm__ volatile("cpsie i; wfi; cpsid i");
    timer_enable(0);
}

AS_WRITTEN void cpu_halt(void)
{
    for (;;)
        __asm__ volatile("cpsid i; wfi");
}

AS_WRITTEN void cpu_spin_in_user_mode(unsigned count)
{
    user_enter(count, page_address(USER_PAGE));
    keep();
}

AS_WRITTEN uint32_t device_read(void)
{
    return *device_register(RTC_DATA);
}

AS_WRITTEN void tlb_flush(void)
{
    __asm__ volatile("dsb; mcr p15, 0, %0, c8, c7, 0; isb" : : "r"(0) : "memory"); /* TLBIALL */
}

AS_WRITTEN volatile char *fault_arm(void)
{
    uint32_t page = page_address(FAULT_PAGE);

    small_level2[FAULT_PAGE] = 0;
    __asm__ volatile("dsb; mcr p15, 0, %0, c8, c7, 1; isb" : : "r"(page) : "memory"); /* TLBIMVA */
    return (volatile char *)page;
}

AS_WRITTEN void fault_resolve(void)
{
    small_level2[FAULT_PAGE] = physical(fault_page) | PAGE_KERNEL;
}
