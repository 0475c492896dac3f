// Keeps values that the tests know in registers that QEMU does not show.
#define NOINLINE __attribute__((noinline))

void reset(void);
static volatile unsigned sink;

static inline __attribute__((always_inline)) void spin(void)
{
    for (unsigned i = 0; i < 100000; i++)
        sink = i;
}

#if __ARM_ARCH_PROFILE == 'M'
// An unprivileged thread on the process stack shares its time with a handler.
extern char stack_top[];

static void modes_handler(void)
{
    spin();
}

__attribute__((section(".vectors"))) void *const vectors[12] = {
    stack_top, (void *)reset, [11] = (void *)modes_handler};

NOINLINE void modes_thread(void)
{
    while (sink != ~0U) {
        spin();
        __asm__ volatile("svc #0");
    }
}

__attribute__((naked)) void reset(void)
{
    __asm__("ldr r0, =stack_top - 1024; msr psp, r0; movs r0, #3; msr control, r0; isb\n"
            "bl modes_thread; b .; .ltorg");
}
#else
// Each other mode's sp is its number times 0x100, and its lr is 4 more. It runs in supervisor mode.
NOINLINE void modes_thread(void)
{
    while (sink != ~0U)
        spin();
}

__attribute__((naked, section(".vectors"))) void reset(void)
{
    __asm__(".irp mode, 0x1f, 0x17, 0x1b, 0x12, 0x11\n"
            "cps #\\mode; mov sp, #\\mode * 0x100; add lr, sp, #4\n"
            ".endr\n"
            "cps #0x13; ldr r0, =0x600001d2; msr spsr_fsxc, r0\n"
            "ldr sp, =stack_top; bl modes_thread; b .; .ltorg");
}
#endif
