#include "tasks/origins.h"

#include "tasks/evidence.h"
#include "unwind/tables/rule_hooks.h"

// Enough for _start, __libc_start_main, __libc_start_call_main and main.
#define MAX_ENTRY_DEPTH 4
// A thunk may begin with a landing pad and a barrier.
#define MAX_THUNK_INSTRUCTIONS 3

// For each image. One that is not named as a library is one if a program calls into it.
static bool *find_libraries(const Profile *profile)
{
    bool *named = g_new(bool, profile->image_count);
    for (uint32_t image = 0; image < profile->image_count; image++)
        named[image] = g_regex_match_simple("\\.so(\\.[^/]*)?$|\\.dll$",
                                            profile_image_path(profile, image), 0, 0);
    bool *libraries = g_memdup2(named, profile->image_count);
    // The outermost program of each stack that is whole.
    g_autofree uint32_t *programs = g_new(uint32_t, profile->stack_count);
    programs[PROFILE_EMPTY_STACK] = PROFILE_NO_IMAGE;
    for (uint32_t i = PROFILE_EMPTY_STACK + 1; i < profile->stack_count; i++) {
        const ProfileLocation *location = evidence_location(profile, i);
        programs[i] = programs[profile->stacks[i].caller];
        if (!(location->frame.flags & FRAME_USER) || location->image == PROFILE_NO_IMAGE ||
            named[location->image] || profile->stacks[i].end != STACK_WHOLE)
            continue;
        if (programs[i] == PROFILE_NO_IMAGE)
            programs[i] = location->image;
        libraries[location->image] |= programs[i] != location->image;
    }
    // One wrong frame must not make a library of a program.
    for (uint32_t i = PROFILE_EMPTY_STACK + 1; i < profile->stack_count; i++) {
        if (programs[i] != PROFILE_NO_IMAGE)
            libraries[programs[i]] = false;
    }
    g_free(named);
    return libraries;
}

// False unless the stack's innermost function was reached by a call that names no target, or
// another one than that function.
static bool find_detour(const Profile *profile, uint32_t stack, LocationCode *code,
                        Instruction *call)
{
    const ProfileLocation *callee = evidence_location(profile, stack);
    const ProfileFunction *function = &profile->functions[evidence_function(profile, stack)];
    uint32_t caller = profile->stacks[profile->stacks[stack].caller].location;
    *code = evidence_code(profile, caller);
    if (function->bucket ||
        !isa_decode_before(code->isa, &code->memory, code->address, FLOW_CALL, call))
        return false;
    const ProfileLocation *site = &profile->locations[caller];
    call->has_target &= site->image == callee->image;
    uint64_t target = site->file_address + (call->target - frame_code_address(&site->frame));
    return !call->has_target || target != function->start;
}

bool origins_called_indirectly(const Profile *profile, uint32_t stack)
{
    LocationCode code;
    Instruction call;
    return find_detour(profile, stack, &code, &call);
}

// Whether the target of a call in `code` may do nothing but jump through a pointer. A recording
// that lacks its page cannot tell.
static bool may_be_thunk(const Profile *profile, LocationCode code, uint64_t target)
{
    const RuleHooks *hooks = rule_hooks(code.isa);
    if (!hooks->thunk_rule)
        return false;
    uint64_t space = code.page->space;
    for (uint32_t i = 0; i < profile->page_count && code.page->address != PAGE_START(target); i++) {
        if (profile->pages[i]->address == PAGE_START(target) && profile->pages[i]->space == space)
            code.page = profile->pages[i];
    }
    for (unsigned i = 0; i < MAX_THUNK_INSTRUCTIONS; i++) {
        ScanRequest request = {code.isa, &code.memory, target, false, target, target + 1};
        Instruction next;
        if (!isa_decode_at(code.isa, &code.memory, target, &next) ||
            next.flow == FLOW_JUMP_INDIRECT || hooks->thunk_rule(&request).kind != RULE_NONE)
            return true;
        if (next.flow != FLOW_NEXT)
            break;
        target += next.length;
    }
    return false;
}

// Unlike a thunk, a function that ends in a tail call has chosen its callee itself.
static bool called_through_pointer(const Profile *profile, uint32_t stack)
{
    LocationCode code;
    Instruction call;
    return find_detour(profile, stack, &code, &call) &&
           (!call.has_target || may_be_thunk(profile, code, call.target));
}

static uint32_t add_entry(Origins *origins, Numbering *known, Entry entry)
{
    bool added;
    uint32_t number = numbering_get(known, (Key){{entry.function, entry.parent}}, &added)->number;
    entry.root = entry.parent == NO_ENTRY ? number : origins_entry(origins, entry.parent)->root;
    if (added)
        g_array_append_val(origins->entries, entry);
    return number;
}

Origins origins_find(const Profile *profile)
{
    Origins origins = {g_new(Origin, profile->stack_count),
                       g_array_new(false, false, sizeof(Entry))};
    g_autoptr(Numbering) known = numbering_new();
    g_autofree bool *libraries = find_libraries(profile);
    g_autofree bool *in_trap = g_new0(bool, profile->stack_count);

    origins.of_stack[PROFILE_EMPTY_STACK] = (Origin){PROFILE_NO_IMAGE, NO_ENTRY};
    for (uint32_t i = PROFILE_EMPTY_STACK + 1; i < profile->stack_count; i++) {
        const ProfileStack *stack = &profile->stacks[i];
        const ProfileLocation *location = evidence_location(profile, i);
        bool user = location->frame.flags & FRAME_USER;
        bool in_library = location->image != PROFILE_NO_IMAGE && libraries[location->image];
        Origin *origin = &origins.of_stack[i];
        *origin = origins.of_stack[stack->caller];
        in_trap[i] = in_trap[stack->caller] || evidence_enters_trap(profile, i);
        if (user && !in_library && origin->program == PROFILE_NO_IMAGE)
            origin->program = location->image;
        if (user && location->image != PROFILE_NO_IMAGE)
            origin->images |= UINT64_C(1) << location->image % 64;
        bool outermost = stack->caller == PROFILE_EMPTY_STACK;
        origin->user |= outermost && user;
        if (stack->end == STACK_WHOLE && !in_trap[i] && stack->depth <= MAX_ENTRY_DEPTH &&
            (outermost || called_through_pointer(profile, i)))
            origin->entry = add_entry(
                &origins, known,
                (Entry){evidence_function(profile, i), origin->entry, .in_library = in_library});
    }
    return origins;
}

void origins_clear(Origins *origins)
{
    g_free(origins->of_stack);
    g_array_unref(origins->entries);
}
