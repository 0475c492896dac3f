#include "profile/drift.h"

#include <string.h>

#include "arch/isa_tools.h"

// Decoding that starts this far back has found the instructions' bounds by the time it arrives.
#define LOOK_BEHIND 96U

typedef enum {
    VERDICT_OPEN,
    VERDICT_CLEAR,
    VERDICT_SUSPECT,
} Verdict;

struct DriftFinder {
    const Profile *profile;
    uint8_t *verdicts;   // on the code around each location
    GHashTable *targets; // by page: for each of its bytes, whether a branch in it may lead there
};

typedef struct {
    const CodePage *page;
    Isa isa;
} Code;

// Instructions that run one after the other.
typedef struct {
    Instruction last;
    LockUse last_use;
    bool takes_lock;
} Run;

Drift drift_of(const Profile *profile)
{
    const RecordingSetup *setup = &profile->setup;
    if (!setup->stops_machine)
        return DRIFT_NONE;
    if (!setup->accelerator)
        return DRIFT_UNDER_TCG;
    return setup->accelerator == ACCELERATOR_TCG ? DRIFT_PRESENT : DRIFT_NONE;
}

const char *drift_warning(const Profile *profile)
{
    static const char *const warnings[] = {
        [DRIFT_UNDER_TCG] = "unless the guest ran under KVM, samples drifted to traps, devices and "
                            "timers",
        [DRIFT_PRESENT] = "under TCG this sampler's samples drift to traps, devices and timers",
    };
    return warnings[drift_of(profile)];
}

static bool decode(Code code, uint32_t offset, Instruction *instruction)
{
    return offset < PAGE_BYTES && isa_decode(code.isa, code.page->bytes + offset,
                                             MIN(PAGE_BYTES - offset, INSTRUCTION_MAX_BYTES),
                                             code.page->address + offset, instruction);
}

// Adds the instruction at *offset, and moves past it.
static bool extend(Run *run, Code code, uint32_t *offset)
{
    if (!decode(code, *offset, &run->last))
        return false;
    const IsaTools *tools = isa_tools(code.isa);
    run->last_use = tools->lock_use
                        ? tools->lock_use(code.isa, code.page->bytes + *offset, run->last.length)
                        : LOCK_UNUSED;
    run->takes_lock |= run->last_use == LOCK_TAKEN;
    *offset += run->last.length;
    return true;
}

static bool block_takes_lock(Code code, uint32_t offset)
{
    Run run = {0};
    while (extend(&run, code, &offset) && run.last.flow == FLOW_NEXT &&
           run.last_use != LOCK_ENDS_BLOCK) {
    }
    return run.takes_lock;
}

// The block that ends at `end`. False if no instruction does.
static bool find_block_before(Code code, uint32_t offset, uint32_t end, Run *run)
{
    bool decoded = false;
    *run = (Run){0};
    while (offset < end) {
        if (run->last.flow != FLOW_NEXT || run->last_use == LOCK_ENDS_BLOCK)
            run->takes_lock = false;
        decoded = extend(run, code, &offset);
        if (!decoded)
            offset += isa_info(code.isa)->alignment;
    }
    return decoded && offset == end;
}

static bool is_branch_target(DriftFinder *finder, Code code, uint32_t offset)
{
    bool *targets = g_hash_table_lookup(finder->targets, code.page);
    if (targets)
        return targets[offset];
    targets = g_new0(bool, PAGE_BYTES);
    g_hash_table_insert(finder->targets, (void *)code.page, targets);
    for (uint32_t at = 0; at < PAGE_BYTES; at += isa_info(code.isa)->alignment) {
        Instruction branch;
        if (decode(code, at, &branch) && branch.has_target &&
            PAGE_START(branch.target) == code.page->address)
            targets[PAGE_OFFSET(branch.target)] = true;
    }
    return targets[offset];
}

