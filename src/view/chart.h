// What a chart over time can show exactly, beside the samples: each run and each wait of a thread,
// each trap, and each call of --trace.
#pragma once

#include "view/display_names.h"

typedef enum {
    CHART_RUN,
    CHART_BLOCKED,
    CHART_PREEMPTED,
    CHART_TRAP, // it lies within a run
    CHART_CALL,
} ChartKind;

typedef struct {
    int64_t start_ns, end_ns; // cut to the filter's time
    const char *name;         // equal texts are equal pointers
    const char *detail;       // the stack of a wait or a call; else empty
    uint32_t thread;          // of the selection's Tasks
    uint16_t cpu;
    uint8_t kind;
} ChartSpan;

typedef struct {
    GArray *spans; // of ChartSpan, by their starts, and then the longest first
    GStringChunk *strings;
} Chart;

// Runs, waits and traps go by the filter's time, vCPUs and tasks alone.
Chart chart_make(const Selection *selection, const DisplayNames *names);
void chart_clear(Chart *chart);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Chart, chart_clear)

// Whether there is anything to draw over time, be it samples.
bool chart_has_times(const Profile *profile);

// How long a weight of 1 lasts on the chart; 0 if the samples have no place there.
double chart_ns_per_weight(const Profile *profile);
