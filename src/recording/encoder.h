// Turns what a recording holds into pieces, in memory. It has no threads and names nothing; every
// argument is copied, except that a page's bytes must stay as they are while pages are added. To
// make a file, hand what encoder_take() returns to an Output.
#pragma once

#include "base/setup.h"
#include "placement/image_set.h"

typedef struct Encoder Encoder;

Encoder *encoder_new(const RecordingSetup *setup, int64_t start_unix_us);
void encoder_free(Encoder *encoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Encoder, encoder_free)

// These mean what their namesakes in recorder.h do.
void encoder_add_page(Encoder *encoder, const CodePage *page);
void encoder_add_sample(Encoder *encoder, const Sample *sample);
void encoder_set_totals(Encoder *encoder, const RecordingTotals *totals);
void encoder_add_warning(Encoder *encoder, const char *text);
void encoder_add_mark(Encoder *encoder, int64_t time_ns, const char *name);
void encoder_add_console_line(Encoder *encoder, int64_t time_ns, const char *text);

// The two halves of encoder_add_sample(), for a caller that knows when a stack comes again. The
// first returns the stack's number, and the second ignores the sample's frames.
uint32_t encoder_add_stack(Encoder *encoder, const Sample *sample);
void encoder_add_sample_at(Encoder *encoder, const Sample *sample, uint32_t stack);

// Describes an image again, or adds the next one. Saying the same twice costs no space.
void encoder_set_image(Encoder *encoder, uint32_t index, const ImageInfo *info);

// The distinct frames of the samples so far, numbered from 0.
uint32_t encoder_location_count(const Encoder *encoder);
Frame encoder_location(const Encoder *encoder, uint32_t location);

// Replaces a location's name, or with NULL revokes it. Set the name's image first.
void encoder_set_name(Encoder *encoder, uint32_t location, const CodeName *name);

// Marks the recording as whole. Add nothing afterwards.
void encoder_finish(Encoder *encoder);

// The pieces for all that was added since the last call, as a list for the caller to free. Quick.
GPtrArray *encoder_take(Encoder *encoder);
