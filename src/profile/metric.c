// The weights that a recording may have besides its own.
#include "profile/store.h"

const char *const metric_names[] = {
    [METRIC_TIME] = "time", [METRIC_CALLS] = "calls", [METRIC_INSTRUCTIONS] = "instructions", NULL};

bool profile_enters_function(const Profile *profile, uint32_t stack)
{
    if (stack == PROFILE_EMPTY_STACK)
        return false;
    const ProfileLocation *location = &profile->locations[profile->stacks[stack].location];
    const ProfileFunction *function = &profile->functions[profile_real_line(location)->function];
    return !(location->frame.flags & FRAME_JUMPED) ||
           (!function->bucket && location->file_address == function->start);
}

void store_derive_calls(Profile *profile)
{
    GArray *calls = g_array_set_size(profile->store->calls, profile->sample_count);
    for (size_t i = 0; i < profile->sample_count; i++)
        g_array_index(calls, uint64_t, i) =
            profile_enters_function(profile, profile->samples[i].stack)
                ? profile->more_values[VALUE_CALLS][i]
                : 0;
    profile->calls = (const void *)calls->data;
    profile_weigh_by(profile, profile->setup.by_instructions ? METRIC_INSTRUCTIONS : METRIC_TIME);
}

bool profile_weigh_by(Profile *profile, Metric metric)
{
    if (!profile_has_calls(profile))
        return metric == (profile_counts_instructions(profile) ? METRIC_INSTRUCTIONS : METRIC_TIME);
    profile->metric = metric;
    profile->weights = metric == METRIC_TIME    ? profile->own_weights
                       : metric == METRIC_CALLS ? profile->calls
                                                : profile->more_values[VALUE_INSTRUCTIONS];
    return true;
}

uint64_t *profile_weigh_anew(Profile *profile, Weighing weighing, ProfileSample **samples)
{
    ProfileStore *store = profile->store;
    g_free(store->new_weights);
    profile->weights = store->new_weights = g_new0(uint64_t, profile->sample_count + 1);
    profile->weighing = weighing;
    profile->metric = METRIC_TIME;
    profile->calls = NULL;
    *samples = (ProfileSample *)store->samples->data;
    return store->new_weights;
}
