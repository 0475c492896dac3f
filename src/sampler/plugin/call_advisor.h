// Tells the plugin what only symbols can: which jumps stay within their function, and where the
// functions of --trace start. Counts are right without this advice, but cost more.
#pragma once

#include "channel/call_channel.h"
#include "sampler/sampler.h"

typedef struct CallAdvisor CallAdvisor;

// Call it before the plugin has the channel. `trace` must outlive the advisor.
CallAdvisor *call_advisor_new(Collector *collector, CallChannel *channel, TraceChoice trace);
void call_advisor_free(CallAdvisor *advisor);

// Advises on the blocks that are new, and on those whose file has been found since.
void call_advisor_update(CallAdvisor *advisor);

// Whether any function that is known so far is one to trace.
bool call_advisor_traces_any(const CallAdvisor *advisor);

typedef enum {
    ARRIVAL_UNKNOWN, // no function is known there
    ARRIVAL_CALL,
    ARRIVAL_NO_CALL, // it stayed in its function, or jumped into the middle of another
} Arrival;

// What it means to come from one block to another in that way. `from` is NULL for a root.
Arrival call_advisor_judge(CallAdvisor *advisor, const CallBlock *from, Entered entered,
                           const CallBlock *to);
