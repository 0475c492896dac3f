// Picks the best sampler that a guest allows.
#pragma once

#include "sampler/sampler.h"

// Fails with ERROR_USAGE. "auto" gives true and a NULL kind.
bool sampler_by_name(const char *name, const SamplerKind **kind, GError **error);

// The best that records this event, or the one of that name unless it is NULL. May return NULL.
const SamplerKind *sampler_find(const char *name, Event event);

// The best that can sample by the guest's clock.
const SamplerKind *sampler_with_guest_clock(void);

// The sampler of time that also gives spans on this guest's QEMU.
const SamplerKind *sampler_with_spans(const Guest *guest);

// Opens `wanted`, or with NULL the best that works. A frequency of 0 in `options` becomes that
// sampler's default. `passed_over` gains a line for each better one, saying why it was not used.
// `refusals` maps each of those SamplerKinds to its reason, and owns the reasons.
Sampler *sampler_choose(const SamplerKind *wanted, Guest *guest, SamplerOptions *options,
                        Collector *collector, GPtrArray *passed_over, GHashTable *refusals,
                        GError **error);

// Adds to `setup` what is known against each sampler that does not stop the machine.
void sampler_note_obstacles(Guest *guest, GHashTable *refusals, GStringChunk *strings,
                            RecordingSetup *setup);
