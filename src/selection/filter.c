#include "selection/filter.h"

#define NOTABLE_PERCENT 1

void filter_clear(Filter *filter)
{
    g_clear_pointer(&filter->cpus, g_array_unref);
    g_clear_pointer(&filter->focus, pattern_free);
    g_clear_pointer(&filter->ignore, pattern_free);
    g_clear_pointer(&filter->hide, pattern_free);
}

bool filter_has_cpu(const Filter *filter, uint32_t cpu)
{
    if (!filter->cpus)
        return true;
    for (guint i = 0; i < filter->cpus->len; i++) {
        CpuRange range = g_array_index(filter->cpus, CpuRange, i);
        if (range.first <= cpu && cpu <= range.last)
            return true;
    }
    return false;
}

static bool spells(const char *wanted, const Label *label)
{
    size_t length = strlen(label->key);
    return strncmp(wanted, label->key, length) == 0 && wanted[length] == '=' &&
           strcmp(wanted + length + 1, label->text) == 0;
}

bool filter_has_labels(const Filter *filter, const LabelSet *labels)
{
    for (char **wanted = filter->labels; wanted && *wanted; wanted++) {
        bool found = false;
        for (uint32_t i = 0; labels && i < labels->count && !found; i++)
            found = spells(*wanted, &labels->labels[i]);
        if (!found)
            return false;
    }
    return true;
}

bool filter_has_kind(const Filter *filter, SampleKind kind)
{
    switch (kind) {
    case SAMPLE_KERNEL:
    case SAMPLE_STUCK:
        return filter->mode != FILTER_MODE_USER;
    case SAMPLE_USER:
        return filter->mode != FILTER_MODE_KERNEL;
    case SAMPLE_IDLE:
        return (filter->idle || filter->halts) && filter->mode != FILTER_MODE_USER;
    default:
        return false;
    }
}

void filter_note_matches(Filter *filter, const Profile *profile)
{
    pattern_note_matches(filter->focus, profile);
    pattern_note_matches(filter->ignore, profile);
    pattern_note_matches(filter->hide, profile);
}

// Of the samples that have a place: an idle vCPU's may have none.
static double percent_without_stacks(const Profile *profile)
{
    uint64_t placed = 0;
    uint64_t unwalked = 0;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const ProfileSample *sample = &profile->samples[i];
        if (sample->stack == PROFILE_EMPTY_STACK || sample->kind == SAMPLE_PARKED)
            continue;
        placed += profile_weight(profile, i);
        if (profile->stacks[sample->stack].end == STACK_NOT_WALKED)
            unwalked += profile_weight(profile, i);
    }
    return placed ? 100 * ((double)unwalked / (double)placed) : 0;
}

char **filter_stack_warnings(const Filter *filter, const Profile *profile)
{
    const struct {
        const Pattern *pattern;
        const char *effect;
    } flags[] = {
        {filter->focus, "--focus keeps a function's own share, and misses what it calls"},
        {filter->ignore, "--ignore drops a function's own share, and leaves what it calls"},
        {filter->hide, "--hide drops a function's share, which cannot go to its caller"},
    };
    double percent =
        filter->focus || filter->ignore || filter->hide ? percent_without_stacks(profile) : 0;
    g_autofree char *lack =
        percent == 100 ? g_strdup("no stacks were recorded, so")
                       : g_strdup_printf("%.1f%% of the samples have no stacks; there", percent);
    GPtrArray *warnings = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(flags) && percent >= NOTABLE_PERCENT; i++) {
        if (flags[i].pattern)
            g_ptr_array_add(warnings, g_strjoin(" ", lack, flags[i].effect, NULL));
    }
    g_ptr_array_add(warnings, NULL);
    return (char **)g_ptr_array_free(warnings, false);
}
