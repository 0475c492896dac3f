/* A boot loader for Arm that copies and relocates itself, and then works through a pointer. */
#include <stddef.h>
#include <stdint.h>

#define DISTANCE 0x01234000
#define AS_WRITTEN __attribute__((noinline, disable_tail_calls))

#pragma GCC visibility push(hidden)

typedef struct {
    uintptr_t address;
    uintptr_t kind;
#ifdef __aarch64__
    uintptr_t addend;
#endif
} Relocation;

extern char image_start[], image_end[];
extern const Relocation relocations_start[], relocations_end[];

AS_WRITTEN void loader_spin(unsigned count)
{
    for (volatile unsigned i = 0; i < count; i++)
        ;
}

/* Returns how far it has moved. */
AS_WRITTEN uintptr_t loader_move(void)
{
    loader_spin(1000000);
    for (volatile char *at = image_start; at < image_end; at++)
        at[DISTANCE] = *at;
    for (const Relocation *entry = relocations_start; entry < relocations_end; entry++) {
        uintptr_t *word = (uintptr_t *)((char *)image_start + DISTANCE +
                                        (entry->address - (uintptr_t)image_start));
#ifdef __aarch64__
        *word = entry->addend + DISTANCE;
#else
        *word += DISTANCE;
#endif
    }
    return DISTANCE;
}

AS_WRITTEN static void loader_work(void)
{
    loader_spin(100000);
}

static void (*volatile command)(void);

AS_WRITTEN void loader_prepare(void)
{
    command = loader_work;
}

AS_WRITTEN static void loader_dispatch(void)
{
    command();
}

AS_WRITTEN void loader_run(void)
{
    for (;;)
        loader_dispatch();
}
