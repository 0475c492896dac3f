// Writes profiles into one encoder, one after the other, with their pages, images and names.
#pragma once

#include "profile/profile.h"
#include "recording/encoder.h"

typedef struct Splice Splice;

// The encoder and every profile that is added must outlive it.
Splice *splice_new(Encoder *encoder);
void splice_free(Splice *splice);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Splice, splice_free)

// Each sample is kept with the chance `share`. Without `workload`, start and stop marks are not.
// Fails if a sum outgrows the format; add nothing more then.
bool splice_add(Splice *splice, const Profile *profile, double share, bool workload,
                GError **error);
