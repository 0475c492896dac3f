// Finds the vCPUs that the guest never started, though they ran: firmware wakes each one at boot,
// lets it spin while it deals with the others, and then parks it. Only the whole recording shows
// that nothing more came of it.
#pragma once

#include "profile/profile.h"

// Whether each of the profile's vCPUs is such a one. The caller frees the array.
bool *parked_cpus_find(const Profile *profile);

// Unpaged code that no file names. Give the firmware's file, and its time counts on every vCPU.
bool stack_is_in_firmware(const Profile *profile, const ProfileStack *stack);
