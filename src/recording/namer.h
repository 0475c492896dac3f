// Keeps the names and images in an encoder up to date with an ImageSet.
#pragma once

#include "recording/encoder.h"

typedef struct Namer Namer;

// `lock` guards the encoder. The namer holds it only briefly, and never while it asks the set.
Namer *namer_new(ImageSet *images, Encoder *encoder, GMutex *lock);
void namer_free(Namer *namer);

// Names the locations that are new since the last call, and again those whose placement has
// changed. It may take long. Call it from one thread at a time.
void namer_update(Namer *namer);
