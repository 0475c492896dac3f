#include "trap_log.h"

#include "arch/paged.h"
#include "base/clock.h"
#include "unwind/step.h"

#define SLOT_BITS 12
#define SLOTS (1U << SLOT_BITS)
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

// A thread may trap on one vCPU and go on on another, so all share these. Two stacks that meet in a
// slot displace each other, which cuts a stack and never falsifies one. Whoever sets a slot's
// `busy` may read and write its record.
static _Atomic uint64_t stacks[SLOTS];
static _Atomic uint64_t displaced[SLOTS]; // the stack that each slot held before
static struct {
    _Atomic bool busy;
    TrapRecord record;
} slots[SLOTS];

static unsigned slot_of(uint64_t stack)
{
    return stack * MIXER >> (64 - SLOT_BITS);
}

static void put(const TrapRecord *trap)
{
    unsigned slot = slot_of(trap->stack);
    uint64_t before = atomic_exchange(&stacks[slot], 0);
    if (before && before != trap->stack)
        atomic_store(&displaced[slot], before);
    if (atomic_exchange(&slots[slot].busy, true))
        return;
    slots[slot].record = *trap;
    atomic_store(&stacks[slot], trap->stack);
    atomic_store(&slots[slot].busy, false);
}

bool trap_log_find(uint64_t stack, TrapRecord *trap)
{
    unsigned slot = slot_of(stack);
    if (stack == 0 || atomic_load(&stacks[slot]) != stack ||
        atomic_exchange(&slots[slot].busy, true))
        return false;
    *trap = slots[slot].record;
    atomic_store(&slots[slot].busy, false);
    return trap->stack == stack;
}

bool trap_log_displaced(uint64_t stack)
{
    return stack != 0 && atomic_load(&displaced[slot_of(stack)]) == stack;
}

bool trap_log_find_above(uint64_t stack, uint64_t reach, TrapRecord *trap)
{
    uint64_t nearest = 0;
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        uint64_t candidate = atomic_load_explicit(&stacks[slot], memory_order_relaxed);
        if (candidate && candidate - stack <= reach) {
            nearest = candidate;
            reach = candidate - stack;
        }
    }
    return trap_log_find(nearest, trap);
}

void trap_log_clear(void)
{
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        atomic_store(&stacks[slot], 0);
        atomic_store(&displaced[slot], 0);
    }
}

bool trap_log_watches(const Arch *arch, const uint8_t *code, size_t size)
{
    const IsaInfo *info = isa_info(arch->isa);
    Instruction instruction;
    if (!isa_decode(arch->isa, code, size, 0, &instruction))
        return false;
    for (unsigned i = 0; i < instruction.effect_count; i++) {
        const Effect *effect = &instruction.effects[i];
        Register source = isa_register(info, effect->base);
        if (effect->value == info->machine[REG_SP] && effect->kind != EFFECT_STORE &&
            (effect->kind == EFFECT_LOAD || (source != REG_SP && source != REG_FP)))
            return true;
    }
    return instruction.switches_space;
}

static unsigned site_of(uint64_t translated)
{
    return (translated * MIXER >> 32) % TRAP_SITES;
}

bool trap_log_ignores(const TrapWatch *watch, uint64_t translated)
{
    return watch->ignored[site_of(translated)] == translated;
}

static const ScanHandover *find_handover(TrapWatch *watch, const CpuState *state, Memory *memory)
{
    for (unsigned i = 0; i < TRAP_STUBS && i < watch->stub_count; i++) {
        if (watch->stubs[i].pc == state->pc)
            return &watch->stubs[i].handover;
    }
    ScanHandover handover;
    ScanRequest request = {state->isa, memory, state->pc, .vector = state->vector};
    if (state->user || !scan_handover(&request, &handover))
        return NULL;
    unsigned index = watch->stub_count++ % TRAP_STUBS;
    watch->stubs[index].pc = state->pc;
    watch->stubs[index].handover = handover;
    return &watch->stubs[index].handover;
}

static bool find_interrupted(const Rule *rule, const WalkPoint *stub, Memory *memory,
                             CpuState *state)
{
    WalkPoint point;
    uint64_t link;
    if (step_apply(rule, stub, memory, &point, &link) != STEP_DONE)
        return false;
    step_read_saved(&point, memory);
    state->pc = point.pc;
    state->known = point.known;
    state->isa = point.isa;
    state->user = point.flags & FRAME_USER;
    for (Register reg = 0; reg < REG_COUNT; reg++)
        state->registers[reg] = point.registers[reg];
    return true;
}

// A stub may swap the stack pointer only to find that it came from the kernel, swap it back and
// jump on. Its stack and link are then those of the interrupted function, which has them again once
// the trap is over, so a record would make that function's later samples seem to be in the trap.
static bool changes_nothing(const TrapRecord *trap)
{
    const CpuState *interrupted = &trap->interrupted;
    return !interrupted->user && trap->link == interrupted->registers[REG_LR] &&
           interrupted->registers[REG_SP] - trap->stack < PAGE_BYTES;
}

void trap_log_note(TrapWatch *watch, const Arch *arch, const CpuState *state, uint64_t translated,
                   Memory *physical, PageCache *pages)
{
    PagedMemory paged;
    Memory *memory = paged_memory_init(&paged, arch, &state->mmu, physical);
    const ScanHandover *handover = find_handover(watch, state, memory);
    if (!handover) {
        watch->ignored[site_of(translated)] = translated;
        return;
    }
    if (!handover->switched_space) {
        watch->interrupted_mmu = state->mmu;
        watch->interrupted_space = state->space;
    }
    WalkPoint stub = walk_point_of(state);
    const Rule *entry = &handover->handler;
    TrapRecord trap = {.site = state->pc,
                       .stub = {handover->end, 0, FRAME_RETURN, state->isa},
                       .interrupted = *state};
    if (!step_locate(entry, &entry->registers[REG_SP], &stub, memory, &trap.stack))
        return;
    step_locate(entry, &entry->pc, &stub, memory, &trap.link);
    trap.stub.page = page_cache_find(pages, state, memory, &trap.stub, clock_now_ns());
    trap.interrupted.mmu = watch->interrupted_mmu;
    trap.interrupted.space = watch->interrupted_space;
    memory = paged_memory_init(&paged, arch, &trap.interrupted.mmu, physical);
    if (trap.stub.page &&
        find_interrupted(&handover->interrupted, &stub, memory, &trap.interrupted) &&
        !changes_nothing(&trap))
        put(&trap);
}
