// A sample has two clues to its trap: what the CPU showed, and the instruction at which the trap
// struck. They do not always settle it. An interrupt may strike just after a system call has
// returned, and a later trap may have overwritten the registers. So samples that went the same way
// from the entry stub are judged together.
#include "tasks/traps.h"

#include "profile/numbering.h"

// A way is the entry stub's function and the next two, which gets past a stub that all traps share.
#define WAY_FUNCTIONS 3
// So much of a way's samples settle the rest.
#define MAJORITY 0.8

typedef struct {
    Key way;
    uint8_t length;  // of the way so far
    bool after_call; // the trap struck at, or just after, a system call instruction
    bool has_trap;
} StackClues;

typedef struct {
    uint64_t weights[TRAP_KIND_COUNT];
} Votes;

static void read_instruction(const Profile *profile, uint32_t location, StackClues *clues)
{
    LocationCode code = evidence_code(profile, location);
    const IsaInfo *info = isa_info(code.isa);
    Instruction next;
    // Where calls push, the CPU saves the address after the instruction, and else it may not.
    clues->after_call =
        isa_preceded_by(code.isa, &code.memory, code.address, FLOW_SYSTEM_CALL) ||
        (!info->calls_push && isa_decode_at(code.isa, &code.memory, code.address, &next) &&
         next.flow == FLOW_SYSTEM_CALL);
}

static StackClues *read_stacks(const Profile *profile, uint32_t *entries)
{
    StackClues *all = g_new0(StackClues, profile->stack_count);
    for (uint32_t i = PROFILE_EMPTY_STACK + 1; i < profile->stack_count; i++) {
        uint32_t caller = profile->stacks[i].caller;
        StackClues *clues = &all[i];
        entries[i] = i;
        if (evidence_enters_trap(profile, i)) {
            clues->has_trap = true;
            read_instruction(profile, profile->stacks[caller].location, clues);
        } else if (caller != PROFILE_EMPTY_STACK) {
            *clues = all[caller];
            entries[i] = entries[caller];
        }
        // Unnamed code has only its addresses to be told apart by.
        const ProfileLocation *location = evidence_location(profile, i);
        uint32_t function = evidence_function(profile, i);
        if (clues->length < WAY_FUNCTIONS)
            clues->way.parts[clues->length++] =
                profile->functions[function].bucket ? ~location->frame.address : function + 1;
    }
    return all;
}

static TrapKind judge_alone(const StackClues *clues, TrapCause cause)
{
    switch (cause) {
    case CAUSE_SYSTEM_CALL:
        return TRAP_SYSTEM_CALL;
    case CAUSE_INTERRUPT:
        return TRAP_INTERRUPT;
    case CAUSE_FAULT:
        return TRAP_FAULT;
    default:
        if (clues->after_call)
            return TRAP_SYSTEM_CALL;
        return clues->has_trap && cause == CAUSE_NO_INTERRUPT ? TRAP_FAULT : TRAP_OTHER;
    }
}

static TrapKind first_judgement(const Profile *profile, const ProfileSample *sample,
                                const StackClues *clues, const Evidence *evidence)
{
    if (sample->kind == SAMPLE_USER)
        return TRAP_USER;
    StackEnd end = profile->stacks[sample->stack].end;
    bool whole = sample->stack != PROFILE_EMPTY_STACK && end == STACK_WHOLE;
    if (clues->has_trap || evidence->cause || (whole && evidence->space))
        return judge_alone(clues, evidence->cause);
    return whole ? TRAP_KERNEL : TRAP_UNKNOWN;
}

static bool is_trap(TrapKind kind)
{
    return kind >= TRAP_SYSTEM_CALL && kind <= TRAP_OTHER;
}

static uint64_t count_votes(const Votes *votes)
{
    const uint64_t *weights = votes->weights;
    return weights[TRAP_SYSTEM_CALL] + weights[TRAP_FAULT] + weights[TRAP_INTERRUPT];
}

// TRAP_OTHER if there is none.
static TrapKind majority(const Votes *votes)
{
    const uint64_t *weights = votes->weights;
    double all = (double)count_votes(votes);
    for (TrapKind kind = TRAP_SYSTEM_CALL; kind < TRAP_OTHER; kind++) {
        if (weights[kind] > 0 && (double)weights[kind] >= MAJORITY * all)
            return kind;
    }
    return TRAP_OTHER;
}

static TrapKind final_judgement(TrapKind own, TrapCause cause, const Votes *votes)
{
    if (own != TRAP_OTHER && cause >= CAUSE_SYSTEM_CALL && cause <= CAUSE_INTERRUPT)
        return own;
    TrapKind common = majority(votes);
    return common == TRAP_OTHER ? own : common;
}

// An entry stub's own samples may all lack a clue, as when the plugin sees only its return. They
// then go with the ways that lead on from it.
static void lend_votes_to_stubs(const Numbering *ways, Votes *votes)
{
    g_autofree bool *silent = g_new(bool, numbering_count(ways));
    for (uint32_t i = 0; i < numbering_count(ways); i++)
        silent[i] = count_votes(&votes[i]) == 0;
    for (uint32_t i = 0; i < numbering_count(ways); i++) {
        const Numbered *stub = numbering_find(ways, (Key){{numbering_at(ways, i)->key.parts[0]}});
        if (!stub || stub->number == i || !silent[stub->number])
            continue;
        for (TrapKind kind = TRAP_SYSTEM_CALL; kind < TRAP_OTHER; kind++)
            votes[stub->number].weights[kind] += votes[i].weights[kind];
    }
}

void traps_classify(const Profile *profile, const EvidenceTable *evidence, uint8_t *kinds,
                    uint32_t *entries)
{
    g_autofree StackClues *clues = read_stacks(profile, entries);
    g_autoptr(Numbering) ways = numbering_new();
    g_autofree uint32_t *stack_ways = g_new(uint32_t, profile->stack_count);
    for (uint32_t i = 0; i < profile->stack_count; i++)
        stack_ways[i] = numbering_get(ways, clues[i].way, NULL)->number;
    g_autofree Votes *votes = g_new0(Votes, numbering_count(ways));

    for (size_t i = 0; i < profile->sample_count; i++) {
        const ProfileSample *sample = &profile->samples[i];
        TrapKind kind =
            first_judgement(profile, sample, &clues[sample->stack], evidence_of(evidence, i));
        kinds[i] = kind;
        votes[stack_ways[sample->stack]].weights[kind]++;
    }
    lend_votes_to_stubs(ways, votes);
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (is_trap(kinds[i]))
            kinds[i] = final_judgement(kinds[i], evidence_of(evidence, i)->cause,
                                       &votes[stack_ways[profile->samples[i].stack]]);
    }
}
