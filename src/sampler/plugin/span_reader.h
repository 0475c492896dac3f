// qprof's end of the shadow stack's journals. Each function does nothing with a NULL reader.
#pragma once

#include "channel/channel.h"
#include "sampler/collector.h"

typedef struct SpanReader SpanReader;

// Asks for spans, so call it before the channel is shared. All is borrowed.
SpanReader *span_reader_new(Collector *collector, Channel *channel, int link, uint32_t cpu_count);
void span_reader_free(SpanReader *reader);

// Delivers those that have gathered.
void span_reader_read(SpanReader *reader);

// Returns once the plugin has followed, or QEMU has gone. Switching on has the plugin send a span
// for each thread that is waiting.
void span_reader_switch(SpanReader *reader, bool on);
