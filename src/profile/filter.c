#include "profile/filter.h"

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

bool filter_has_kind(const Filter *filter, SampleKind kind)
{
    switch (kind) {
    case SAMPLE_KERNEL:
    case SAMPLE_STUCK:
        return filter->mode != FILTER_MODE_USER;
    case SAMPLE_USER:
        return filter->mode != FILTER_MODE_KERNEL;
    case SAMPLE_IDLE:
        return filter->idle && filter->mode != FILTER_MODE_USER;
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
