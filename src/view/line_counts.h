// Counts samples by source line, and prints them as the qprofiler script does.
#pragma once

#include "placement/image_set.h"
#include "unwind/code_cache.h"

typedef struct LineCounts LineCounts;

LineCounts *line_counts_new(void);
void line_counts_free(LineCounts *counts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LineCounts, line_counts_free)

void line_counts_add(LineCounts *counts, const Sample *sample);

// Appends "COUNT FUNCTION at FILE:LINE" for each line, the hottest first.
void line_counts_text(const LineCounts *counts, ImageSet *images, const CodeCache *code,
                      GString *out);
