#include "profile/filter.h"

#include "profile/short_name.h"

void filter_clear(Filter *filter)
{
    g_clear_pointer(&filter->cpus, g_array_unref);
    g_clear_pointer(&filter->focus, g_regex_unref);
    g_clear_pointer(&filter->ignore, g_regex_unref);
    g_clear_pointer(&filter->hide, g_regex_unref);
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

GRegex *filter_compile(const char *pattern, GError **error)
{
    return g_regex_new(pattern, G_REGEX_RAW, G_REGEX_MATCH_DEFAULT, error);
}

bool filter_matches(const GRegex *pattern, const char *name)
{
    if (!pattern)
        return false;
    if (g_regex_match(pattern, name, G_REGEX_MATCH_DEFAULT, NULL))
        return true;
    g_autofree char *shortened = short_name(name, (NameDetail){0});
    return g_regex_match(pattern, shortened, G_REGEX_MATCH_DEFAULT, NULL);
}
