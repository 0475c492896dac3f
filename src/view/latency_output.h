// The text and JSON of `qprof latency`.
#pragma once

#include "selection/latency.h"

typedef struct {
    uint32_t limit; // on the slowest calls; 0 for none
    bool full_names;
} LatencyOptions;

void latency_text(const Latency *latency, const Selection *selection, LatencyOptions options,
                  GString *out);
void latency_json(const Latency *latency, const Selection *selection, LatencyOptions options,
                  GString *out);
