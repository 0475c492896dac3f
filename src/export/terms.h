// How every format words and classifies what it writes.
#pragma once

#include "export/export.h"

typedef enum {
    CODE_KERNEL,
    CODE_USER,
    CODE_INLINED,
    CODE_OTHER, // [cut] and [idle]
} CodeKind;

CodeKind export_code_kind(const SelectionFrame *frame);

// The name of the function's image, without its folder; "unknown" if it has none.
const char *export_image_name(const Selection *selection, uint32_t function);

// The time that one sample stands for; 0 if the weights are no samples.
int64_t export_period_ns(const Profile *profile);

// With its quotes.
void export_json_string(const char *text, FILE *out);
