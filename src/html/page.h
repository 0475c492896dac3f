// Makes the HTML page: the sources in web/, with the data that web/data.d.ts describes.
#pragma once

#include "diff/diff.h"
#include "html/page_options.h"

// Both append to `out`.
void page_of_recording(const Selection *selection, const PageOptions *options, GString *out);
void page_of_diff(const Diff *diff, DiffInput before, DiffInput after, const PageOptions *options,
                  GString *out);
