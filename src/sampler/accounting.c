#include "sampler/accounting.h"

#include <string.h>

#include "arch/boundary.h"
#include "arch/isa_tools.h"
#include "unwind/rules/scan.h"

// A panic's loop is short, even unoptimized and with its wait in a function of its own.
#define MAX_LOOP_INSTRUCTIONS 64
#define MAX_LOOP_CALLS 4

// A place in the code, with the calls that are open there, outermost first.
typedef struct {
    uint64_t address;
    uint64_t depth;
    uint64_t returns[MAX_LOOP_CALLS];
} Position;

static bool decode_at(const CpuObservation *observation, uint64_t address, Instruction *instruction)
{
    return isa_decode_at(observation->frames[0].isa, &observation->code->memory, address,
                         instruction);
}

static bool follows(const CpuObservation *observation, Flow flow)
{
    const Frame *top = &observation->frames[0];
    return isa_preceded_by(top->isa, &observation->code->memory, top->address, flow);
}

// The start of the function that holds the byte before the pc, or 0. A halt may be its last.
static uint64_t function_start(const CodeView *code)
{
    uint64_t start;
    uint64_t end;
    return code->placement.image && image_function_range(code->placement.image,
                                                         code->placement.address - 1, &start, &end)
               ? start + code->offset
               : 0;
}

static bool follows_halt(const CpuObservation *observation)
{
    const Frame *top = &observation->frames[0];
    CodeView *code = observation->code;
    bool placed = code->placement.image != NULL;
    HaltVerdict *entry = &observation->halts->entries[top->address % HALT_CACHE_SIZE];
    if (top->page && entry->page == top->page && entry->pc == top->address &&
        entry->isa == top->isa && entry->placed == placed)
        return entry->follows_halt;
    if (!follows(observation, FLOW_HALT))
        return false;
    entry->pc = top->address;
    entry->page = top->page;
    entry->isa = top->isa;
    entry->placed = placed;
    entry->follows_halt =
        boundary_follows(top->isa, &code->memory, function_start(code), top->address, FLOW_HALT);
    return entry->follows_halt;
}

static Position first_position(const CpuObservation *observation)
{
    Position position = {.address = observation->frames[0].address};
    uint32_t callers = 0;
    while (callers < MAX_LOOP_CALLS / 2 && callers + 1 < observation->depth &&
           (observation->frames[callers + 1].flags & FRAME_RETURN))
        callers++;
    for (; callers > 0; callers--)
        position.returns[position.depth++] = observation->frames[callers].address;
    return position;
}

// False where the code might let an interrupt in, or has a choice of ways.
static bool advance(const CpuObservation *observation, Position *position)
{
    Instruction instruction;
    if (!decode_at(observation, position->address, &instruction) || instruction.unmasks ||
        instruction.conditional)
        return false;
    position->address += instruction.length;
    switch (instruction.flow) {
    case FLOW_NEXT:
    case FLOW_HALT:
        return true;
    case FLOW_JUMP:
        position->address = instruction.target;
        return true;
    case FLOW_CALL:
        if (!instruction.has_target || position->depth == MAX_LOOP_CALLS)
            return false;
        position->returns[position->depth++] = position->address;
        position->address = instruction.target;
        return true;
    case FLOW_RETURN:
        if (position->depth == 0)
            return false;
        position->address = position->returns[--position->depth];
        position->returns[position->depth] = 0;
        return true;
    default:
        return false;
    }
}

static bool loops_for_good(const CpuObservation *observation)
{
    Position seen[MAX_LOOP_INSTRUCTIONS];
    Position position = first_position(observation);
    for (unsigned count = 0; count < MAX_LOOP_INSTRUCTIONS; count++) {
        seen[count] = position;
        if (!advance(observation, &position))
            return false;
        for (unsigned i = 0; i <= count; i++) {
            if (memcmp(&seen[i], &position, sizeof position) == 0)
                return true;
        }
    }
    return false;
}

