// A workload begins before qprof hears of its start mark. So sampling starts early, and this holds
// what will be needed of that time.
#pragma once

#include "sampler/collector.h"
#include "session/function_marks.h"

typedef struct {
    const FunctionMarks *marks;
    int64_t start_ns; // from which the samples' times count
    int64_t delay_ns; // after the mark
    uint64_t dropped; // samples that came too early, without the parked ones
    GPtrArray *pages;
    GArray *samples;
    // By Span.thread, the latest Sample with a span from before the mark. Its wait may go on.
    GHashTable *last_runs;
} Preroll;

Preroll *preroll_new(const FunctionMarks *marks, int64_t delay_ns);
void preroll_free(Preroll *preroll);
SampleSink preroll_sink(Preroll *preroll);

// When the recording begins; 0 until the mark has come.
int64_t preroll_origin(const Preroll *preroll);

// Hands over all that it holds, with times that count from the origin.
void preroll_replay(const Preroll *preroll, const SampleSink *sink);
