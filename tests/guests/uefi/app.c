// A UEFI application with a known call graph: efi_main > outer > middle > leaf, and
// efi_main > outer > with_large_frame > with_variable_frame > leaf.
#define FUNCTION __attribute__((noinline, used))

// Another value makes another build.
#ifndef EXTRA
#define EXTRA 0
#endif

volatile unsigned sink;

// An address in the code, which the loader has to relocate.
#ifdef __x86_64__
#define ABSOLUTE() __asm__ volatile("movabsq $sink, %%rax" ::: "rax")
#else
#define ABSOLUTE() __asm__ volatile("b 1f; .quad sink; 1:")
#endif

static inline __attribute__((always_inline)) void inlined_step(unsigned value)
{
    sink = value;
}

FUNCTION void leaf(unsigned count)
{
    ABSOLUTE();
    while (count--)
        inlined_step(count);
}

static FUNCTION void middle(unsigned count)
{
    for (unsigned i = 0; i < 3; i++) {
        leaf(count + i);
        sink = i;
    }
}

FUNCTION void with_variable_frame(unsigned count)
{
    volatile unsigned char room[count % 64 + 1];
    room[0] = 1;
    leaf(count);
    sink = room[0];
}

FUNCTION void with_large_frame(unsigned count)
{
    volatile unsigned char room[3000];
    room[count % 64] = 1;
    with_variable_frame(count);
    sink = room[count % 64];
}

FUNCTION void outer(unsigned count)
{
    middle(count);
    with_large_frame(count);
    sink = 0;
}

unsigned long long efi_main(void *image, void *system)
{
    while (image && system)
        outer(20 + sink % 8 + EXTRA);
    return 0;
}
