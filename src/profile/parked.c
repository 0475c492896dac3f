#include "profile/parked.h"

bool stack_is_in_firmware(const Profile *profile, const ProfileStack *stack)
{
    const ProfileLocation *location = &profile->locations[stack->location];
    const CodePage *page = profile_page(profile, location->frame.page);
    return location->image == PROFILE_NO_IMAGE && page && !page->paged && !page->user;
}

bool *parked_cpus_find(const Profile *profile)
{
    bool *parked = g_new0(bool, profile->cpu_count);
    g_autofree bool *left_firmware = g_new0(bool, profile->cpu_count);
    bool guest_ran = false;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const ProfileSample *sample = &profile->samples[i];
        if (sample->ends_run)
            continue;
        if (sample->kind == SAMPLE_PARKED) {
            parked[sample->cpu] = true;
        } else if (!left_firmware[sample->cpu] && sample->stack != PROFILE_EMPTY_STACK) {
            parked[sample->cpu] = false;
            left_firmware[sample->cpu] =
                !stack_is_in_firmware(profile, &profile->stacks[sample->stack]);
            guest_ran |= left_firmware[sample->cpu];
        }
    }
    // Where nothing else ran, what looks like firmware is the guest.
    for (uint32_t cpu = 0; cpu < profile->cpu_count; cpu++)
        parked[cpu] = parked[cpu] && guest_ran && !left_firmware[cpu];
    return parked;
}
