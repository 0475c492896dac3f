#include "sampler/plugin/call_path.h"

CallBlock call_path_block(const CallChannel *channel, uint32_t link)
{
    CallBlock block = channel->blocks[LINK_BLOCK(link)];
    block.start.flags &= FRAME_USER;
    block.start.isa %= ISA_COUNT;
    return block;
}

// Returns the depth with that link's frame if it may be an interrupt's, and else UINT32_MAX.
static uint32_t add_link(const CallChannel *channel, Stack *stack, uint32_t link, bool *in_trap)
{
    unsigned entered = LINK_ENTERED(link);
    if (entered >= ENTERED_BY_TRAP && !*in_trap) {
        stack->state.cause = (entered - ENTERED_BY_TRAP) % CAUSE_COUNT;
        *in_trap = true;
    }
    if (entered == ENTERED_AS_ROOT || entered == ENTERED_BY_JUMP)
        return UINT32_MAX;
    CallBlock site = call_path_block(channel, link);
    stack->frames[stack->depth++] = link_frame(site.start, site.size, site.last, entered);
    return entered == ENTERED_BY_TRAP + CAUSE_INTERRUPT ||
                   entered == ENTERED_BY_TRAP + CAUSE_UNKNOWN
               ? stack->depth
               : UINT32_MAX;
}

static bool is_placed(Collector *collector, Frame frame, Placement *place)
{
    frame.flags &= FRAME_USER | FRAME_RETURN;
    return collector_locate(collector, &frame, place);
}

// The depth up to the innermost entry point that a boot loader or firmware has gone to. A file may
// well call its own, or handle a trap there that struck another file.
static uint32_t depth_without_loader(Collector *collector, const Stack *stack)
{
    uint32_t kept = stack->depth;
    const Image *outer = NULL;
    bool any_placed = false;
    for (uint32_t depth = stack->depth; depth > 0; depth--) {
        const Frame *frame = &stack->frames[depth - 1];
        if ((frame->flags & FRAME_USER) || (any_placed && !(frame[1].flags & FRAME_RETURN)))
            break;
        Placement place;
        if (!is_placed(collector, *frame, &place))
            continue;
        if (place.image != outer && image_is_entry_function(place.image, place.address))
            kept = depth;
        outer = place.image;
        any_placed = true;
    }
    return kept;
}

bool call_path_drop_loader(Collector *collector, Stack *stack)
{
    uint32_t depth = depth_without_loader(collector, stack);
    if (depth == stack->depth)
        return false;
    bool in_trap = false;
    for (uint32_t i = 1; i < depth; i++)
        in_trap |= !(stack->frames[i].flags & FRAME_RETURN);
    stack->depth = depth;
    stack->end = STACK_WHOLE;
    stack->state.cause = in_trap ? stack->state.cause : CAUSE_UNKNOWN;
    return true;
}

Stack call_path_begin(Frame *frames, Frame innermost)
{
    frames[0] = innermost;
    return (Stack){.state.mmu.enabled = true, .depth = 1, .frames = frames, .shadowed = true};
}

// In a sum, an interrupt is nobody's, as it stands apart from the code that it struck.
bool call_path_read(Collector *collector, const CallChannel *channel, const CallKey *key,
                    Stack *stack)
{
    bool in_trap = false;
    uint32_t interrupt_depth = UINT32_MAX;
    if (LINK_ENTERED(key->link) != ENTERED_BY_TRAP + CAUSE_INTERRUPT)
        add_link(channel, stack, key->link, &in_trap);
    uint32_t path = key->outer % CALL_MAX_PATHS;
    while (path >= PATH_FIRST && stack->depth < WALK_MAX_DEPTH) {
        CallPath step = channel->paths[path];
        uint32_t depth = add_link(channel, stack, step.link, &in_trap);
        interrupt_depth = MIN(interrupt_depth, depth);
        path = step.outer < path ? step.outer : PATH_TOO_DEEP;
    }
    stack->end = path == PATH_WHOLE || path == PATH_INTERRUPT ? STACK_WHOLE : STACK_CUT_DEPTH;
    if (path == PATH_UNSEEN) {
        Frame outermost = stack->frames[stack->depth - 1];
        outermost.flags &= ~FRAME_JUMPED;
        stack->end = collector_is_root(collector, &outermost) ? STACK_WHOLE : STACK_CUT_UNSEEN;
    }
    // A kernel that firmware started from an interrupt's handler is in no interrupt.
    bool dropped = call_path_drop_loader(collector, stack);
    if (path == PATH_INTERRUPT && !dropped) {
        stack->state.cause = CAUSE_INTERRUPT;
        return true;
    }
    const CallOwner *owner = &channel->owners[key->owner % CALL_MAX_OWNERS];
    stack->owner = (StackOwner){owner->space, owner->stack};
    stack->task = owner->task;
    return interrupt_depth <= stack->depth;
}
