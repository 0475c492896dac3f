// Gives each run of a thread a sample, so that it gets its thread and its frames as samples do.
#pragma once

#include "profile/load_records.h"

// Once all records are loaded. It also sorts the spans.
void load_spans_finish(Loader *loader);
