// A profile with a filter applied: what every view and export reads.
//
// The stacks that are left form a tree of frames, each pointing to its caller. A frame with
// `self` above zero is the innermost of one distinct stack, and that is the stack's weight.
#pragma once

#include "profile/drift.h"
#include "selection/filter.h"
#include "tasks/tasks.h"

// The frame that calls every outermost one. It has no function, and is never shown.
#define SELECTION_ROOT 0u

typedef struct {
    const ProfileLocation *location; // NULL for the root, a group, [cut] and its like
    const char *file;                // NULL if unknown
    uint32_t line;                   // 0 if unknown
    uint32_t function;               // see selection_function()
    uint32_t caller;                 // always a lower index
    uint32_t first_callee;           // 0 if there is none
    uint32_t next_sibling;           // the caller's next callee, or 0
    uint32_t group;                  // the function of the group that it is under, or 0
    bool inlined;                    // into its caller
    uint64_t self;
    uint64_t calls;   // of its function, from its caller
    uint64_t suspect; // the part of `self` taken where drift gathers samples; see drift.h
    uint64_t total;   // with its callees; 0 if only samples that were filtered out reach it
} SelectionFrame;

// Weights on one vCPU, or on all.
typedef struct {
    uint64_t kinds[SAMPLE_KIND_COUNT]; // within the filter's vCPUs and time, whatever else it says
    uint64_t selected;                 // what passed the whole filter
} SampleCounts;

typedef struct {
    const Profile *profile;
    const Filter *filter;

    SelectionFrame *frames;
    uint32_t frame_count;
    // For each of the profile's samples, its innermost frame; SELECTION_ROOT if it is left out.
    uint32_t *sample_frames;

    // The profile's functions, then four more, and then the groups.
    uint32_t function_count;
    uint32_t cut_function; // "[cut]", the outermost frame of a stack that could not be finished
    // With WALL, "[blocked]" and after it "[preempted]" are the innermost frames of waits.
    uint32_t blocked_function;
    uint32_t idle_function; // "[idle]", the one frame of an idle vCPU whose place is unknown

    ProfileFunction *groups; // see selection_is_group()
    GStringChunk *group_names;

    SampleCounts counts;
    SampleCounts *cpus; // profile->cpu_count of them
    bool *parked_cpus;  // likewise; see parked_cpus_find()
    // The selected weight, by how its stack ends; [idle] counts as not walked.
    uint64_t ends[STACK_END_COUNT];
    uint64_t suspect;    // the sum over the frames
    uint64_t interrupts; // the weight that Filter.without_interrupts left out

    Tasks **tasks; // see selection_tasks()
} Selection;

// The profile and the filter must outlive the selection.
Selection *selection_new(const Profile *profile, const Filter *filter);
void selection_free(Selection *selection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selection, selection_free)

const ProfileFunction *selection_function(const Selection *selection, uint32_t function);

// The names of that frame's function and its callers, the outermost first. They are borrowed.
GPtrArray *selection_stack_names(const Selection *selection, uint32_t frame);

// With the filter's `group`, the root's callees are frames without a location, whose functions bear
// the names of processes or threads. [cut] comes after them.
static inline bool selection_is_group(const Selection *selection, uint32_t function)
{
    return function > selection->idle_function && function < selection->function_count;
}

// The whole profile's. They are worked out on first use, which takes longer than the selection did.
const Tasks *selection_tasks(const Selection *selection);

// Whether the sample is selected, and its frame is the function whose calls it counts.
bool selection_shows_callee(const Selection *selection, size_t sample);

static inline uint64_t selection_calls(const Selection *selection, size_t sample)
{
    const uint64_t *calls = selection->profile->calls;
    return calls && calls[sample] && selection_shows_callee(selection, sample) ? calls[sample] : 0;
}

// What the sample counts as, in the light of the whole recording.
static inline SampleKind selection_kind(const Selection *selection, const ProfileSample *sample)
{
    return selection->parked_cpus[sample->cpu] ? SAMPLE_PARKED : sample->kind;
}

static inline bool stack_end_is_cut(StackEnd end)
{
    return end != STACK_WHOLE && end != STACK_NOT_WALKED;
}

static inline uint64_t counts_kernel(const SampleCounts *counts)
{
    return counts->kinds[SAMPLE_KERNEL] + counts->kinds[SAMPLE_STUCK];
}

// Kernel, user and idle. Parked, stolen and missed time are not counted.
static inline uint64_t counts_total(const SampleCounts *counts)
{
    return counts_kernel(counts) + counts->kinds[SAMPLE_USER] + counts->kinds[SAMPLE_IDLE];
}

// All the time that passed, counted or not.
static inline uint64_t counts_ticks(const SampleCounts *counts)
{
    return counts_total(counts) + counts->kinds[SAMPLE_PARKED] + counts->kinds[SAMPLE_STOLEN] +
           counts->kinds[SAMPLE_MISSED];
}

static inline bool counts_stayed_parked(const SampleCounts *counts)
{
    return counts->kinds[SAMPLE_PARKED] > 0 && counts_total(counts) == 0;
}

// The selected weight whose stacks were walked.
static inline uint64_t selection_walked(const Selection *selection)
{
    return selection->counts.selected - selection->ends[STACK_NOT_WALKED];
}

static inline double percent_of(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}
