// The list of the functions that never ran, as text and as JSON.
#pragma once

#include "coverage/coverage.h"

// `limit` is the most functions to list, or 0 for all.
void never_ran_text(const Coverage *coverage, uint32_t limit, GString *out);
void never_ran_json(const Coverage *coverage, uint32_t limit, GString *out);
