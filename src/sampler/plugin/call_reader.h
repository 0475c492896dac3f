// Turns the plugin's CallBatches into samples. The batches and the tables are not trusted.
#pragma once

#include "channel/ring.h"
#include "sampler/plugin/call_advisor.h"

typedef struct CallReader CallReader;

// All are borrowed.
CallReader *call_reader_new(Collector *collector, const CallChannel *channel, CallAdvisor *advisor,
                            uint32_t cpu_count);
void call_reader_free(CallReader *reader);

// Stops at what came after the call, however fast that comes.
void call_reader_read(CallReader *reader, Ring *ring);
