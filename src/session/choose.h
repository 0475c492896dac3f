// Picks the best sampler that a guest allows.
#pragma once

#include "sampler/sampler.h"

// Fails with ERROR_USAGE. "auto" gives true and a NULL kind.
bool sampler_by_name(const char *name, const SamplerKind **kind, GError **error);

// Opens `wanted`, or with NULL the best that works. A frequency of 0 in `options` becomes that
// sampler's default. `passed_over` gains a line for each better one, saying why it was not used.
// If the direct sampler is among them, its reason is also put in `direct_refusal`.
Sampler *sampler_choose(const SamplerKind *wanted, Guest *guest, SamplerOptions *options,
                        Collector *collector, GPtrArray *passed_over, GError **direct_refusal,
                        GError **error);
