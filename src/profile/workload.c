#include "profile/workload.h"

#include <string.h>

bool workload_owns_mark(const ProfileMark *mark)
{
    return strcmp(mark->name, "start") == 0 || strcmp(mark->name, "stop") == 0;
}

Workload workload_of(const Profile *profile)
{
    Workload workload = {0};
    const ProfileMark *start = NULL;
    for (uint32_t i = 0; i < profile->mark_count; i++) {
        const ProfileMark *mark = &profile->marks[i];
        if (!workload_owns_mark(mark))
            continue;
        if (!start && strcmp(mark->name, "start") == 0) {
            start = mark;
            continue;
        }
        if (!start || strcmp(mark->name, "stop") != 0 || mark->time_ns < start->time_ns ||
            __builtin_add_overflow(workload.length_ns, mark->time_ns - start->time_ns,
                                   &workload.length_ns))
            return (Workload){0};
        workload.runs++;
        start = NULL;
    }
    return start ? (Workload){0} : workload;
}
