#include "unwind/call_check.h"

#include "unwind/code_view.h"
#include "unwind/rules/callee.h"
#include "unwind/tables/rule_hooks.h"

#define REMEMBERED_BITS 15
#define MAX_INSTRUCTIONS 1500
#define MAX_BRANCHES 192
#define LONGEST_CALL 8

typedef struct {
    uint64_t caller, callee;
    uint32_t caller_page, callee_page;
    uint32_t generation; // of the images: a file that is placed later may change the verdict
    CallVerdict verdict;
} Remembered;

struct CallCheck {
    ImageSet *images;
    const CodeCache *code_cache;
    uint32_t generation;
    CalleeCache callees;
    Remembered remembered[1U << REMEMBERED_BITS];
};

// Follows the code from a call's target, over further calls rather than into them.
typedef struct {
    ScanRequest request;
    const CodeView *view;
    uint64_t goal_start, goal_end;
    unsigned budget;
    bool undecided;
    unsigned branch_count;
    uint64_t branches[MAX_BRANCHES];
} Search;

CallCheck *call_check_new(ImageSet *images, const CodeCache *code_cache)
{
    CallCheck *check = g_new0(CallCheck, 1);
    check->images = images;
    check->code_cache = code_cache;
    return check;
}

void call_check_free(CallCheck *check)
{
    g_free(check);
}

