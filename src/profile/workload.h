// The stretches of a recording from a "start" mark to a "stop" mark. A merged one has several.
#pragma once

#include "profile/profile.h"

typedef struct {
    uint32_t runs;     // 0 unless each start has its stop
    int64_t length_ns; // of all runs together
} Workload;

Workload workload_of(const Profile *profile);

bool workload_owns_mark(const ProfileMark *mark);
