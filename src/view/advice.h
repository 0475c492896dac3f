// What would improve the next recording. Each piece is given only where the recording, or a file
// that it names, shows that it applies. The caller frees every result.
#pragma once

#include "selection/selection.h"

// Whether so many stacks are cut that the reader should know why.
bool advice_stacks_are_poor(const Selection *selection);

#define ADVICE_CURE "likely cure: "

// Where most cut stacks stop, and what would help if anything is known to. NULL if nearly all
// stacks are whole, or the cuts have nothing in common. A plain remedy begins with ADVICE_CURE.
char *advice_on_stacks(const Selection *selection);

// What to record with instead, for a profile that drifts.
char *advice_on_drift(const Profile *profile);

// A sentence for each kind of unnamed code that holds a real share of the samples; NULL-ended.
char **advice_on_names(const Selection *selection);