void call_check_refresh(CallCheck *check)
{
    check->generation = image_set_generation(check->images);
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

static bool decode(const Search *search, uint64_t address, Instruction *instruction)
{
    return isa_decode_at(search->request.isa, search->request.code, address, instruction);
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

// Code cannot be decoded backward, so every length that gives a call counts. Where instructions are
// aligned, a shorter one can only be the second half of a far call. The search goes on in the
// encoding of the call's target, which may be a linker's veneer and differ from the callee's.
static void add_call_targets(Search *search, uint64_t return_address)
{
    const IsaInfo *info = isa_info(search->request.isa);
    unsigned step = info->alignment;
    for (unsigned length = LONGEST_CALL; length >= step; length -= step) {
        Instruction call;
        if (!decode(search, return_address - length, &call) || call.length != length ||
            call.flow != FLOW_CALL)
            continue;
        if (call.has_target)
            add_branch(search, call.target);
        else
            search->undecided = true;
        if (call.switches_isa)
            search->request.isa = info->other_isa;
        if (step > 1)
            break;
    }
    search->undecided |= search->branch_count == 0;
}

static bool is_thunk(const Search *search, uint64_t address)
{
    ScanRequest request = search->request;
    request.address = request.function_start = address;
    request.function_end = address + 1;
    const RuleHooks *hooks = rule_hooks(request.isa);
    return hooks->thunk_rule && hooks->thunk_rule(&request).kind != RULE_NONE;
}

static bool is_conditional(const Search *search, uint64_t address, const Instruction *instruction)
{
    const IsaInfo *info = isa_info(search->request.isa);
    return instruction->conditional ||
           (instruction->flow != FLOW_NEXT && info->skip_conditional &&
            info->skip_conditional(search->request.code, address) != address);
}

// Where the function ends that holds a call, or 0. What follows is not reached by way of that call.
static uint64_t end_of_function(const Search *search, uint64_t address)
{
    const CodeView *view = search->view;
    uint64_t start;
    uint64_t end;
    return view->placement.image &&
                   image_function_range(view->placement.image, address - view->offset, &start, &end)
               ? end + view->offset
               : 0;
}

static bool runs_into_goal(Search *search, uint64_t address)
{
    uint64_t end = 0;
    for (Instruction next; search->budget > 0 && decode(search, address, &next); search->budget--) {
        if (address < search->goal_end && address + next.length > search->goal_start)
            return true;
        if (next.flow == FLOW_JUMP)
            add_branch(search, next.target);
        search->undecided |= next.flow == FLOW_JUMP_INDIRECT || next.flow == FLOW_TRAP_RETURN ||
                             (next.flow == FLOW_CALL && is_thunk(search, address));
        bool goes_on =
            is_conditional(search, address, &next) || next.flow == FLOW_NEXT ||
            next.flow == FLOW_SYSTEM_CALL || next.flow == FLOW_HALT ||
            (next.flow == FLOW_CALL && callee_fate(search->request.isa, search->request.code, &next,
                                                   search->request.callees) == CALLEE_MAY_RETURN);
        if (!goes_on)
            return false;
        if (next.flow == FLOW_CALL && !end)
            end = end_of_function(search, address);
        address += next.length;
        if (address == end)
            return false;
    }
    search->undecided = true;
    return false;
}

static bool writes_link(const IsaInfo *info, const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (effect->kind != EFFECT_STORE && effect->value == info->machine[REG_LR])
            return true;
    }
    return false;
}

// Start-up code may go on to its last function by a jump, or by a return from a trap that lowers
// the privilege. The link register then still shows its last call.
static CallVerdict judge_what_follows(Search *search, const Frame *caller)
{
    const IsaInfo *info = isa_info(caller->isa);
    search->request.isa = caller->isa;
    search->branch_count = 0;
    add_branch(search, caller->address);
    bool leaves = false;
    for (unsigned i = 0; i < search->branch_count && !info->calls_push; i++) {
        uint64_t address = search->branches[i];
        for (Instruction next; search->budget > 0 && decode(search, address, &next);
             search->budget--) {
            if (next.flow == FLOW_RETURN || writes_link(info, &next))
                return CALL_LEADS_ELSEWHERE;
            if (next.flow == FLOW_JUMP && next.target == search->goal_start)
                return CALL_LEADS_THERE;
            leaves |= next.flow == FLOW_TRAP_RETURN || next.flow == FLOW_JUMP_INDIRECT;
            if (next.flow == FLOW_JUMP)
                add_branch(search, next.target);
            if (next.flow != FLOW_NEXT && !next.conditional)
                break;
            address += next.length;
        }
    }
    return leaves ? CALL_THEN_JUMPS : CALL_LEADS_ELSEWHERE;
}

static CallVerdict judge(CallCheck *check, const CodeView *view, Memory *code, const Frame *caller,
                         const Frame *callee)
{
    Search search = {.request = {caller->isa, code, .callees = &check->callees},
                     .view = view,
                     .budget = MAX_INSTRUCTIONS};
    find_extent(check, callee, &search.goal_start, &search.goal_end);
    add_call_targets(&search, caller->address);
    // What cannot be fetched has not run, so the call must have led straight there.
    if (!callee->page)
        return search.undecided || search.branches[0] == callee->address ? CALL_UNDECIDED
                                                                         : CALL_LEADS_ELSEWHERE;
    for (unsigned i = 0; i < search.branch_count; i++) {
        if (runs_into_goal(&search, search.branches[i]))
            return CALL_LEADS_THERE;
    }
    if (search.undecided)
        return CALL_UNDECIDED;
    return judge_what_follows(&search, caller);
}

static CallVerdict judge_by_both(CallCheck *check, Memory *guest, const Frame *caller,
                                 const Frame *callee)
{
    CodeView view;
    code_view_init(&view, check->images, code_cache_page(check->code_cache, caller->page), caller,
                   guest);
    check->callees.program = code_view_program(&view);
    CallVerdict verdict = judge(check, &view, &view.memory, caller, callee);
    // A program may have ended by now, and a kernel may have patched the call, or a jump on the
    // way.
    if (verdict != CALL_LEADS_ELSEWHERE || !guest || (caller->flags & FRAME_USER))
        return verdict;
    check->callees.program = 0;
    return judge(check, &view, guest, caller, callee);
}

CallVerdict call_check(CallCheck *check, Memory *guest, const Frame *caller, const Frame *callee)
{
    // A trap comes from anywhere, and the segment that a call was made in is not known.
    if (!(caller->flags & FRAME_RETURN) || isa_info(caller->isa)->segmented)
        return CALL_UNDECIDED;
    // A page tells where it lies, unless it floats; then the verdict holds wherever both have
    // moved.
    uint64_t base = caller->page ? PAGE_START(frame_code_address(caller)) : 0;
    Remembered key = {caller->address - base, frame_code_address(callee) - base, caller->page,
                      callee->page, check->generation};
    uint64_t hash = ((key.caller + key.caller_page * (uint64_t)PAGE_BYTES) * 8191 + key.callee) *
                    UINT64_C(0x9e3779b97f4a7c15);
    Remembered *known = &check->remembered[hash >> (64 - REMEMBERED_BITS)];
    if (known->caller != key.caller || known->callee != key.callee ||
        known->caller_page != key.caller_page || known->callee_page != key.callee_page ||
        known->generation != key.generation) {
        key.verdict = judge_by_both(check, guest, caller, callee);
        *known = key;
    }
    return known->verdict;
}
