/* Maps many small buffers, writes to each page, reads it back and frees them, over and over. */
#include "user/workload.h"

#include <stdbool.h>

#include "kernel/page.h"
#include "user/syscall.h"

#define ROUNDS 2
#define BUFFERS 2048
#define BUFFER_PAGES 3
#define BUFFER_SPACING ((BUFFER_PAGES + 1) * PAGE_SIZE) /* With a guard page. */

/* Odd strides visit every buffer once, each in another order. */
#define MAP_STRIDE 1
#define TOUCH_STRIDE 149
#define UNMAP_STRIDE 211

#define CHECK(condition) ((condition) ? (void)0 : workload_exit(__LINE__))

/* Keeps each step a frame of its own in a profile. */
#define STEP __attribute__((noinline)) static

STEP bool workload_syscall(enum syscall number, uint64_t first, uint64_t second)
{
    uint64_t result = number;
    __asm__ volatile("syscall" : "+a"(result) : "D"(first), "S"(second) : "rcx", "r11", "memory");
    return result;
}

static _Noreturn void workload_exit(uint64_t status)
{
    workload_syscall(SYSCALL_EXIT, status, 0);
    __builtin_trap();
}

static uint64_t buffer_at(uint64_t step, uint64_t stride)
{
    return USER_MEMORY_START + step * stride % BUFFERS * BUFFER_SPACING;
}

static volatile uint64_t *first_words(uint64_t buffer, uint64_t page)
{
    return (volatile uint64_t *)(buffer + page * PAGE_SIZE);
}

STEP void workload_map_buffers(void)
{
    for (uint64_t step = 0; step < BUFFERS; step++)
        CHECK(workload_syscall(SYSCALL_MAP, buffer_at(step, MAP_STRIDE), BUFFER_PAGES * PAGE_SIZE));
}

STEP void workload_touch_buffers(void)
{
    for (uint64_t step = 0; step < BUFFERS; step++) {
        uint64_t buffer = buffer_at(step, TOUCH_STRIDE);
        for (uint64_t page = 0; page < BUFFER_PAGES; page++) {
            volatile uint64_t *words = first_words(buffer, page);
            words[0] = buffer + page;
            /* An unzeroed page, or a stale TLB entry, would show the last round's mark. */
            CHECK(words[1] == 0);
            words[1] = 1;
        }
    }
}

STEP void workload_unmap_buffers(void)
{
    for (uint64_t step = 0; step < BUFFERS; step++) {
        uint64_t buffer = buffer_at(step, UNMAP_STRIDE);
        for (uint64_t page = 0; page < BUFFER_PAGES; page++)
            CHECK(first_words(buffer, page)[0] == buffer + page);
        CHECK(workload_syscall(SYSCALL_UNMAP, buffer, 0));
    }
}

void workload_main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        workload_map_buffers();
        workload_touch_buffers();
        workload_unmap_buffers();
    }
    workload_exit(0);
}
