// What a view's header says about a recording.
#pragma once

#include "selection/selection.h"
#include "view/json_writer.h"

typedef struct {
    const char *topic; // one word, such as "Sampler"; empty where a topic goes on
    GString *text;
    bool caution; // deserves the reader's attention
} SummaryLine;

// An array of SummaryLine.
GArray *summary_lines(const Selection *selection);

// Adds the recording's "warnings", and as "hints" the advice on names, to a JSON object.
void summary_add_advice(json_object *root, const Selection *selection);

// Adds "stack": the names of that frame and its callers, the outermost first.
void summary_add_stack(json_object *object, const Selection *selection, uint32_t frame);

// Why no sample is selected, as a sentence.
const char *summary_why_empty(const Selection *selection);

// The same, but it names a process or a thread that is not there. The caller frees it.
char *summary_explain_empty(const Selection *selection);

// A file's offset as `-k FILE@OFFSET` takes it; negative where a 32-bit guest has moved down.
char *summary_offset(const char *arch_name, uint64_t offset);

// A word that names the end for scripts, such as "unreadable".
const char *summary_end_key(StackEnd end);

// What the weights count: "samples", "instructions", "calls" or "nanoseconds".
const char *summary_unit(const Profile *profile);

typedef struct {
    char text[24];
} ShortText;

// To three digits, as in "1.25 ms".
ShortText summary_duration(double ns);

// A weight as tables show it: a duration, or a count with at most one decimal.
ShortText summary_amount(Metric metric, double weight);

static inline double summary_seconds(int64_t ns)
{
    return (double)ns / 1e9;
}
