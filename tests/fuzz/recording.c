// The input is a recording.
#include "recording_input.h"

// Views rely on these without checking.
static void check_promises(const Profile *profile)
{
    g_assert_true(profile->complete || profile->warning_count > 0);
    for (size_t i = 0; i < profile->sample_count; i++) {
        g_assert_cmpuint(profile->samples[i].stack, <, profile->stack_count);
        g_assert_cmpuint(profile->samples[i].cpu, <, profile->cpu_count);
        g_assert_cmpuint(profile->samples[i].kind, <, SAMPLE_KIND_COUNT);
    }
    for (uint32_t i = 1; i < profile->stack_count; i++) {
        g_assert_cmpuint(profile->stacks[i].caller, <, i);
        g_assert_cmpuint(profile->stacks[i].location, <, profile->location_count);
    }
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *at = &profile->locations[i];
        g_assert_true(at->image == PROFILE_NO_IMAGE || at->image < profile->image_count);
        g_assert_cmpuint(at->line_count, >, 0);
        for (uint32_t line = 0; line < at->line_count; line++)
            g_assert_cmpuint(at->lines[line].function, <, profile->function_count);
    }
    for (uint32_t i = 0; i < profile->function_count; i++)
        g_assert_null(strchr(profile->functions[i].name, '\033'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(Profile) profile = load_mended(data, size);
    if (profile)
        check_promises(profile);
    return 0;
}
