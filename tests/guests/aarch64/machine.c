/* QEMU's virt board with a GICv2, at EL1 or as a host at EL2. */
#include "../machine.h"
#include "layout.h"

#pragma GCC visibility push(hidden)
extern const char _start[], user_program[];
extern uint64_t page_level1[];
void user_enter(unsigned count, uint64_t code);
void machine_init(unsigned cpu);
#pragma GCC visibility pop

#define PAGE_SIZE 4096
#define PAGE_ALIGNED __attribute__((aligned(PAGE_SIZE)))
/* The third gigabyte holds the small pages. */
#define USER_ADDRESS 0x80000000UL
#define FAULT_ADDRESS (USER_ADDRESS + PAGE_SIZE)
#define PSCI_CPU_ON 0xc4000003

enum {
    GIC_DISTRIBUTOR = 0x8000000,
    GIC_ENABLE = GIC_DISTRIBUTOR + 0x100,
    GIC_CPU = 0x8010000,
    GIC_PRIORITY_MASK = GIC_CPU + 4,
    UART_DATA = 0x9000000,
    UART_FLAGS = UART_DATA + 0x18,
    UART_CONTROL = UART_DATA + 0x30,
    CLOCK_DATA = 0x9010000,
    TIMER_INTERRUPTS = 1 << 30 | 1 << 26, /* EL1's and EL2's */
    TREE_BEGIN_NODE = 1,
    TREE_PROPERTY = 3,
    TREE_END = 9,
};

static PAGE_ALIGNED uint64_t small_level2[512], small_level3[512];
static PAGE_ALIGNED char fault_page[PAGE_SIZE];
static volatile bool started[MAX_CPUS];

const uint64_t cpu_cycles_per_ms = 62500;

INLINE uint64_t physical(const void *pointer)
{
    return (uint64_t)pointer - HIGH_HALF;
}

INLINE volatile uint32_t *device_register(uint64_t address)
{
    return (volatile uint32_t *)(HIGH_HALF + address);
}

void machine_init(unsigned cpu)
{
    if (cpu == 0) {
        small_level3[0] = physical(user_program) | ENTRY_USER | ENTRY_MEMORY | ENTRY_PAGE;
        small_level2[0] = physical(small_level3) | ENTRY_TABLE;
        page_level1[2] = physical(small_level2) | ENTRY_TABLE;
        *device_register(GIC_DISTRIBUTOR) = 1;
        *device_register(UART_CONTROL) = 0x101;
    }
    *device_register(GIC_ENABLE) = TIMER_INTERRUPTS;
    *device_register(GIC_PRIORITY_MASK) = 0xff;
    *device_register(GIC_CPU) = 1;
    started[cpu] = true;
}

INLINE bool is_bootargs(const char *name)
{
    const char *wanted = "bootargs";

    while (*name && *name == *wanted) {
        name++;
        wanted++;
    }
    return *name == *wanted;
}

const char *machine_command_line(void)
{
    const uint32_t *tree = (const uint32_t *)(HIGH_HALF + RAM_ADDRESS);
    const char *names = (const char *)tree + __builtin_bswap32(tree[3]);
    const uint32_t *at = tree + __builtin_bswap32(tree[2]) / 4;

    for (uint32_t token; (token = __builtin_bswap32(*at++)) != TREE_END;) {
        if (token == TREE_BEGIN_NODE) {
            while (*at++ >> 24) /* the name, padded with zeros */
                keep();
        } else if (token == TREE_PROPERTY) {
            if (is_bootargs(names + __builtin_bswap32(at[1])))
                return (const char *)&at[2];
            at += 2 + (__builtin_bswap32(at[0]) + 3) / 4;
        }
    }
    return "";
}

/* False if there is no such CPU. */
INLINE bool power_on(unsigned cpu)
{
    uint64_t level;

    __asm__("mrs %0, CurrentEL" : "=r"(level));
    register uint64_t result __asm__("x0") = PSCI_CPU_ON;
    register uint64_t target __asm__("x1") = cpu;
    register uint64_t entry __asm__("x2") = physical(_start);
    register uint64_t argument __asm__("x3") = cpu;
    __asm__ volatile("tbnz %4, #3, 1f; hvc #0; b 2f; 1: smc #0; 2:"
                     : "+r"(result)
                     : "r"(target), "r"(entry), "r"(argument), "r"(level)
                     : "memory");
    return result == 0;
}

void machine_start_cpus(void)
{
    for (unsigned cpu = 1; cpu < MAX_CPUS && power_on(cpu); cpu++) {
        while (!started[cpu])
            cpu_sleep();
    }
}

AS_WRITTEN void console_put(char character)
{
    while (*device_register(UART_FLAGS) & 0x20)
        keep();
    *device_register(UART_DATA) = character;
}

AS_WRITTEN uint64_t cpu_cycles(void)
{
    uint64_t count;

    __asm__ volatile("mrs %0, cntpct_el0" : "=r"(count));
    return count;
}

/* A pending interrupt ends the wait even while masked, which is how Arm's kernels idle. */
AS_WRITTEN void cpu_sleep(void)
{
    __asm__ volatile("msr cntp_tval_el0, %0; msr cntp_ctl_el0, %1; wfi; msr cntp_ctl_el0, xzr"
                     :
                     : "r"(cpu_cycles_per_ms), "r"(1UL));
}

AS_WRITTEN void cpu_halt(void)
{
    for (;;)
        __asm__ volatile("msr daifset, #0xf; wfi");
}

AS_WRITTEN void cpu_spin_in_user_mode(unsigned count)
{
    user_enter(count, USER_ADDRESS);
    keep();
}

AS_WRITTEN uint32_t device_read(void)
{
    return *device_register(CLOCK_DATA);
}

AS_WRITTEN void tlb_flush(void)
{
    __asm__ volatile("tlbi vmalle1; dsb nsh; isb" : : : "memory");
}

AS_WRITTEN volatile char *fault_arm(void)
{
    small_level3[1] = 0;
    __asm__ volatile("dsb nshst; tlbi vaae1, %0; dsb nsh; isb"
                     :
                     : "r"(FAULT_ADDRESS / PAGE_SIZE)
                     : "memory");
    return (volatile char *)FAULT_ADDRESS;
}

AS_WRITTEN void fault_resolve(void)
{
    small_level3[1] = physical(fault_page) | ENTRY_MEMORY | ENTRY_PAGE;
}
