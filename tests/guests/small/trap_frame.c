// A kernel that saves its program's registers in a structure, not on a stack; see trap_frame.S.
// With PAGING, the program has a page table of its own, and runs at addresses where the kernel's
// table has nothing. Each kind of request has its own callers, so that an earlier one's show.
#include "small.h"

enum {
    STACK_WORDS = 512,
    GIB = 1 << 30
};

// trap_frame.S knows this layout.
typedef struct {
    Word pc, sp, return_address, frame_pointer, scratch, argument;
    Word kernel_sp, handler, kernel_table, user_table;
} TrapFrame;

void enter_kernel(void);
void leave_kernel(TrapFrame *saved);

static TrapFrame frame;
static Word kernel_stack[STACK_WORDS] STACK_ALIGNED, user_stack[STACK_WORDS] STACK_ALIGNED;

// The kernel gives back only the registers of a TrapFrame. It uses no other callee-saved one.
FUNCTION void request(Word kind)
{
#ifdef __riscv
    register Word argument __asm__("a0") = kind;
    __asm__ volatile("ecall" ::"r"(argument) : "memory");
#else
    register Word argument __asm__("x0") = kind;
    __asm__ volatile("svc 0" ::"r"(argument) : "memory");
#endif
}

FUNCTION void ask_first(void)
{
    request(1);
}

FUNCTION void ask_second(void)
{
    volatile unsigned char other_frame_size[40];
    other_frame_size[0] = 1;
    request(2);
    sink = other_frame_size[0];
}

FUNCTION void program(void)
{
    for (;;) {
        ask_first();
        ask_second();
    }
}

FUNCTION void serve_first(void)
{
    spin(20000);
}

FUNCTION void serve_second(void)
{
    spin(20001);
}

FUNCTION void on_trap(void)
{
#if defined(__aarch64__)
    __asm__ volatile("mrs %0, elr_el1" : "=r"(frame.pc));
#elif defined(PAGING)
    __asm__ volatile("csrr %0, sepc; addi %0, %0, 4" : "=r"(frame.pc));
#else
    __asm__ volatile("csrr %0, mepc; addi %0, %0, 4" : "=r"(frame.pc));
#endif
    if (frame.argument == 1)
        serve_first();
    else
        serve_second();
    leave_kernel(&frame);
}

#ifdef PAGING
// Entries for a GiB each. The program's copy of RAM follows the kernel's.
#define USER_OFFSET GIB
static Word kernel_table[512] __attribute__((aligned(4096)));
static Word user_table[512] __attribute__((aligned(4096)));
#else
#define USER_OFFSET 0
#endif

INLINE void set_up_cpu(void)
{
#if defined(__aarch64__)
    __asm__ volatile("msr vbar_el1, %0" ::"r"((Word)enter_kernel - 0x400));
#ifdef PAGING
    enum {
        RAM_BLOCK = 0x40000401,
        FOR_EL0 = 0x40
    };
    kernel_table[1] = user_table[1] = RAM_BLOCK;
    user_table[2] = RAM_BLOCK | FOR_EL0;
    frame.kernel_table = (Word)kernel_table;
    frame.user_table = (Word)user_table;
    __asm__ volatile("msr mair_el1, %0; msr tcr_el1, %1; msr ttbr0_el1, %2; isb;"
                     "msr sctlr_el1, %3; isb" ::"r"(0xffL),
                     "r"(25L | 1 << 23), "r"(kernel_table), "r"(0x30d00801L)
                     : "memory");
#endif
#else
    __asm__ volatile("csrw pmpaddr0, %0; csrw pmpcfg0, %1" ::"r"(-1L), "r"(15));
#ifdef PAGING
    enum {
        RAM_BLOCK = 0x200000cf,
        FOR_USER = 0x10,
        USER_ECALL = 1 << 8,
        TO_SUPERVISOR = 1 << 11
    };
    const Word sv39 = 8UL << 60;
    kernel_table[2] = user_table[2] = RAM_BLOCK;
    user_table[3] = RAM_BLOCK | FOR_USER;
    frame.kernel_table = sv39 | (Word)kernel_table >> 12;
    frame.user_table = sv39 | (Word)user_table >> 12;
    __asm__ volatile("csrw stvec, %0; csrw medeleg, %1" ::"r"(enter_kernel), "r"(USER_ECALL));
    __asm__ volatile("csrs mstatus, %0; lla t0, 1f; csrw mepc, t0; mret; 1:" ::"r"(TO_SUPERVISOR)
                     : "t0", "memory");
#else
    __asm__ volatile("csrw mtvec, %0" ::"r"(enter_kernel));
#endif
#endif
}

void set_up(void)
{
    frame.pc = (Word)program + USER_OFFSET;
    frame.sp = (Word)(user_stack + STACK_WORDS) + USER_OFFSET;
    frame.kernel_sp = (Word)(kernel_stack + STACK_WORDS);
    frame.handler = (Word)on_trap;
    set_up_cpu();
}

void guest_main(void)
{
    leave_kernel(&frame);
}
