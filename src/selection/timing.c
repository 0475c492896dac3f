#include "selection/timing.h"

#include "base/clock.h"
#include "selection/selection.h"

// Of the vCPUs that ran.
typedef struct {
    SampleCounts counts;
    uint64_t most_ticks;
    uint32_t cpus;
} Sums;

static Sums sum_up(const Profile *profile)
{
    g_autofree SampleCounts *cpus = g_new0(SampleCounts, profile->cpu_count);
    for (size_t i = 0; i < profile->sample_count; i++)
        cpus[profile->samples[i].cpu].kinds[profile->samples[i].kind] +=
            profile_own_weight(profile, i);
    Sums sums = {0};
    for (uint32_t cpu = 0; cpu < profile->cpu_count; cpu++) {
        if (counts_total(&cpus[cpu]) == 0)
            continue;
        for (SampleKind kind = 0; kind < SAMPLE_KIND_COUNT; kind++)
            sums.counts.kinds[kind] += cpus[cpu].kinds[kind];
        sums.most_ticks = MAX(sums.most_ticks, counts_ticks(&cpus[cpu]));
        sums.cpus++;
    }
    return sums;
}

// The share of a vCPU's own time for which there is a sample.
static double taken_share(const SampleCounts *counts)
{
    uint64_t taken = counts_total(counts) + counts->kinds[SAMPLE_PARKED];
    return taken ? (double)taken / (double)(taken + counts->kinds[SAMPLE_MISSED]) : 1;
}

double timing_rate(const Profile *profile)
{
    if (profile_by_guest_clock(profile) || profile_is_summed(profile))
        return profile->setup.frequency;
    Sums sums = sum_up(profile);
    double seconds = (double)profile->totals.elapsed_ns / NS_PER_SECOND;
    if (sums.cpus == 0 || seconds <= 0)
        return 0;
    return (double)counts_ticks(&sums.counts) / sums.cpus / seconds * taken_share(&sums.counts);
}

// Where several vCPUs work side by side, each one's wait holds up only its part of the work.
double timing_stolen_share(const Profile *profile)
{
    Sums sums = sum_up(profile);
    const SampleCounts *counts = &sums.counts;
    double stolen = (double)counts->kinds[SAMPLE_STOLEN];
    double busy = (double)(counts_total(counts) - counts->kinds[SAMPLE_IDLE]) / taken_share(counts);
    return stolen > 0 ? stolen / MAX(busy + stolen, (double)sums.most_ticks) : 0;
}

double timing_guest_seconds(const Profile *profile)
{
    return (double)sum_up(profile).most_ticks /
           (profile_is_summed(profile) ? NS_PER_SECOND : profile->setup.frequency);
}
