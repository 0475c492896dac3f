// The report: where the time went, as a table, a call tree, or a function's neighbours.
#pragma once

#include "selection/breakdown.h"
#include "selection/call_tree.h"

typedef enum {
    REPORT_TABLE,
    REPORT_CPUS,
    REPORT_LABELS,
    REPORT_PROCESSES,
    REPORT_THREADS,
    REPORT_TRAPS,
    REPORT_TREE,
    REPORT_PEEK,
    REPORT_WAITS,
    REPORT_CONSOLE,
} ReportLayout;

// All zero gives the whole table of functions, in plain ASCII.
typedef struct {
    ReportLayout layout;
    BreakdownKey by; // the table's rows; not BREAKDOWN_CALL
    BreakdownOrder order;
    bool inverted;      // the tree
    double min_percent; // the tree leaves out lighter nodes
    const char *peek;   // see peek_new()
    const char *label;  // the key, for REPORT_LABELS
    uint32_t limit;     // on rows, nodes or peeked functions; 0 for none

    // For text only.
    bool full_names;
    bool colour;
    bool unicode;  // bars and tree lines
    bool suggests; // a table of functions ends with a command to try next
} ReportOptions;

static inline bool report_shows_tasks(const ReportOptions *options)
{
    return options->layout >= REPORT_PROCESSES && options->layout <= REPORT_TRAPS;
}

// These append to `out`. They fail, and append nothing, if there is no function to peek at.
bool report_text(const Selection *selection, const ReportOptions *options, GString *out,
                 GError **error);
bool report_json(const Selection *selection, const ReportOptions *options, GString *out,
                 GError **error);

// What both forms show: call_tree_new() and peek_new() as the options ask, and how many of
// `count` rows the limit lets through.
GArray *report_tree(const Selection *selection, const ReportOptions *options);
GArray *report_peeks(const Selection *selection, const ReportOptions *options, GError **error);
guint report_limit(const ReportOptions *options, guint count);

// The path of the image that a row is in, or NULL.
const char *report_row_image(const Selection *selection, BreakdownKey by, const BreakdownRow *row);

// The indexes, as uint32_t, of the vCPUs that ran.
GArray *report_cpus(const Selection *selection);
