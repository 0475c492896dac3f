// Makes a selection: applies the filter to the profile's stacks, and then to its samples.
#include "profile/parked.h"
#include "selection/groups.h"
#include "selection/selection.h"
#include "selection/task_filter.h"

enum {
    MATCH_FOCUS = 1,
    MATCH_IGNORE = 2,
    MATCH_HIDE = 4,
};

// The frames that come before those of the profile's stacks.
enum {
    CUT_FRAME = SELECTION_ROOT + 1,
    IDLE_FRAME,
};

// What has become of one of the profile's stacks.
typedef struct {
    uint32_t frame;  // the innermost that is not hidden
    uint8_t matches; // of all its functions
    StackEnd end;
    uint64_t selected; // the weight of its samples that pass
} FilteredStack;

static uint8_t *match_functions(const Selection *selection)
{
    const Filter *filter = selection->filter;
    uint8_t *matches = g_new(uint8_t, selection->function_count);
    for (uint32_t i = 0; i < selection->function_count; i++) {
        const ProfileFunction *function = selection_function(selection, i);
        matches[i] = (pattern_matches(filter->focus, function) ? MATCH_FOCUS : 0) |
                     (pattern_matches(filter->ignore, function) ? MATCH_IGNORE : 0) |
                     (pattern_matches(filter->hide, function) ? MATCH_HIDE : 0);
    }
    return matches;
}

static uint32_t add_frame(Selection *selection, SelectionFrame frame)
{
    selection->frames[selection->frame_count] = frame;
    return selection->frame_count++;
}

static void add_location(Selection *selection, const ProfileLocation *location,
                         const uint8_t *matches, FilteredStack *stack)
{
    // A frame that was entered stands for all of its function, whatever was inlined at its start.
    bool is_entry =
        profile_is_summed(selection->profile) && !(location->frame.flags & FRAME_RETURN);
    for (uint32_t i = location->line_count; i-- > 0;) {
        const ProfileLine *line = &location->lines[i];
        bool inlined = line != profile_real_line(location);
        if (inlined && is_entry)
            continue;
        stack->matches |= matches[line->function];
        if ((matches[line->function] & MATCH_HIDE) || (inlined && !selection->filter->inlines))
            continue;
        SelectionFrame frame = {
            .location = location,
            .file = line->file,
            .line = line->line,
            .function = line->function,
            .caller = stack->frame,
            .inlined = inlined,
        };
        // How deep unnamed code goes tells nothing, and would scatter its callees.
        const SelectionFrame *caller = &selection->frames[frame.caller];
        if (caller->function == frame.function &&
            selection_function(selection, frame.function)->bucket)
            frame.caller = caller->caller;
        stack->frame = add_frame(selection, frame);
    }
}

static size_t most_frames(const Profile *profile, bool inlines)
{
    size_t count = IDLE_FRAME + 1;
    for (uint32_t i = PROFILE_EMPTY_STACK + 1; i < profile->stack_count; i++)
        count += inlines ? profile->locations[profile->stacks[i].location].line_count : 1;
    return count;
}

static FilteredStack *filter_stacks(Selection *selection)
{
    const Profile *profile = selection->profile;
    g_autofree uint8_t *matches = match_functions(selection);

    selection->frames = g_new(SelectionFrame, most_frames(profile, selection->filter->inlines));
    add_frame(selection, (SelectionFrame){.function = UINT32_MAX});
    add_frame(selection, (SelectionFrame){.function = selection->cut_function});
    add_frame(selection, (SelectionFrame){.function = selection->idle_function});

    FilteredStack *filtered = g_new(FilteredStack, profile->stack_count);
    uint8_t idle_matches = matches[selection->idle_function];
    filtered[PROFILE_EMPTY_STACK] = (FilteredStack){
        .frame = (idle_matches & MATCH_HIDE) ? SELECTION_ROOT : IDLE_FRAME,
        .matches = idle_matches,
    };
    for (uint32_t i = PROFILE_EMPTY_STACK + 1; i < profile->stack_count; i++) {
        const ProfileStack *stack = &profile->stacks[i];
        const ProfileLocation *location = &profile->locations[stack->location];
        if (stack->caller == PROFILE_EMPTY_STACK) {
            bool unnamed = profile->functions[profile_real_line(location)->function].bucket;
            // [user] claims nothing about its callers, but a named function would pass for a root.
            StackEnd end = stack->end == STACK_CUT_IN_USER && unnamed ? STACK_WHOLE : stack->end;
            bool cut = stack_end_is_cut(end);
            filtered[i] = (FilteredStack){
                .frame = cut ? CUT_FRAME : SELECTION_ROOT,
                .matches = cut ? matches[selection->cut_function] : 0,
                .end = end,
            };
        } else {
            filtered[i] = filtered[stack->caller];
        }
        add_location(selection, location, matches, &filtered[i]);
    }
    return filtered;
}

static bool stack_passes(const Filter *filter, const FilteredStack *stack)
{
    bool all_hidden = stack->frame == SELECTION_ROOT || stack->frame == CUT_FRAME;
    return !all_hidden && !(stack->matches & MATCH_IGNORE) &&
           (!filter->focus || (stack->matches & MATCH_FOCUS));
}