// An accessor without branches is one block, so its samples fall where it returns to.
static bool callee_takes_lock(const Profile *profile, Code caller, const Instruction *call)
{
    if (call->flow != FLOW_CALL || !call->has_target)
        return false;
    for (uint32_t i = 0; i < profile->page_count; i++) {
        const CodePage *page = profile->pages[i];
        if (page->address == PAGE_START(call->target) && page->space == caller.page->space)
            return block_takes_lock((Code){page, caller.isa}, PAGE_OFFSET(call->target));
    }
    return false;
}

// UINT64_MAX if the function is not known.
static uint64_t offset_in_function(const Profile *profile, const ProfileLocation *location)
{
    const ProfileFunction *function = &profile->functions[profile_real_line(location)->function];
    return function->bucket ? UINT64_MAX : location->file_address - function->start;
}

static bool is_near_lock(DriftFinder *finder, const ProfileLocation *location)
{
    Code code = {profile_page(finder->profile, location->frame.page), location->frame.isa};
    if (!code.page)
        return false;
    uint32_t pc = PAGE_OFFSET(location->frame.address);
    if (block_takes_lock(code, pc))
        return true;
    uint64_t behind = MIN(offset_in_function(finder->profile, location), MIN(pc, LOOK_BEHIND));
    Run before;
    if (!find_block_before(code, pc - behind, pc, &before))
        return false;
    if (before.last.flow != FLOW_NEXT && !before.last.conditional)
        return callee_takes_lock(finder->profile, code, &before.last);
    if (before.takes_lock)
        return true;

    // Samples fall at the starts of blocks. One starts beside a plain access, where no branch
    // leads, only if that access reached a device or faulted.
    Run here = {0};
    uint32_t next = pc;
    bool beside_access = before.last_use == LOCK_IF_NOT_RAM ||
                         (extend(&here, code, &next) && here.last_use == LOCK_IF_NOT_RAM);
    return beside_access && before.last.flow == FLOW_NEXT && before.last_use != LOCK_ENDS_BLOCK &&
           !is_branch_target(finder, code, pc);
}

// One symbol may cover all vectors.
static bool may_be_vector(const Profile *profile, const Frame *frame)
{
    const IsaTools *tools = isa_tools(frame->isa);
    if ((frame->flags & FRAME_USER) || !tools->may_be_vector)
        return false;
    Code code = {profile_page(profile, frame->page), frame->isa};
    Instruction first;
    bool decoded = code.page && decode(code, PAGE_OFFSET(frame->address), &first);
    return tools->may_be_vector(frame->address, decoded ? &first : NULL);
}

static bool enters_trap(const Profile *profile, const ProfileStack *stack)
{
    const ProfileLocation *location = &profile->locations[stack->location];
    // A vector's caller is in registers that a socket may not show, which cuts the stack there.
    if (stack->caller == PROFILE_EMPTY_STACK)
        return stack->end != STACK_NOT_WALKED && may_be_vector(profile, &location->frame);
    const Frame *caller = &profile->locations[profile->stacks[stack->caller].location].frame;
    return !(caller->flags & FRAME_RETURN) &&
           (offset_in_function(profile, location) == 0 || may_be_vector(profile, &location->frame));
}

DriftFinder *drift_finder_new(const Profile *profile)
{
    DriftFinder *finder = g_new(DriftFinder, 1);
    *finder = (DriftFinder){
        .profile = profile,
        .verdicts = g_new0(uint8_t, profile->location_count),
        .targets = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return finder;
}

void drift_finder_free(DriftFinder *finder)
{
    g_hash_table_unref(finder->targets);
    g_free(finder->verdicts);
    g_free(finder);
}

bool drift_finder_suspects(DriftFinder *finder, uint32_t stack)
{
    const Profile *profile = finder->profile;
    if (stack == PROFILE_EMPTY_STACK || drift_of(profile) != DRIFT_PRESENT)
        return false;
    uint32_t location = profile->stacks[stack].location;
    uint8_t *verdict = &finder->verdicts[location];
    if (*verdict == VERDICT_OPEN)
        *verdict =
            is_near_lock(finder, &profile->locations[location]) ? VERDICT_SUSPECT : VERDICT_CLEAR;
    return *verdict == VERDICT_SUSPECT || enters_trap(profile, &profile->stacks[stack]);
}
