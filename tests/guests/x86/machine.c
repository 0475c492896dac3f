/* QEMU's PC, in protected or long mode. */
#include "../machine.h"
#include "layout.h"

#pragma GCC visibility push(hidden)
extern const char trampoline[], user_program[], fault_stub[], timer_stub[], user_exit_stub[];
extern uint64_t gdt[];
extern uintptr_t page_directory[];
extern volatile unsigned cpus_started;
void user_enter(unsigned count, uintptr_t code, void *kernel_stack_slot);
void machine_init(unsigned cpu, uint32_t multiboot_info);
#pragma GCC visibility pop

#define PAGE_SIZE 4096
#define PAGE_ALIGNED __attribute__((aligned(PAGE_SIZE)))
#define TABLE_ENTRIES (PAGE_SIZE / sizeof(uintptr_t))
#define APIC_ADDRESS 0xfee00000
#define HPET_ADDRESS 0xfed00000

enum small_page {
    USER_PAGE,
    FAULT_PAGE,
    APIC_PAGE,
    HPET_PAGE,
};

enum {
    PAGE_KERNEL = 0x3,
    PAGE_USER = 0x7,
    VECTOR_PAGE_FAULT = 14,
    VECTOR_TIMER = 0x20,
    VECTOR_USER_EXIT = 0x80,
    APIC_END_OF_INTERRUPT = 0xb0,
    APIC_SPURIOUS = 0xf0,
    APIC_COMMAND = 0x300,
    APIC_TIMER = 0x320,
    APIC_TIMER_COUNT = 0x380,
    APIC_TIMER_DIVIDER = 0x3e0,
    HPET_CONFIGURATION = 0x10,
    HPET_COUNTER = 0xf0,
    /* Covers the trampoline, and the user program. */
    SNIPPET_SIZE = 64,
};

struct __attribute__((packed)) task_state {
    uint32_t reserved;
    uintptr_t kernel_stack;
    uint32_t kernel_stack_segment; /* long mode has none */
    uint8_t unused[92];
};

static PAGE_ALIGNED uintptr_t small_level1[TABLE_ENTRIES];
static PAGE_ALIGNED char user_page[PAGE_SIZE], fault_page[PAGE_SIZE];
static uint64_t idt[256 * DESCRIPTOR_BYTES / 8];
static struct task_state task_states[MAX_CPUS];
static char command_line[1024];

/* Under TCG the counter is the host's. */
const uint64_t cpu_cycles_per_ms = 2500000;

