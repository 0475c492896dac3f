// Makes the HTML page: the sources in web/, with the data that web/data.d.ts describes.
#pragma once

#include "diff/diff.h"
#include "html/page_options.h"

// Both append to `out`.
void page_of_recording(const Selection *selection, const PageOptions *options, GString *out);
// `judged` is the weight that the headline speaks of.
void page_of_diff(const Diff *diff, TallyKind judged, DiffInput before, DiffInput after,
                  const PageOptions *options, GString *out);
