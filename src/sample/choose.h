// Picks the best sampler that a guest allows.
#pragma once

#include "sample/sampler.h"

// Fails with ERROR_USAGE. "auto" gives true and a NULL kind.
bool sampler_by_name(const char *name, const SamplerKind **kind, GError **error);

// Opens `wanted`, or with NULL the best that works. A frequency of 0 in `options` becomes that
// sampler's default. `passed_over` gains a line for each better one, saying why it was not used.
Sampler *sampler_choose(const SamplerKind *wanted, Guest *guest, SamplerOptions *options,
                        Collector *collector, GPtrArray *passed_over, GError **error);
