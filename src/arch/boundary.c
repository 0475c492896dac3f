#include "arch/boundary.h"

#include <glib.h>

#define MAX_SWEEP_BYTES 16384
#define VOTE_BYTES 128

// How a run of instructions, decoded from some earlier address, reaches the one in question.
typedef enum {
    ENDING_MISSES, // it steps over the address, or meets bytes that are no instruction
    ENDING_WITH_FLOW,
    ENDING_OTHERWISE,
} Ending;

static Ending ending_of(const Instruction *last, Flow flow)
{
    return last->flow == flow ? ENDING_WITH_FLOW : ENDING_OTHERWISE;
}

static Ending sweep(Isa isa, Memory *code, uint64_t start, uint64_t address, Flow flow)
{
    Instruction instruction;
    for (uint64_t at = start; at < address && isa_decode_at(isa, code, at, &instruction);) {
        at += instruction.length;
        if (at == address)
            return ending_of(&instruction, flow);
    }
    return ENDING_MISSES;
}

// A decoder that begins inside an instruction falls into step within a few more. So of the runs
// from every earlier byte, most end as the true one does.
static Ending vote(Isa isa, Memory *code, uint64_t address, Flow flow)
{
    uint8_t bytes[VOTE_BYTES];
    size_t size = MIN(address, sizeof bytes);
    if (memory_read(code, address - size, bytes, size) < size) {
        size = MIN(size, PAGE_OFFSET(address - 1) + 1);
        if (memory_read(code, address - size, bytes, size) < size)
            return ENDING_MISSES;
    }
    Ending endings[VOTE_BYTES + 1] = {0}; // by the distance back from the address
    unsigned votes[ENDING_OTHERWISE + 1] = {0};
    unsigned step = isa_info(isa)->alignment;
    for (size_t back = step; back <= size; back += step) {
        Instruction first;
        if (isa_decode(isa, bytes + size - back, back, address - back, &first) &&
            first.length <= back)
            endings[back] =
                first.length == back ? ending_of(&first, flow) : endings[back - first.length];
        votes[endings[back]]++;
    }
    return votes[ENDING_WITH_FLOW] >= MAX(votes[ENDING_OTHERWISE], 1) ? ENDING_WITH_FLOW
                                                                      : ENDING_OTHERWISE;
}

bool boundary_follows(Isa isa, Memory *code, uint64_t start, uint64_t address, Flow flow)
{
    if (!isa_preceded_by(isa, code, address, flow))
        return false;
    Ending ending = start && address - start <= MAX_SWEEP_BYTES
                        ? sweep(isa, code, start, address, flow)
                        : ENDING_MISSES;
    // Data among the code can put a sweep out of step.
    return (ending == ENDING_MISSES ? vote(isa, code, address, flow) : ending) == ENDING_WITH_FLOW;
}
