// `qprof report`, for the commands that end with one.
#pragma once

#include "profile/profile.h"

// Prints what `qprof report` would without flags, warnings included.
void report_print(const Profile *profile);