INLINE void port_write(uint16_t port, uint8_t value)
{
    __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

INLINE uint8_t port_read(uint16_t port)
{
    uint8_t value;

    __asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
    return value;
}

INLINE uintptr_t physical(const void *pointer)
{
    return (uintptr_t)pointer - HIGH_HALF;
}

INLINE uintptr_t page_address(enum small_page page)
{
    return SMALL_PAGES + (uintptr_t)page * PAGE_SIZE;
}

INLINE volatile uint32_t *device_register(enum small_page page, unsigned offset)
{
    return (volatile uint32_t *)(page_address(page) + offset);
}

static void copy(volatile char *to, const char *from, unsigned size)
{
    while (size--)
        *to++ = *from++;
}

/* Long mode adds a second word, for the top half of the address. */
static void set_descriptor(uint64_t *descriptor, uint64_t first_word, uint64_t address)
{
    descriptor[0] = first_word;
    if (DESCRIPTOR_BYTES == 16)
        descriptor[1] = address >> 32;
}

static void set_gate(unsigned vector, const char *handler, uint64_t privilege)
{
    uint64_t address = (uintptr_t)handler;
    uint64_t type = 0x8e | privilege << 5;

    set_descriptor(&idt[vector * DESCRIPTOR_BYTES / 8],
                   (address & 0xffff) | KERNEL_CODE << 16 | type << 40 | (address >> 16) << 48,
                   address);
}

#ifdef GUEST_PIT
void machine_set_interrupt(unsigned vector, const void *handler)
{
    set_gate(vector, handler, 0);
}
#endif

static void init_shared(uint32_t multiboot_info)
{
    const uint32_t *info = (const uint32_t *)(uintptr_t)multiboot_info;

    copy(command_line, (const char *)(uintptr_t)info[4], sizeof command_line - 1);
    copy(user_page, user_program, SNIPPET_SIZE);
    small_level1[USER_PAGE] = physical(user_page) | PAGE_USER;
    small_level1[APIC_PAGE] = APIC_ADDRESS | PAGE_KERNEL;
    small_level1[HPET_PAGE] = HPET_ADDRESS | PAGE_KERNEL;
    page_directory[SMALL_PAGES / LARGE_PAGE_SIZE] = physical(small_level1) | PAGE_USER;
    tlb_flush();
    set_gate(VECTOR_PAGE_FAULT, fault_stub, 0);
    set_gate(VECTOR_TIMER, timer_stub, 0);
    set_gate(VECTOR_USER_EXIT, user_exit_stub, 3);
    /* The firmware leaves the old interrupt controllers unmasked. */
    port_write(0x21, 0xff);
    port_write(0xa1, 0xff);
    *device_register(HPET_PAGE, HPET_CONFIGURATION) = 1;
}

static void load_tables(unsigned cpu)
{
    struct __attribute__((packed)) {
        uint16_t limit;
        void *base;
    } volatile idt_pointer;
    uint64_t base = (uintptr_t)&task_states[cpu];
    uint16_t selector = FIRST_TSS + 16 * cpu;

    task_states[cpu].kernel_stack_segment = KERNEL_DATA;
    set_descriptor(&gdt[selector / 8],
                   (sizeof(struct task_state) - 1) | (base & 0xffffff) << 16 | 0x89ULL << 40 |
                       (base >> 24) << 56,
                   base);
    idt_pointer.limit = sizeof idt - 1;
    idt_pointer.base = idt;
    __asm__ volatile("lidt %0; ltr %1" : : "m"(idt_pointer), "r"(selector) : "memory");
}

void machine_init(unsigned cpu, uint32_t multiboot_info)
{
    if (cpu == 0)
        init_shared(multiboot_info);
    load_tables(cpu);
    *device_register(APIC_PAGE, APIC_SPURIOUS) = 0x1ff;
    *device_register(APIC_PAGE, APIC_TIMER_DIVIDER) = 0xb; /* a tick each nanosecond */
    *device_register(APIC_PAGE, APIC_TIMER) = VECTOR_TIMER;
}

const char *machine_command_line(void)
{
    return command_line;
}

void machine_start_cpus(void)
{
    /* Item 5 of QEMU's firmware configuration is the number of CPUs. */
    __asm__ volatile("outw %0, %1" : : "a"((uint16_t)5), "Nd"((uint16_t)0x510));
    unsigned count = port_read(0x511);

    copy((volatile char *)(HIGH_HALF + TRAMPOLINE_ADDRESS), trampoline, SNIPPET_SIZE);
    /* INIT, then STARTUP, to all the others. A CPU that is busy with the first loses the second. */
    *device_register(APIC_PAGE, APIC_COMMAND) = 0xc4500;
    while (cpus_started < count) {
        cpu_sleep();
        *device_register(APIC_PAGE, APIC_COMMAND) = 0xc4600 | TRAMPOLINE_ADDRESS / PAGE_SIZE;
    }
}

AS_WRITTEN void console_put(char character)
{
    while (!(port_read(0x3fd) & 0x20))
        keep();
    port_write(0x3f8, character);
}

AS_WRITTEN uint64_t cpu_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

AS_WRITTEN void cpu_sleep(void)
{
    *device_register(APIC_PAGE, APIC_TIMER_COUNT) = SLEEP_MS * 1000000;
    __asm__ volatile("sti; hlt; cli");
    *device_register(APIC_PAGE, APIC_END_OF_INTERRUPT) = 0;
}

AS_WRITTEN void cpu_halt(void)
{
    for (;;)
        __asm__ volatile("cli; hlt");
}

AS_WRITTEN void cpu_spin_in_user_mode(unsigned count)
{
    uint16_t selector;

    __asm__("str %0" : "=r"(selector));
    user_enter(count, page_address(USER_PAGE),
               &task_states[(selector - FIRST_TSS) / 16].kernel_stack);
    keep();
}

AS_WRITTEN uint32_t device_read(void)
{
    return *device_register(HPET_PAGE, HPET_COUNTER);
}

AS_WRITTEN void tlb_flush(void)
{
    uintptr_t root;

    __asm__ volatile("mov %%cr3, %0; mov %0, %%cr3" : "=r"(root) : : "memory");
}

AS_WRITTEN volatile char *fault_arm(void)
{
    small_level1[FAULT_PAGE] = 0;
    __asm__ volatile("invlpg (%0)" : : "r"(page_address(FAULT_PAGE)) : "memory");
    return (volatile char *)page_address(FAULT_PAGE);
}

AS_WRITTEN void fault_resolve(void)
{
    small_level1[FAULT_PAGE] = physical(fault_page) | PAGE_KERNEL;
}
