#include "sample/precedents.h"

#include <string.h>

#define SLOT_BITS 13
#define MAX_FRAMES 64
// How many samples must agree: with the same pc and stack pointer, or in the same function with a
// stack pointer nearby. The latter serves where even the registers are of two moments.
#define WITNESSES_EXACT 2
#define WITNESSES_NEARBY 6
#define NEARBY_BYTES UINT64_C(256)

typedef struct {
    uint64_t pc; // the function's start, in the entry for any stack pointer
    uint64_t sp; // 0 in that entry
} Key;

typedef struct {
    Key key;
    uint64_t sp;
    uint32_t page;
    uint32_t witnesses;
    uint32_t depth; // of the part on which they agree
    StackEnd end;
    Frame *frames;
} Precedent;

struct Precedents {
    CallCheck *check;
    Precedent slots[1U << SLOT_BITS];
    uint64_t called[1U << SLOT_BITS];
};

Precedents *precedents_new(CallCheck *check)
{
    Precedents *precedents = g_new0(Precedents, 1);
    precedents->check = check;
    return precedents;
}

void precedents_free(Precedents *precedents)
{
    for (size_t i = 0; i < G_N_ELEMENTS(precedents->slots); i++)
        g_free(precedents->slots[i].frames);
    g_free(precedents);
}

static size_t slot_of(uint64_t address, uint64_t detail)
{
    return (address * 8191 + detail) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
}

static Key exact_key(const Stack *stack)
{
    return (Key){stack->frames[0].address, stack->state.registers[REG_SP]};
}

static Key function_key(const Precedents *precedents, const Stack *stack)
{
    return (Key){call_check_function_start(precedents->check, &stack->frames[0])};
}

static bool is_about(const Precedent *precedent, const Frame *top, Key key)
{
    return precedent->witnesses && precedent->key.pc == key.pc && precedent->key.sp == key.sp &&
           precedent->page == top->page;
}

static uint32_t agreed_depth(CallCheck *check, const Precedent *precedent, const Stack *stack)
{
    uint32_t depth = 1;
    while (depth < MIN(precedent->depth, stack->depth) &&
           call_check_same_function(check, &precedent->frames[depth], &stack->frames[depth]))
        depth++;
    return depth;
}

static void witness(Precedents *precedents, const Stack *stack, Key key)
{
    const Frame *top = &stack->frames[0];
    Precedent *precedent = &precedents->slots[slot_of(key.pc, key.sp)];
    if (is_about(precedent, top, key)) {
        uint32_t depth = agreed_depth(precedents->check, precedent, stack);
        if (depth < precedent->depth)
            precedent->end = STACK_CUT_TORN;
        precedent->depth = depth;
    } else {
        uint32_t depth = MIN(stack->depth, MAX_FRAMES);
        *precedent = (Precedent){.key = key,
                                 .page = top->page,
                                 .depth = depth,
                                 .frames = g_renew(Frame, precedent->frames, depth)};
        precedent->end = stack->end;
    }
    if (precedent->depth < stack->depth)
        precedent->end = STACK_CUT_TORN;
    // The latest call sites, so that each of a function's sites gets its share.
    memcpy(precedent->frames, stack->frames, precedent->depth * sizeof(Frame));
    precedent->sp = stack->state.registers[REG_SP];
    precedent->witnesses += precedent->witnesses < UINT32_MAX;
}

void precedents_add(Precedents *precedents, const Stack *stack)
{
    witness(precedents, stack, exact_key(stack));
    witness(precedents, stack, function_key(precedents, stack));
    for (const Frame *frame = stack->frames; frame + 1 < stack->frames + stack->depth; frame++) {
        if (!((frame[0].flags ^ frame[1].flags) & FRAME_USER))
            precedents->called[slot_of(frame->address, frame->page)] = frame->address;
    }
}

bool precedents_show_caller(const Precedents *precedents, const Frame *frame)
{
    return precedents->called[slot_of(frame->address, frame->page)] == frame->address;
}

static void mend_from(const Precedents *precedents, Stack *stack, Key key, uint32_t witnesses)
{
    const Frame *top = &stack->frames[0];
    const Precedent *precedent = &precedents->slots[slot_of(key.pc, key.sp)];
    uint64_t distance = stack->state.registers[REG_SP] - precedent->sp + NEARBY_BYTES;
    if (stack->end != STACK_CUT_TORN || !is_about(precedent, top, key) ||
        precedent->witnesses < witnesses || distance > 2 * NEARBY_BYTES ||
        agreed_depth(precedents->check, precedent, stack) < stack->depth)
        return;
    memcpy(stack->frames + stack->depth, precedent->frames + stack->depth,
           (precedent->depth - stack->depth) * sizeof(Frame));
    stack->depth = precedent->depth;
    stack->end = precedent->end;
}

void precedents_mend(const Precedents *precedents, Stack *stack)
{
    mend_from(precedents, stack, exact_key(stack), WITNESSES_EXACT);
    mend_from(precedents, stack, function_key(precedents, stack), WITNESSES_NEARBY);
}
