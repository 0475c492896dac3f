// Where a socket sampler's samples gather under TCG.
//
// A command on a socket holds QEMU's global lock, so the vCPU runs on until it needs that lock, and
// is seen there. Such places get time that was spent before them, by any other code.
#pragma once

#include "profile/profile.h"

typedef enum {
    DRIFT_NONE,
    DRIFT_UNDER_TCG, // the accelerator is not known, and no place is suspected
    DRIFT_PRESENT,
} Drift;

Drift drift_of(const Profile *profile);

// What to tell the reader. NULL without drift.
const char *drift_warning(const Profile *profile);

// Judges places by the recording's code and stacks.
typedef struct DriftFinder DriftFinder;

DriftFinder *drift_finder_new(const Profile *profile);
void drift_finder_free(DriftFinder *finder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DriftFinder, drift_finder_free)

// Whether the samples of this stack were taken where drift gathers them.
bool drift_finder_suspects(DriftFinder *finder, uint32_t stack);

// Whether to mark a row with this weight of its own, of which `suspect` was taken at such places.
static inline bool drift_inflates(uint64_t suspect, uint64_t self)
{
    return suspect > self / 2;
}
