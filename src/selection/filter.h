// Which samples and frames a view is to show. All zero shows every busy sample, whole.
#pragma once

#include "selection/pattern.h"

typedef enum {
    FILTER_MODE_ALL,
    FILTER_MODE_KERNEL,
    FILTER_MODE_USER,
} FilterMode;

typedef enum {
    GROUP_NONE,
    GROUP_PROCESS,
    GROUP_THREAD,
} FilterGroup;

typedef struct {
    uint32_t first;
    uint32_t last;
} CpuRange;

typedef struct {
    // These two bound the part of the recording that is looked at, headers included.
    GArray *cpus;    // of CpuRange; NULL for all
    int64_t from_ns; // included
    int64_t to_ns;   // not included; 0 for the end

    // Each is KEY=TEXT, and a sample must have them all. Borrowed; NULL-ended, or NULL.
    char **labels;
    // Each is a name or an id, and a sample needs one of each list. Likewise borrowed.
    char **processes;
    char **threads;
    FilterGroup group; // whose name becomes the outermost frame of each stack
    bool plain_groups; // without the numbers, which differ from one recording to the next
    FilterMode mode;
    bool idle;
    bool halts;              // as `idle`, but without the threads that never ran
    bool without_console;    // the guest's lines are not shown
    bool without_interrupts; // in a recording of calls
    bool inlines;            // inlined functions become frames
    Pattern *focus;  // keeps only the samples with such a function, even inlined, on their stack
    Pattern *ignore; // drops those samples
    Pattern *hide;   // drops such frames; their time goes to the caller
} Filter;

void filter_clear(Filter *filter);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Filter, filter_clear)

bool filter_has_cpu(const Filter *filter, uint32_t cpu);
bool filter_has_labels(const Filter *filter, const LabelSet *labels);
bool filter_has_kind(const Filter *filter, SampleKind kind);

static inline bool filter_names_tasks(const Filter *filter)
{
    return filter->processes || filter->threads;
}

static inline bool filter_has_time(const Filter *filter, int64_t time_ns)
{
    return (!filter->from_ns || time_ns >= filter->from_ns) &&
           (!filter->to_ns || time_ns < filter->to_ns);
}

// Remembers which of the filter's patterns match a function of the profile.
void filter_note_matches(Filter *filter, const Profile *profile);

// A warning for each of focus, ignore and hide that is set, if samples lack the stacks that it
// looks at. Free them with g_strfreev().
char **filter_stack_warnings(const Filter *filter, const Profile *profile);