static bool is_in_interrupt(const Profile *profile, size_t sample)
{
    return g_strcmp0(label_set_find(profile_labels(profile, sample), LABEL_TRAP),
                     trap_cause_name(CAUSE_INTERRUPT)) == 0;
}

// Samples meet their stacks in no order, so this touches as little memory for each as it can.
static void select_samples(Selection *selection, FilteredStack *filtered)
{
    const Profile *profile = selection->profile;
    const Filter *filter = selection->filter;
    const Tasks *tasks = filter_names_tasks(filter) ? selection_tasks(selection) : NULL;
    g_autofree bool *threads = tasks ? task_filter_threads(filter, tasks) : NULL;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const ProfileSample *sample = &profile->samples[i];
        if (!filter_has_time(filter, sample->time_ns) || !filter_has_cpu(filter, sample->cpu))
            continue;
        uint64_t weight = profile_weight(profile, i);
        SampleKind kind = selection_kind(selection, sample);
        selection->counts.kinds[kind] += weight;
        selection->cpus[sample->cpu].kinds[kind] += weight;

        FilteredStack *stack = &filtered[sample->stack];
        if (!filter_has_kind(filter, kind) || !stack_passes(filter, stack) ||
            (tasks && !threads[tasks->sample_threads[i]]) ||
            (filter->labels && !filter_has_labels(filter, profile_labels(profile, i))))
            continue;
        if (filter->without_interrupts && is_in_interrupt(profile, i)) {
            selection->interrupts += weight;
            continue;
        }
        selection->sample_frames[i] = stack->frame;
        stack->selected += weight;
        selection->counts.selected += weight;
        selection->cpus[sample->cpu].selected += weight;
    }
}

static void weigh_frames(Selection *selection, const FilteredStack *filtered)
{
    const Profile *profile = selection->profile;
    g_autoptr(DriftFinder) drift = drift_finder_new(profile);
    for (uint32_t i = 0; i < profile->stack_count; i++) {
        const FilteredStack *stack = &filtered[i];
        StackEnd end = i == PROFILE_EMPTY_STACK ? STACK_NOT_WALKED : stack->end;
        selection->frames[stack->frame].self += stack->selected;
        if (stack->selected > 0 && drift_finder_suspects(drift, i)) {
            selection->frames[stack->frame].suspect += stack->selected;
            selection->suspect += stack->selected;
        }
        selection->ends[end] += stack->selected;
    }
}

// Among running time, each wait gets a frame of its own under the one at which it began.
static void mark_waits(Selection *selection)
{
    const Profile *profile = selection->profile;
    uint32_t count = selection->frame_count;
    selection->frames = g_renew(SelectionFrame, selection->frames, 3 * (size_t)count);
    g_autofree uint32_t *marks = g_new0(uint32_t, 2 * (size_t)count);
    for (size_t i = 0; i < profile->sample_count; i++) {
        uint32_t frame = selection->sample_frames[i];
        uint64_t weight = profile_weight(profile, i);
        if (frame == SELECTION_ROOT || !weight || !profile->samples[i].ends_run)
            continue;
        bool preempted = profile->samples[i].ends_run == SPAN_PREEMPTED + 1;
        uint32_t *mark = &marks[2 * (size_t)frame + preempted];
        if (!*mark)
            *mark = add_frame(selection,
                              (SelectionFrame){.function = selection->blocked_function + preempted,
                                               .caller = frame});
        selection->frames[frame].self -= weight;
        selection->frames[selection->sample_frames[i] = *mark].self += weight;
    }
}

static void link_frames(Selection *selection)
{
    for (uint32_t i = selection->frame_count - 1; i > SELECTION_ROOT; i--) {
        SelectionFrame *frame = &selection->frames[i];
        SelectionFrame *caller = &selection->frames[frame->caller];
        frame->total += frame->self;
        caller->total += frame->total;
        frame->next_sibling = caller->first_callee;
        caller->first_callee = i;
    }
}

Selection *selection_new(const Profile *profile, const Filter *filter)
{
    Selection *selection = g_new(Selection, 1);
    *selection = (Selection){
        .profile = profile,
        .filter = filter,
        .sample_frames = g_new0(uint32_t, profile->sample_count),
        .function_count = profile->function_count + 4,
        .cut_function = profile->function_count,
        .blocked_function = profile->function_count + 1,
        .idle_function = profile->function_count + 3,
        .cpus = g_new0(SampleCounts, profile->cpu_count),
        .parked_cpus = parked_cpus_find(profile),
        .tasks = g_new0(Tasks *, 1),
    };
    g_autofree FilteredStack *filtered = filter_stacks(selection);
    select_samples(selection, filtered);
    weigh_frames(selection, filtered);
    if (profile->weighing == WALL)
        mark_waits(selection);
    if (filter->group)
        groups_split_frames(selection);
    link_frames(selection);
    for (size_t i = 0; profile->calls && i < profile->sample_count; i++)
        selection->frames[selection->sample_frames[i]].calls += selection_calls(selection, i);
    return selection;
}
