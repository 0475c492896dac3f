#include "view/report.h"

#include <math.h>

#include "selection/peek.h"

GArray *report_tree(const Selection *selection, const ReportOptions *options)
{
    CallTreeShape shape = {
        .inverted = options->inverted,
        .min_total =
            (uint64_t)ceil((double)selection->counts.selected * options->min_percent / 100),
        .limit = options->limit,
    };
    return call_tree_new(selection, shape);
}

GArray *report_peeks(const Selection *selection, const ReportOptions *options, GError **error)
{
    g_autoptr(GArray) peeks = peek_new(selection, options->peek, options->order);
    if (peeks->len > 0)
        return g_steal_pointer(&peeks);
    error_set(error, ERROR_FAILED, "--peek: no function with samples matches '%s'; %s",
              options->peek,
              selection->filter->inlines ? "`qprof report` lists them"
                                         : "if it was inlined, add --inline");
    return NULL;
}

guint report_limit(const ReportOptions *options, guint count)
{
    return options->limit ? MIN(options->limit, count) : count;
}

const char *report_row_image(const Selection *selection, BreakdownKey by, const BreakdownRow *row)
{
    const ProfileLocation *location = row->frame->location;
    // A bucket's row gathers the unnamed code of every file, and of none.
    bool mixed = row->function->bucket && by != BREAKDOWN_ADDRESS && by != BREAKDOWN_IMAGE;
    return mixed || !location ? NULL : profile_image_path(selection->profile, location->image);
}

GArray *report_cpus(const Selection *selection)
{
    GArray *cpus = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t cpu = 0; cpu < selection->profile->cpu_count; cpu++) {
        if (counts_total(&selection->cpus[cpu]) > 0)
            g_array_append_val(cpus, cpu);
    }
    return cpus;
}
