// The formats that other viewers read. Each has a file of its own, and a row in export.c.
#pragma once

#include <stdio.h>

#include "selection/selection.h"

typedef struct {
    const char *name;
    // The caller checks the stream for write errors.
    void (*write)(const Selection *selection, FILE *out);
    bool binary;
    bool unweighted; // every sample counts as one
} ExportFormat;

extern const ExportFormat export_callgrind;
extern const ExportFormat export_firefox;
extern const ExportFormat export_folded;
extern const ExportFormat export_perf;
extern const ExportFormat export_pprof;
extern const ExportFormat export_speedscope;
extern const ExportFormat export_svg;

// NULL if there is no such format.
const ExportFormat *export_find(const char *name);

// The formats' names, with commas between. The caller frees them.
char *export_names(void);
