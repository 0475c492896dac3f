// There are two passes. The first learns what is called and where constants lie, so that the second
// can end a block at each function's start.
#include "object/code_sweep.h"

#include "object/flow.h"

// What is known of each byte.
enum {
    MARK_START = 1,
    MARK_END = 2,
    MARK_DATA = 4,
    MARK_DECODED = 8,      // an instruction begins here
    MARK_OPENS_FRAME = 16, // and it makes room on the stack
    MARK_CALLED = 32,
    MARK_CALLED_OR_JUMPED_TO = 64, // see IsaTools.calls_may_jump
};

typedef struct {
    Memory memory; // first, to be cast; it reads `range`
    const CodeMap *code;
    uint8_t **marks; // for each range
    CodeSweep found;

    const CodeRange *range;
    Isa isa;
    SweptBlock block; // is open if its end is above its start; else holds flags for the next
    bool released;    // the block's latest change to the stack pointer gave room back
} Sweeper;

static bool read_range(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const CodeRange *range = ((Sweeper *)memory)->range;
    uint64_t at = address - range->address;
    if (at > range->size || size > range->size - at)
        return false;
    memcpy(buffer, range->bytes + at, size);
    return true;
}

// NULL outside the code.
static uint8_t *mark_at(const Sweeper *sweeper, uint64_t address)
{
    const CodeRange *range = code_map_find(sweeper->code, address);
    return range ? &sweeper->marks[range - sweeper->code->ranges][address - range->address] : NULL;
}

static void add_mark(const Sweeper *sweeper, uint64_t address, uint64_t size, uint8_t kind)
{
    for (uint64_t i = 0; i < size; i++) {
        uint8_t *mark = mark_at(sweeper, address + i);
        if (mark)
            *mark |= kind;
    }
}

static bool is_open(const Sweeper *sweeper)
{
    return sweeper->block.end > sweeper->block.start;
}

static void close_block(Sweeper *sweeper)
{
    if (!is_open(sweeper))
        return;
    g_array_append_val(sweeper->found.blocks, sweeper->block);
    sweeper->block = (SweptBlock){0};
    sweeper->released = false;
}

static void note_effects(Sweeper *sweeper, uint64_t address, const Instruction *instruction)
{
    const IsaInfo *info = isa_info(sweeper->isa);
    // To pop a return address is to release no frame.
    if (instruction->flow == FLOW_RETURN && info->calls_push)
        return;
    unsigned sp = info->machine[REG_SP];
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_LITERAL)
            add_mark(sweeper, (uint64_t)effect->offset, effect->bytes, MARK_DATA);
        bool subtracts = effect->kind == EFFECT_SUBTRACT;
        if ((effect->kind != EFFECT_SET && !subtracts) || effect->value != sp ||
            effect->base >= MACHINE_ZERO)
            continue;
        sweeper->released = effect->base != sp || (!subtracts && effect->offset > 0);
        sweeper->block.opens_frame |= !sweeper->released;
        if (!sweeper->released)
            add_mark(sweeper, address, 1, MARK_OPENS_FRAME);
        if (sweeper->block.first_use == FRAME_UNTOUCHED)
            sweeper->block.first_use = sweeper->released ? FRAME_RELEASED : FRAME_OPENED;
    }
}

// Adds what the decoder cannot see in the one instruction.
static void complete(Sweeper *sweeper, uint64_t at, Instruction *instruction)
{
    const CodeRange *range = sweeper->range;
    const IsaTools *tools = isa_tools(sweeper->isa);
    const IsaInfo *info = isa_info(sweeper->isa);
    uint64_t address = range->address + at;
    InlineData data;
    if (tools->inline_data &&
        tools->inline_data(range->bytes + at, range->size - at, address, &data)) {
        add_mark(sweeper, data.address, data.size, MARK_DATA);
        if (data.last_case) {
            instruction_go(instruction, FLOW_JUMP, data.last_case);
            instruction->conditional = true;
        }
    }
    if (instruction->flow == FLOW_NEXT)
        return;
    if (info->skip_conditional && info->skip_conditional(&sweeper->memory, address) != address)
        instruction->conditional = true;
    uint64_t target = 0;
    if (tools->far_target && instruction->length == 4 && at >= 4 &&
        tools->far_target(range->bytes + at - 4, address - 4, &target))
        instruction_go(instruction, instruction->flow == FLOW_CALL ? FLOW_CALL : FLOW_JUMP, target);
    // A target that the loader has yet to write is none, and a call of the next instruction may
    // only be after the pc.
    if ((range->wildcards && range->wildcards[at + instruction->length - 1]) ||
        (instruction->flow == FLOW_CALL && info->calls_push &&
         instruction->target == address + instruction->length))
        instruction->has_target = false;
}

