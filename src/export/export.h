// The formats that other viewers read. Each has a file of its own, and a row in export.c.
#pragma once

#include <stdio.h>

#include "coverage/coverage.h"
#include "export/tracks.h"

// For a viewer that lists all tracks, and keeps tables for each.
#define EXPORT_MOST_TRACKS 100

typedef struct {
    const char *name;
    // A format has one of these: the first if it sums all threads and vCPUs.
    void (*write)(const Selection *selection, FILE *out);
    void (*write_tracks)(const Tracks *tracks, FILE *out);
    void (*write_coverage)(const Coverage *coverage, FILE *out);
    bool over_time;       // it needs samples with times, or else spans
    uint32_t most_tracks; // of tasks; 0 if its viewers cope with any number
    bool binary;
    bool unweighted; // every sample counts as one
} ExportFormat;

extern const ExportFormat export_callgrind;
extern const ExportFormat export_chrome;
extern const ExportFormat export_firefox;
extern const ExportFormat export_folded;
extern const ExportFormat export_lcov;
extern const ExportFormat export_perf;
extern const ExportFormat export_pprof;
extern const ExportFormat export_speedscope;
extern const ExportFormat export_svg;

// NULL if there is no such format.
const ExportFormat *export_find(const char *name);

// The formats' names, with commas between. The caller frees them.
char *export_names(void);

typedef struct {
    const Selection *selection;
    TrackUnit unit;
    const Coverage *coverage; // only for a format with write_coverage
} ExportInput;

// The caller checks the stream for write errors.
void export_write(const ExportFormat *format, const ExportInput *input, FILE *out);
