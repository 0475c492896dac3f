// What would improve the next recording. The caller frees every result.
#pragma once

#include "profile/selection.h"

// What would most likely make more stacks whole; NULL if nearly all are.
char *advice_on_stacks(const Selection *selection);

// What to record with instead, for a profile that drifts.
char *advice_on_drift(const Profile *profile);

// A sentence for each kind of unnamed code that holds a real share of the samples; NULL-ended.
char **advice_on_names(const Selection *selection);
