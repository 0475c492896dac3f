// Spins a few calls deep on any Arm board, and touches no device. Where several CPUs start, each
// needs its own RAM at DATA, and the second takes another path.
#define NOINLINE __attribute__((noinline))

void reset(void);
static volatile unsigned sink;

static NOINLINE void board_leaf(void)
{
    for (unsigned i = 0; i < 100000; i++)
        sink = i;
}

static NOINLINE void board_first(void)
{
    board_leaf();
    sink = 1;
}

static NOINLINE void board_second(void)
{
    board_leaf();
    sink = 2;
}

NOINLINE void board_main(unsigned cpu)
{
    while (sink != ~0U) {
        if (cpu & 0xff)
            board_second();
        else
            board_first();
    }
}

#if __ARM_ARCH_PROFILE == 'M'
extern char stack_top[];
__attribute__((section(".vectors"))) void *const vectors[2] = {stack_top, (void *)reset};

__attribute__((naked)) void reset(void)
{
    __asm__("movs r0, #0; bl board_main; b .");
}
#else
__attribute__((naked, section(".vectors"))) void reset(void)
{
    __asm__("ldr sp, =stack_top; mrc p15, 0, r0, c0, c0, 5; bl board_main; b .; .ltorg");
}
#endif
