// How much time a recording's samples stand for, with what the host took left out.
#pragma once

#include "profile/profile.h"

// The samples in each second that a vCPU had to itself, by the recording's clock. 0 if unknown.
double timing_rate(const Profile *profile);

// The share of the recording's length, from 0 to 1, by which the host held the guest's work up.
double timing_stolen_share(const Profile *profile);

// By the guest's clock: how long the recording lasted on its busiest vCPU.
double timing_guest_seconds(const Profile *profile);
