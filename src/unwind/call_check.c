#include "unwind/call_check.h"

#include "unwind/retpoline.h"

#define REMEMBERED_BITS 15
#define MAX_INSTRUCTIONS 1500
#define MAX_BRANCHES 192
#define LONGEST_CALL 8

typedef struct {
    uint64_t caller, callee;
    uint32_t caller_page, callee_page;
    CallVerdict verdict;
} Remembered;

struct CallCheck {
    ImageSet *images;
    Remembered remembered[1U << REMEMBERED_BITS];
};

// Follows the code from a call's target, over further calls rather than into them.
typedef struct {
    ScanRequest request;
    uint64_t goal_start, goal_end;
    unsigned budget;
    bool undecided;
    unsigned branch_count;
    uint64_t branches[MAX_BRANCHES];
} Search;

CallCheck *call_check_new(ImageSet *images)
{
    CallCheck *check = g_new0(CallCheck, 1);
    check->images = images;
    return check;
}

void call_check_free(CallCheck *check)
{
    g_free(check);
}

// The frame's function, or else its one address.
static void find_extent(CallCheck *check, const Frame *frame, uint64_t *start, uint64_t *end)
{
    uint64_t address = frame_code_address(frame);
    Placement at;
    if (frame->page && image_set_locate(check->images, frame, &at) &&
        image_function_range(at.image, at.address, start, end)) {
        *start += address - at.address;
        *end += address - at.address;
        return;
    }
    *start = address;
    *end = address + 1;
}

uint64_t call_check_function_start(CallCheck *check, const Frame *frame)
{
    uint64_t start;
    uint64_t end;
    find_extent(check, frame, &start, &end);
    return start;
}

bool call_check_same_function(CallCheck *check, const Frame *a, const Frame *b)
{
    if (a->flags != b->flags)
        return false;
    if (a->address == b->address)
        return a->page == b->page;
    uint64_t start;
    uint64_t end;
    find_extent(check, a, &start, &end);
    return frame_code_address(b) >= start && frame_code_address(b) < end;
}

// RISC-V reaches a far target with auipc and jalr.
static void resolve_pair(const ScanRequest *request, uint64_t address, Instruction *jump)
{
    uint32_t pair[2];
    if ((request->isa != ISA_RV32 && request->isa != ISA_RV64) || jump->has_target ||
        memory_read(request->code, address - 4, pair, sizeof pair) != sizeof pair ||
        (pair[0] & 0x7f) != 0x17 || (pair[1] & 0x707f) != 0x67 ||
        (pair[0] >> 7 & 31) != (pair[1] >> 15 & 31))
        return;
    uint64_t target = address - 4 + (uint64_t)instruction_sign_extend(pair[0] & ~0xfffU, 32) +
                      (uint64_t)instruction_sign_extend(pair[1] >> 20, 12);
    instruction_go(jump, jump->flow == FLOW_CALL ? FLOW_CALL : FLOW_JUMP,
                   request->isa == ISA_RV32 ? (uint32_t)target : target);
}

static bool decode(const Search *search, uint64_t address, Instruction *instruction)
{
    if (!scan_decode(&search->request, address, instruction))
        return false;
    if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_JUMP_INDIRECT)
        resolve_pair(&search->request, address, instruction);
    return true;
}

static void add_branch(Search *search, uint64_t target)
{
    for (unsigned i = 0; i < search->branch_count; i++) {
        if (search->branches[i] == target)
            return;
    }
    if (search->branch_count == MAX_BRANCHES)
        search->undecided = true;
    else
        search->branches[search->branch_count++] = target;
}

// Code cannot be decoded backward, so every length that gives a call counts.
static void add_call_targets(Search *search, uint64_t return_address)
{
    unsigned step = isa_info(search->request.isa)->alignment;
    for (unsigned length = step; length <= LONGEST_CALL; length += step) {
        Instruction call;
        if (!decode(search, return_address - length, &call) || call.length != length ||
            call.flow != FLOW_CALL)
            continue;
        if (call.has_target)
            add_branch(search, call.target);
        else
            search->undecided = true;
    }
    search->undecided |= search->branch_count == 0;
}

static bool is_retpoline(const Search *search, uint64_t address)
{
    ScanRequest request = search->request;
    request.address = request.function_start = address;
    request.function_end = address + 1;
    return retpoline_rule(&request).kind != RULE_NONE;
}

static bool runs_into_goal(Search *search, uint64_t address)
{
    for (Instruction next; search->budget > 0 && decode(search, address, &next); search->budget--) {
        if (address < search->goal_end && address + next.length > search->goal_start)
            return true;
        if (next.flow == FLOW_JUMP)
            add_branch(search, next.target);
        search->undecided |= next.flow == FLOW_JUMP_INDIRECT ||
                             (next.flow == FLOW_CALL && is_retpoline(search, address));
        bool goes_on = next.conditional || next.flow == FLOW_NEXT || next.flow == FLOW_CALL ||
                       next.flow == FLOW_SYSTEM_CALL || next.flow == FLOW_HALT;
        if (!goes_on)
            return false;
        address += next.length;
    }
    search->undecided = true;
    return false;
}

static CallVerdict judge(CallCheck *check, Memory *code, const Frame *caller, const Frame *callee)
{
    // Its targets depend on the segment.
    if (caller->isa == ISA_X86_16)
        return CALL_UNDECIDED;
    Search search = {.request = {caller->isa, code}, .budget = MAX_INSTRUCTIONS};
    find_extent(check, callee, &search.goal_start, &search.goal_end);
    add_call_targets(&search, caller->address);
    search.request.isa = callee->isa;
    for (unsigned i = 0; i < search.branch_count; i++) {
        if (runs_into_goal(&search, search.branches[i]))
            return CALL_LEADS_THERE;
    }
    return search.undecided ? CALL_UNDECIDED : CALL_LEADS_ELSEWHERE;
}

CallVerdict call_check(CallCheck *check, Memory *code, const Frame *caller, const Frame *callee)
{
    // A trap comes from anywhere.
    if (!(caller->flags & FRAME_RETURN))
        return CALL_UNDECIDED;
    uint64_t hash = (caller->address * 8191 + callee->address) * UINT64_C(0x9e3779b97f4a7c15);
    Remembered *known = &check->remembered[hash >> (64 - REMEMBERED_BITS)];
    uint64_t callee_address = frame_code_address(callee);
    if (known->caller != caller->address || known->callee != callee_address ||
        known->caller_page != caller->page || known->callee_page != callee->page)
        *known = (Remembered){caller->address, callee_address, caller->page, callee->page,
                              judge(check, code, caller, callee)};
    return known->verdict;
}
