#include "export/cpu_samples.h"

CpuSamples cpu_samples_new(const Selection *selection)
{
    const Profile *profile = selection->profile;
    CpuSamples lists = {g_new(uint32_t, profile->cpu_count),
                        g_new(uint32_t, profile->sample_count)};
    for (uint32_t cpu = 0; cpu < profile->cpu_count; cpu++)
        lists.first[cpu] = CPU_SAMPLES_END;
    for (size_t i = profile->sample_count; i-- > 0;) {
        if (selection->sample_frames[i] == SELECTION_ROOT)
            continue;
        lists.next[i] = lists.first[profile->samples[i].cpu];
        lists.first[profile->samples[i].cpu] = i;
    }
    return lists;
}

void cpu_samples_clear(CpuSamples *samples)
{
    g_free(samples->first);
    g_free(samples->next);
}
