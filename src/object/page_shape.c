#include "object/page_shape.h"

#include <string.h>

#include "object/flow.h"

// A call this near is a trick with the return address, or asks for its own address.
#define LOCAL_CALL_BYTES 16

static bool find_far_call(const CodePage *page, unsigned at, uint64_t *target)
{
    const IsaTools *tools = isa_tools(page->isa);
    return tools->far_target && at >= 4 && at + 4 <= PAGE_BYTES &&
           tools->far_target(page->bytes + at - 4, page->address + at - 4, target);
}

static void note_call(PageShape *shape, unsigned at, const Instruction *call)
{
    uint64_t target = call->target;
    if (!call->has_target && !find_far_call(shape->page, at, &target))
        return;
    if (target - (shape->page->address + at) <= LOCAL_CALL_BYTES)
        return;
    for (unsigned i = 0; i < shape->calls->len; i++) {
        if (g_array_index(shape->calls, ShapeCall, i).target == target)
            return;
    }
    ShapeCall noted = {shape->page->address + at, target};
    g_array_append_val(shape->calls, noted);
}

// The function before may end in a literal pool, but most begin by saving the link register.
static bool saves_link(const PageShape *shape, const Instruction *instruction)
{
    for (unsigned i = 0; shape_is_noisy(shape) && i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_STORE &&
            effect->value == isa_info(shape->page->isa)->machine[REG_LR])
            return true;
    }
    return false;
}

typedef struct {
    bool ended;  // nothing runs into this place
    bool called; // unless the call before it returns
    bool padded;
    bool jumped_to[PAGE_BYTES];
} Sweep;

// Returns how many bytes it took.
static unsigned sweep_instruction(PageShape *shape, Sweep *sweep, unsigned at)
{
    const CodePage *page = shape->page;
    const uint8_t *code = page->bytes + at;
    uint64_t address = page->address + at;
    Instruction instruction;
    const IsaTools *tools = isa_tools(page->isa);
    bool zero_fill = tools->zeros_decode && sweep->ended && code[0] == 0;
    if (zero_fill || !isa_decode(page->isa, code, PAGE_BYTES - at, address, &instruction) ||
        instruction.length > PAGE_BYTES - at) {
        unsigned step = isa_info(page->isa)->alignment;
        memset(shape->spots + at, SPOT_UNKNOWN, step);
        sweep->ended = true;
        return step;
    }

    bool padding = tools->is_padding && tools->is_padding(code, instruction.length);
    bool is_entry =
        sweep->ended || (sweep->called && sweep->padded) || saves_link(shape, &instruction);
    shape->spots[at] = is_entry ? SPOT_ENTRY : SPOT_INSTRUCTION;
    sweep->padded = padding;
    if (padding)
        return instruction.length;
    if (is_entry && !sweep->jumped_to[at])
        g_array_append_val(shape->entries, address);
    sweep->ended = !instruction_goes_on(&instruction);
    sweep->called = instruction.flow == FLOW_CALL;
    if (sweep->called)
        note_call(shape, at, &instruction);
    else if (instruction.has_target && PAGE_START(instruction.target) == page->address)
        sweep->jumped_to[PAGE_OFFSET(instruction.target)] |= instruction.conditional;
    return instruction.length;
}

static void measure_entry_shares(PageShape *shape)
{
    unsigned entries[SHAPE_RESIDUES] = {0};
    unsigned known[SHAPE_RESIDUES] = {0};
    for (unsigned at = 0; at < PAGE_BYTES; at++) {
        entries[at % SHAPE_RESIDUES] += shape->spots[at] == SPOT_ENTRY;
        known[at % SHAPE_RESIDUES] += shape->spots[at] != SPOT_UNKNOWN;
    }
    for (unsigned i = 0; i < SHAPE_RESIDUES; i++)
        shape->entry_share[i] = (entries[i] + 1.0) / (known[i] + 1.0);
}

PageShape *page_shape_new(const CodePage *page)
{
    PageShape *shape = g_new0(PageShape, 1);
    shape->page = page;
    shape->calls = g_array_new(false, false, sizeof(ShapeCall));
    shape->entries = g_array_new(false, false, sizeof(uint64_t));
    Sweep sweep = {0};
    for (unsigned at = 0; at < PAGE_BYTES;)
        at += sweep_instruction(shape, &sweep, at);
    // The page may begin in the middle of an instruction, and decoding takes a few to recover.
    memset(shape->spots, SPOT_UNKNOWN, 2 * (size_t)INSTRUCTION_MAX_BYTES);
    measure_entry_shares(shape);
    return shape;
}

void page_shape_free(PageShape *shape)
{
    g_array_unref(shape->calls);
    g_array_unref(shape->entries);
    g_free(shape);
}
