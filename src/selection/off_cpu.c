#include "selection/off_cpu.h"

static uint64_t measure(const Waits *waits, const Filter *filter, int64_t from_ns, int64_t to_ns)
{
    return waits_measure(waits, MAX(from_ns, filter->from_ns),
                         filter->to_ns ? MIN(to_ns, filter->to_ns) : to_ns);
}

RunTime *off_cpu_run_times(const Profile *profile, const Tasks *tasks, const Waits *waits,
                           const Filter *filter)
{
    RunTime *times = g_new0(RunTime, tasks->thread_count + 1);
    for (const ProfileSpan *run = profile->spans; run < profile->spans + profile->span_count;
         run++) {
        const Span *span = &run->span;
        if (!span_is_run(span->kind) || !span->ns || !filter_has_cpu(filter, run->cpu))
            continue;
        RunTime *time = &times[tasks->sample_threads[run->sample]];
        uint64_t ns = measure(waits, filter, span->start_ns, span_end_ns(span));
        time->ns += ns;
        time->halted_ns += (uint64_t)((unsigned __int128)span->halted_ns * ns / span->ns);
    }
    return times;
}

static bool is_running_sample(const Filter *filter, const ProfileSample *sample)
{
    return sample_kind_counts(sample->kind) && filter_has_time(filter, sample->time_ns) &&
           filter_has_cpu(filter, sample->cpu);
}

// Each sample takes its part of what is left, so nothing is lost to rounding.
static void share_run_times(const Profile *profile, const Tasks *tasks, const Filter *filter,
                            RunTime *left, uint64_t *weights)
{
    g_autofree uint64_t *sampled = g_new0(uint64_t, tasks->thread_count + 1);
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (is_running_sample(filter, &profile->samples[i]))
            sampled[tasks->sample_threads[i]] += profile_own_weight(profile, i);
    }
    for (size_t i = 0; i < profile->sample_count; i++) {
        uint32_t thread = tasks->sample_threads[i];
        uint64_t own = profile_own_weight(profile, i);
        if (!own || !is_running_sample(filter, &profile->samples[i]))
            continue;
        weights[i] = (uint64_t)((unsigned __int128)left[thread].ns * own / sampled[thread]);
        left[thread].ns -= weights[i];
        sampled[thread] -= own;
    }
}

// Only a damaged file comes near it.
static void bound_sum(uint64_t *weights, size_t count)
{
    uint64_t room = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        room -= weights[i] = MIN(weights[i], room);
}

void off_cpu_weigh(Profile *profile, const Filter *filter, Weighing weighing)
{
    ProfileSample *samples;
    uint64_t *weights = profile_weigh_anew(profile, weighing, &samples);
    g_autoptr(Tasks) tasks = tasks_new(profile);
    g_auto(Waits) waits = waits_find(profile);
    g_autofree RunTime *ran = off_cpu_run_times(profile, tasks, &waits, filter);
    g_autofree bool *sleeps = g_new0(bool, tasks->thread_count + 1);
    for (guint i = 0; i < waits.waits->len; i++) {
        const Wait *wait = &g_array_index(waits.waits, Wait, i);
        uint32_t thread = tasks->sample_threads[wait->sample];
        uint64_t ns = measure(&waits, filter, wait->start_ns, wait->end_ns);
        if (!ns)
            continue;
        if (!off_cpu_shows_thread(filter, ran[thread])) {
            profile->sleepers += !sleeps[thread];
            sleeps[thread] = true;
            continue;
        }
        weights[wait->sample] = ns;
        ProfileSample *sample = &samples[wait->sample];
        sample->time_ns = MAX(wait->start_ns, filter->from_ns);
        sample->ends_run = 1 + (wait->preempted ? SPAN_PREEMPTED : SPAN_BLOCKED);
    }
    if (weighing == WALL)
        share_run_times(profile, tasks, filter, ran, weights);
    bound_sum(weights, profile->sample_count);
}