static void add_instruction(Sweeper *sweeper, uint64_t address, const Instruction *instruction)
{
    SweptBlock *block = &sweeper->block;
    if (!is_open(sweeper))
        block->start = address;
    block->end = address + instruction->length;
    note_effects(sweeper, address, instruction);
    block->may_switch |= instruction->flow == FLOW_JUMP_INDIRECT && !sweeper->released;
    if (instruction->flow == FLOW_JUMP && instruction->has_target) {
        SweptJump jump = {address, instruction->target, instruction->conditional};
        g_array_append_val(sweeper->found.jumps, jump);
    }
    if (instruction->flow == FLOW_CALL && instruction->has_target)
        add_mark(sweeper, instruction->target, 1,
                 isa_tools(sweeper->isa)->calls_may_jump ? MARK_CALLED_OR_JUMPED_TO : MARK_CALLED);
    if (instruction->flow == FLOW_CALL && !instruction->conditional) {
        block->exit = EXIT_CALL;
        block->callee = instruction->has_target ? instruction->target : 0;
        close_block(sweeper);
    } else if (!instruction_goes_on(instruction)) {
        block->exit = instruction->flow == FLOW_RETURN ? EXIT_RETURN : EXIT_OTHER;
        close_block(sweeper);
    }
}

// Takes what lies `at` bytes into the range, and returns its length.
static unsigned step(Sweeper *sweeper, uint8_t *marks, uint64_t at)
{
    const CodeRange *range = sweeper->range;
    const uint8_t *bytes = range->bytes + at;
    uint64_t address = range->address + at;
    if (marks[at] & (MARK_START | MARK_END | MARK_DATA))
        close_block(sweeper);
    sweeper->block.is_fresh |= (marks[at] & MARK_END) != 0;
    bool is_start = marks[at] & MARK_START;
    if (!is_start && (marks[at] & MARK_DATA))
        return 1;

    const ElfMachine *machine = isa_tools(sweeper->isa)->elf;
    if (!is_open(sweeper) && machine->isa_at)
        sweeper->isa =
            machine->isa_at(bytes, range->size - at, address, at > 0 ? sweeper->isa : ISA_COUNT);
    const IsaTools *tools = isa_tools(sweeper->isa);
    bool may_be_padding = !is_open(sweeper) && !is_start;
    if (address % isa_info(sweeper->isa)->alignment != 0 ||
        (may_be_padding && tools->zeros_decode && bytes[0] == 0 && range->size - at > 1 &&
         (bytes[1] == 0 || (at > 0 && bytes[-1] == 0))))
        return 1;

    Instruction instruction;
    bool decodes = isa_decode(sweeper->isa, bytes, range->size - at, address, &instruction);
    for (unsigned i = 1; decodes && i < instruction.length; i++)
        decodes = !(marks[at + i] & (MARK_START | MARK_END));
    if (!decodes) {
        close_block(sweeper);
        sweeper->block.follows_junk |= bytes[0] != 0;
        return 1;
    }
    marks[at] |= MARK_DECODED;
    if (may_be_padding && tools->is_padding && tools->is_padding(bytes, instruction.length))
        return instruction.length;
    sweeper->block.is_start |= is_start;
    sweeper->block.may_be_called |= !is_open(sweeper) && (marks[at] & MARK_CALLED_OR_JUMPED_TO);
    complete(sweeper, at, &instruction);
    add_instruction(sweeper, address, &instruction);
    return instruction.length;
}

static void run_pass(Sweeper *sweeper)
{
    const CodeMap *code = sweeper->code;
    g_array_set_size(sweeper->found.blocks, 0);
    g_array_set_size(sweeper->found.jumps, 0);
    for (size_t i = 0; i < code->count; i++) {
        sweeper->range = &code->ranges[i];
        sweeper->block = (SweptBlock){.is_fresh = true};
        for (uint64_t at = 0; at < sweeper->range->size;)
            at += step(sweeper, sweeper->marks[i], at);
        close_block(sweeper);
    }
}

static void mark_callees(const Sweeper *sweeper)
{
    for (size_t i = 0; i < sweeper->code->count; i++) {
        uint8_t *marks = sweeper->marks[i];
        for (uint64_t at = 0; at < sweeper->code->ranges[i].size; at++) {
            bool is_called = (marks[at] & MARK_CALLED) || ((marks[at] & MARK_CALLED_OR_JUMPED_TO) &&
                                                           (marks[at] & MARK_OPENS_FRAME));
            // Data that was taken for a call seldom leads to an instruction.
            if (is_called && (marks[at] & MARK_DECODED))
                marks[at] |= MARK_START;
        }
    }
}

CodeSweep code_sweep(const CodeMap *code, const GArray *starts, const GArray *ends)
{
    g_autoptr(GPtrArray) marks = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < code->count; i++)
        g_ptr_array_add(marks, g_malloc0(code->ranges[i].size));
    Sweeper sweeper = {.memory = {.read = read_range},
                       .code = code,
                       .marks = (uint8_t **)marks->pdata,
                       .found = {g_array_new(false, false, sizeof(SweptBlock)),
                                 g_array_new(false, false, sizeof(SweptJump))},
                       .isa = elf_machine_isa(code->machine, code->word_bytes)};
    for (guint i = 0; i < starts->len; i++)
        add_mark(&sweeper, g_array_index(starts, uint64_t, i), 1, MARK_START);
    for (guint i = 0; i < ends->len; i++)
        add_mark(&sweeper, g_array_index(ends, uint64_t, i), 1, MARK_END);
    run_pass(&sweeper);
    mark_callees(&sweeper);
    run_pass(&sweeper);
    return sweeper.found;
}

void code_sweep_clear(CodeSweep *sweep)
{
    g_clear_pointer(&sweep->blocks, g_array_unref);
    g_clear_pointer(&sweep->jumps, g_array_unref);
}
