#include "sampler/held/block_points.h"

#include "unwind/rules/machine.h"

// QEMU ends a block there at the latest, and at any branch, and at the end of a page.
#define MAX_BLOCK_INSTRUCTIONS 512
#define MAX_POPPED 16

// The registers that lead to a caller. QEMU may put off storing a scratch register for long, so
// only these serve as evidence.
static const Register way_back[] = {REG_SP, REG_FP, REG_LR, REG_ALT};
#define WAY_BACK_COUNT (sizeof way_back / sizeof way_back[0])

// Holds the block's effects so far against the vCPU.
typedef struct {
    const IsaInfo *info;
    const CpuState *state;
    Memory *stack;
    uint64_t mask;
    // What the machine registers held as the block began, where the present ones tell.
    uint64_t initial[MACHINE_ZERO];
    uint32_t known;
} Evidence;

static bool evaluate(const Evidence *evidence, unsigned base, int64_t offset, uint64_t *value)
{
    if (base >= MACHINE_ZERO || !(evidence->known >> base & 1))
        return false;
    *value = (evidence->initial[base] + (uint64_t)offset) & evidence->mask;
    return true;
}

static bool memory_differs(const Evidence *evidence, Value address, uint64_t expected)
{
    uint64_t at;
    uint64_t word;
    return evaluate(evidence, address.base, address.offset, &at) &&
           memory_read_word(evidence->stack, evidence->state->stack_base + at,
                            evidence->info->word_bytes, &word) &&
           word != (expected & evidence->mask);
}

static bool was_stored_to(const Machine *machine, Value address)
{
    for (unsigned i = 0; i < machine->store_count; i++) {
        Value stored = machine->stores[i].address;
        if (stored.base == address.base && stored.offset == address.offset)
            return true;
    }
    return false;
}

// What the machine says of one of those registers, or an unknown value.
static Value value_of(const Evidence *evidence, const Machine *machine, Register reg)
{
    unsigned number = evidence->info->machine[reg];
    return number < MACHINE_ZERO && (evidence->state->known & REG_BIT(reg))
               ? machine->registers[number]
               : place_value(MACHINE_UNKNOWN, 0);
}

static bool contradicts(Evidence *evidence, const Machine *machine)
{
    evidence->known = 0;
    for (unsigned i = 0; i < WAY_BACK_COUNT; i++) {
        Value value = value_of(evidence, machine, way_back[i]);
        uint64_t now = evidence->state->registers[way_back[i]] & evidence->mask;
        uint64_t expected;
        if (value.bytes || value.base >= MACHINE_ZERO)
            continue;
        if (evaluate(evidence, value.base, value.offset, &expected) && expected != now)
            return true;
        evidence->initial[value.base] = now - (uint64_t)value.offset;
        evidence->known |= 1U << value.base;
    }
    for (unsigned i = 0; i < WAY_BACK_COUNT; i++) {
        Value value = value_of(evidence, machine, way_back[i]);
        uint64_t loaded = evidence->state->registers[way_back[i]] - (uint64_t)value.then_add;
        if (value.bytes == evidence->info->word_bytes && !was_stored_to(machine, value) &&
            memory_differs(evidence, value, loaded))
            return true;
    }
    for (unsigned i = 0; i < machine->store_count; i++) {
        const MachineStore *store = &machine->stores[i];
        uint64_t stored;
        if (!store->value.bytes &&
            evaluate(evidence, store->value.base, store->value.offset, &stored) &&
            memory_differs(evidence, store->address, stored))
            return true;
    }
    return false;
}

static bool changes_way_back(const IsaInfo *info, const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        for (unsigned role = 0; role < WAY_BACK_COUNT; role++) {
            if (effect->kind != EFFECT_STORE && effect->value != MACHINE_UNKNOWN &&
                effect->value == info->machine[way_back[role]])
                return true;
        }
    }
    return false;
}

static bool stack_holds(const Evidence *evidence, int64_t offset, uint64_t return_address)
{
    const CpuState *state = evidence->state;
    uint64_t word;
    return memory_read_word(evidence->stack,
                            state->stack_base + state->registers[REG_SP] + (uint64_t)offset,
                            evidence->info->word_bytes, &word) &&
           state->code_base + (word & -(uint64_t)evidence->info->alignment) == return_address;
}

// A call or a return moves the stack pointer a moment before the pc. If `last` is one that may have
// got that far, this returns what undoes the move, and else 0.
static int64_t find_stack_shift(const Evidence *evidence, const Instruction *last, uint64_t address)
{
    int64_t word = evidence->info->word_bytes;
    if (!evidence->info->calls_push)
        return 0;
    // The block's own address is what the return that led here has left behind.
    if (last->flow == FLOW_RETURN)
        return stack_holds(evidence, -word, evidence->state->pc) ? 0 : -word;
    return last->flow == FLOW_CALL && stack_holds(evidence, 0, address + last->length) ? word : 0;
}

// Where a call sets a link register, it does that a moment before the pc.
static bool may_have_linked(const Evidence *evidence, const Instruction *last, uint64_t address)
{
    const CpuState *state = evidence->state;
    return !evidence->info->calls_push && last->flow == FLOW_CALL &&
           (state->known & REG_BIT(REG_LR)) &&
           (state->registers[REG_LR] & evidence->mask & -(uint64_t)evidence->info->alignment) ==
               address + last->length;
}