// The plugin sees a vCPU as it begins to wait, and the other samplers find it past the instruction.
static bool is_at_wait(const CpuObservation *observation)
{
    Instruction instruction;
    return follows(observation, FLOW_HALT) ||
           (decode_at(observation, observation->frames[0].address, &instruction) &&
            instruction.flow == FLOW_HALT);
}

// Whether it is at, or just after, a halt that sleeps through an interrupt that is masked.
static bool is_at_masked_halt(const CpuObservation *observation)
{
    const Frame *top = &observation->frames[0];
    unsigned length = isa_tools(top->isa)->masked_halt_bytes;
    for (unsigned back = 0; length && back <= length; back += length) {
        Instruction instruction;
        if (decode_at(observation, top->address - back, &instruction) &&
            instruction.flow == FLOW_HALT && instruction.length == length)
            return true;
    }
    return false;
}

// As it came out of reset, or in the pen where a loader keeps all but the first vCPU.
static bool has_not_started(const CpuObservation *observation)
{
    const CpuState *state = observation->state;
    return observation->cpu > 0 && !state->mmu.enabled && state->registers[REG_SP] == 0;
}

// Under KVM, a vCPU that waits for its start-up signal does not count as halted.
static bool is_at_reset_vector(const CpuState *state)
{
    bool (*is_reset_vector)(uint64_t pc) = isa_tools(state->isa)->is_reset_vector;
    return is_reset_vector && is_reset_vector(state->pc);
}

// Where QEMU does not say that a vCPU is off, it shows by never coming back from firmware.
static bool stays_in_firmware_call(const CpuObservation *observation, const CpuPast *past)
{
    const Frame *top = &observation->frames[0];
    return isa_tools(top->isa)->powers_off_by_call && observation->state->interrupts_masked &&
           top->address == past->last_pc && follows(observation, FLOW_SYSTEM_CALL);
}

static SampleKind classify_halted(const CpuObservation *observation, const CpuPast *past)
{
    if (!observation->state->interrupts_masked)
        return SAMPLE_IDLE;
    if (observation->cpu > 0 && !past->left_firmware)
        return SAMPLE_PARKED;
    if (!observation->code->page)
        return isa_tools(observation->frames[0].isa)->masked_halt_bytes ? SAMPLE_STUCK
                                                                        : SAMPLE_IDLE;
    // Halted by no instruction of its own, it has been switched off.
    if (!is_at_wait(observation))
        return SAMPLE_PARKED;
    if (observation->state->cannot_wake)
        return SAMPLE_STUCK;
    return is_at_masked_halt(observation) || loops_for_good(observation) ? SAMPLE_STUCK
                                                                         : SAMPLE_IDLE;
}

static SampleKind classify(const CpuObservation *observation, CpuPast *past)
{
    const CpuState *state = observation->state;
    if (has_not_started(observation) && is_at_reset_vector(state)) {
        past->left_firmware = false;
        return SAMPLE_PARKED;
    }
    bool halted = state->halted_known ? state->halted : follows_halt(observation);
    if (has_not_started(observation) && !past->left_firmware) {
        if (halted || !state->halted_known)
            return SAMPLE_PARKED;
    } else if (observation->code->placement.image ||
               (state->mmu.enabled && (!halted || !isa_tools(state->isa)->firmware_parks_paged))) {
        past->left_firmware = true;
    }
    if (halted)
        return classify_halted(observation, past);
    return !state->halted_known && stays_in_firmware_call(observation, past) ? SAMPLE_PARKED
                                                                             : SAMPLE_KERNEL;
}

SampleKind accounting_classify(const CpuObservation *observation, CpuPast *past)
{
    SampleKind kind = classify(observation, past);
    past->last_pc = observation->frames[0].address;
    return kind;
}

bool accounting_surely_runs(const CpuState *state, const CpuPast *past)
{
    return state->halted_known && !state->halted && past->left_firmware &&
           !is_at_reset_vector(state);
}

bool accounting_waits_unpaged(const CpuState *state)
{
    return state->interrupts_masked && state->mmu_known && !state->mmu.enabled;
}
