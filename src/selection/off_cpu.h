// Weighs a recording by the time for which its threads waited.
#pragma once

#include "selection/filter.h"
#include "tasks/tasks.h"
#include "tasks/waits.h"

// A thread's time on the filter's vCPUs, within its time.
typedef struct {
    uint64_t ns;
    uint64_t halted_ns; // of those
} RunTime;

// By thread. The caller frees it.
RunTime *off_cpu_run_times(const Profile *profile, const Tasks *tasks, const Waits *waits,
                           const Filter *filter);

// A thread that never ran would bury the others, so it is left out unless the filter asks for it.
static inline bool off_cpu_shows_thread(const Filter *filter, RunTime ran)
{
    return ran.ns > 0 || filter->idle || filter_names_tasks(filter);
}

// Gives each wait's part in the filter's time to the sample at which it began. With WALL, each
// thread's samples also share the time for which it ran. Call it before making a selection.
void off_cpu_weigh(Profile *profile, const Filter *filter, Weighing weighing);
