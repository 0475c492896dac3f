// A made-up guest for the unwinder: a page of code, a stack, and the real collector.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "sampler/collector.h"

#define CODE UINT64_C(0x10000)
#define STACK UINT64_C(0x20000)

typedef struct {
    Memory memory;
    uint8_t code[PAGE_BYTES];
    uint8_t stack[PAGE_BYTES];
    Isa isa;
    ImageSet *images;
    Collector *collector;
    Frame frames[WALK_MAX_DEPTH + 1];
    Stack result;
} FakeGuest;

static inline bool fake_read(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    FakeGuest *guest = (FakeGuest *)memory;
    if (PAGE_START(address) != CODE && PAGE_START(address) != STACK)
        return false;
    memcpy(buffer, (address < STACK ? guest->code : guest->stack) + PAGE_OFFSET(address), size);
    return true;
}

static inline FakeGuest *fake_guest_new(Isa isa)
{
    FakeGuest *guest = g_new0(FakeGuest, 1);
    guest->memory.read = fake_read;
    guest->isa = isa;
    if (isa <= ISA_X86_64)
        memset(guest->code, 0xcc, sizeof guest->code);
    guest->images = image_set_new();
    guest->collector = collector_new(guest->images, CALL_GRAPH_AUTO, 64, NULL);
    return guest;
}

static inline void fake_guest_free(FakeGuest *guest)
{
    image_set_free(guest->images);
    collector_free(guest->collector);
    g_free(guest);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakeGuest, fake_guest_free)

#define PUT_CODE(guest, offset, literal) \
    memcpy((guest)->code + (offset), literal, sizeof(literal) - 1)

static inline void fake_put_words(FakeGuest *guest, size_t offset, const uint64_t *words,
                                  size_t count)
{
    size_t bytes = isa_info(guest->isa)->word_bytes;
    for (size_t i = 0; i < count; i++)
        memcpy(guest->stack + offset + i * bytes, &words[i], bytes);
}
#define WORDS(...) \
    (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)
#define PUT_STACK(guest, offset, ...) fake_put_words(guest, offset, WORDS(__VA_ARGS__))

static inline void fake_walk(FakeGuest *guest, uint64_t pc, uint64_t sp, uint64_t fp, uint64_t lr)
{
    CpuState state = {.pc = pc, .registers = {sp, fp, lr}, .known = 7, .isa = guest->isa};
    Walk walk;
    guest->result = (Stack){state, &guest->memory, .frames = guest->frames};
    walk_begin(&walk, &state, 64);
    collector_finish_walk(guest->collector, &guest->result, &walk, &guest->memory);
}

// The frames are given as offsets into the code.
static inline void fake_expect(const FakeGuest *guest, StackEnd end, const uint64_t *offsets,
                               size_t count)
{
    assert_int_equal(guest->result.depth, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(guest->frames[i].address, CODE + offsets[i]);
    assert_int_equal(guest->result.end, end);
}
#define EXPECT_STACK(guest, end, ...) fake_expect(guest, end, WORDS(__VA_ARGS__))