// The return that led here may have loaded the pc, and not yet have moved the stack pointer past
// it. Returns what is missing of that move, or 0.
static int64_t find_unfinished_pop(const Evidence *evidence)
{
    int64_t word = evidence->info->word_bytes;
    for (int64_t size = 0; evidence->info->pops_pc && size <= MAX_POPPED * word; size += word) {
        if (stack_holds(evidence, size - word, evidence->state->pc))
            return size;
    }
    return 0;
}

// `code` lies where the pc does, which for a floating page is not its own address.
static bool decode(const CodePage *code, const CpuState *state, uint64_t address,
                   Instruction *instruction)
{
    uint64_t offset = address - PAGE_START(state->pc);
    if (offset >= PAGE_BYTES)
        return false;
    size_t size = PAGE_BYTES - offset;
    return isa_decode(state->isa, code->bytes + offset,
                      size < INSTRUCTION_MAX_BYTES ? size : INSTRUCTION_MAX_BYTES, address,
                      instruction);
}

unsigned block_points_find(const CpuState *state, const CodePage *code, Memory *stack,
                           BlockPoint points[BLOCK_MAX_POINTS])
{
    const IsaInfo *info = isa_info(state->isa);
    CpuState shifted = *state;
    Evidence evidence = {info, &shifted, stack, UINT64_MAX >> (64 - 8 * info->word_bytes)};
    MachineWorld world = {info};
    Machine machine;
    machine_init(&machine, &world);
    bool certain = true; // every instruction so far has had its effects
    uint64_t address = state->pc;
    unsigned count = 0;
    points[count++] = (BlockPoint){address};
    int64_t unpopped = find_unfinished_pop(&evidence);
    if (unpopped)
        points[count++] = (BlockPoint){address, unpopped};
    Instruction next;
    for (unsigned i = 0; i < MAX_BLOCK_INSTRUCTIONS && decode(code, state, address, &next); i++) {
        if (count == BLOCK_MAX_POINTS)
            return 0;
        if (next.flow != FLOW_NEXT) {
            int64_t shift = find_stack_shift(&evidence, &next, address);
            shifted.registers[REG_SP] += (uint64_t)shift;
            bool linked = may_have_linked(&evidence, &next, address);
            if (linked)
                shifted.known &= ~REG_BIT(REG_LR);
            points[count] =
                (BlockPoint){address, shift, certain && contradicts(&evidence, &machine)};
            return count + (shift != 0 || linked);
        }
        machine_execute(&machine, &next);
        certain &= !next.conditional;
        address += next.length;
        if (PAGE_START(address) == PAGE_START(state->pc) && changes_way_back(info, &next))
            points[count++] = (BlockPoint){address, 0, certain && contradicts(&evidence, &machine)};
    }
    return count;
}

// The first frames differ only in their point.
static uint32_t shared_depth(const PointWalk *a, const PointWalk *b)
{
    uint32_t depth = 1;
    while (depth < a->depth && depth < b->depth &&
           frames_equal(&a->frames[depth], &b->frames[depth]))
        depth++;
    return depth;
}

static bool ends_soundly(const PointWalk *walk)
{
    return walk->end == STACK_WHOLE || walk->end == STACK_CUT_DEPTH ||
           walk->end == STACK_CUT_IN_USER;
}

// Any word can pass for an interrupted pc, but few follow a call that leads to the frame above.
static bool has_caller(const PointWalk *walk)
{
    for (uint32_t i = 1; i < walk->depth; i++) {
        if (walk->frames[i].flags & FRAME_RETURN)
            return true;
    }
    return false;
}

// A walk from the wrong point soon comes to a word that is no caller, or that merely looks like the
// mark of a root. Or else it joins the true chain of callers, and ends where that does.
static bool is_outdone(const PointWalk *walk, const PointWalk *by)
{
    if (shared_depth(walk, by) == walk->depth)
        return by->depth > walk->depth;
    if (has_caller(walk) != has_caller(by))
        return has_caller(by);
    bool joins = frames_equal(&walk->frames[walk->depth - 1], &by->frames[by->depth - 1]);
    return !ends_soundly(walk) && !joins && by->depth + ends_soundly(by) > walk->depth;
}

// A word that was taken for a trap's status may claim user mode, but no program of a 64-bit kernel
// runs in the upper half.
static bool is_contradicted(const PointWalk *walk)
{
    for (uint32_t i = 1; i < walk->depth; i++) {
        if ((walk->frames[i].flags & FRAME_USER) && walk->frames[i].address >> 63)
            return true;
    }
    return walk->contradicted;
}

unsigned block_points_choose(PointWalk *walks, unsigned count)
{
    bool stands[BLOCK_MAX_POINTS];
    bool any_uncontradicted = false;
    for (unsigned i = 0; i < count; i++) {
        stands[i] = true;
        for (unsigned other = 0; other < count && stands[i]; other++)
            stands[i] = !is_outdone(&walks[i], &walks[other]);
        any_uncontradicted |= stands[i] && !is_contradicted(&walks[i]);
    }
    // An instruction that is half done contradicts every point, so that only settles a dispute.
    PointWalk *chosen = NULL;
    for (unsigned i = 0; i < count; i++) {
        PointWalk *walk = &walks[i];
        if (!stands[i] || (is_contradicted(walk) && any_uncontradicted))
            continue;
        if (!chosen)
            chosen = walk;
        uint32_t shared = shared_depth(chosen, walk);
        if (shared < chosen->depth || shared < walk->depth ||
            ends_soundly(chosen) != ends_soundly(walk)) {
            chosen->depth = shared;
            chosen->end = STACK_CUT_TORN;
        }
    }
    return chosen ? (unsigned)(chosen - walks) : 0;
}
