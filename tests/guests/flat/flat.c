// For CPUs without a port: two functions that do the same work, one three times as often.
#if defined(__powerpc__)
#define START "lis 1, 0x80; b run"
#elif defined(__mips__)
#define START "lui $sp, 0x8080; j run"
#else
#define START "llilh %r15, 0x80; j run"
#endif

__asm__(".globl _start; .type _start, @function; _start: " START "; .size _start, . - _start");

volatile unsigned sink;

#define WORK(name)                            \
    __attribute__((noinline)) void name(void) \
    {                                         \
        for (unsigned i = 0; i < 1000; i++)   \
            sink = i;                         \
    }

WORK(often)
WORK(seldom)

__attribute__((noinline)) void mark(void)
{
    sink = 0;
}

void run(void)
{
    for (;;) {
        mark();
        often();
        often();
        often();
        seldom();
#ifdef HALT
        __asm__ volatile("wait");
#endif
    }
}
