#include <math.h>

#include "diff/diff_output.h"
#include "view/json_writer.h"

static void add_change(json_object *object, DiffEstimate change, DiffVerdict verdict)
{
    json_add_real(object, "change", change.value);
    json_add_real(object, "change_low", change.low);
    json_add_real(object, "change_high", change.high);
    json_add_text(object, "verdict", diff_verdict_name(verdict));
}

static void add_amounts(json_object *object, const Diff *diff, double before, double after)
{
    if (diff->exact) {
        bool calls = diff->metric == METRIC_CALLS;
        json_add_count(object, calls ? "before_calls" : "before_instructions",
                       (uint64_t)round(before));
        json_add_count(object, calls ? "after_calls" : "after_instructions",
                       (uint64_t)round(after));
    } else if (diff->bounded) {
        json_add_real(object, "before_seconds", before);
        json_add_real(object, "after_seconds", after);
    }
}

static void add_measure(json_object *object, const Diff *diff, const DiffMeasure *measure)
{
    json_add_real(object, "before", measure->before);
    json_add_real(object, "after", measure->after);
    json_add_real(object, "low", measure->share.low);
    json_add_real(object, "high", measure->share.high);
    add_change(object, measure->change, measure->verdict);
    if (measure->recordings_needed)
        json_add_count(object, "recordings_needed", measure->recordings_needed);
    add_amounts(object, diff, measure->before_amount, measure->after_amount);
    if (!diff_has_calls(diff))
        return;
    static const char *const reasons[] = {NULL, "calls", "cost", "both"};
    json_add_real(object, "before_per_call", measure->per_call[DIFF_BEFORE]);
    json_add_real(object, "after_per_call", measure->per_call[DIFF_AFTER]);
    json_add_text(object, "reason", reasons[measure->reasons]);
}

static void add_side(json_object *object, const DiffSide *side)
{
    json_add_count(object, "recordings", side->recordings);
    json_add_count(object, "samples", (uint64_t)fmin(side->weight, (double)INT64_MAX));
    json_add_real(object, "stolen", side->stolen);
}

static void add_workload(json_object *root, const Diff *diff)
{
    if (diff->exact) {
        add_amounts(json_add_object(root, "workload"), diff, diff->before.amount,
                    diff->after.amount);
    } else if (diff->bounded) {
        json_object *workload = json_add_object(root, "workload");
        add_amounts(workload, diff, diff->before.seconds, diff->after.seconds);
        add_change(workload, diff->length, diff->length_verdict);
    } else {
        json_add_text(root, "workload", NULL);
    }
}

void diff_json(const Diff *diff, GString *out)
{
    json_object *root = json_object_new_object();
    json_add_text(root, "event", event_name(diff->event));
    if (diff->event == EVENT_CALLS)
        json_add_text(root, "metric", metric_names[diff->metric]);
    add_side(json_add_object(root, "before"), &diff->before);
    add_side(json_add_object(root, "after"), &diff->after);
    add_workload(root, diff);
    if (diff->event == EVENT_CALLS && diff->exact)
        add_amounts(json_add_object(root, "interrupts"), diff, diff->before.interrupts,
                    diff->after.interrupts);
    json_add_real(root, "scale", diff->scale);
    json_add_real(root, "saved", diff->saved);
    json_add_real(root, "gained", diff->gained);
    json_add_real(root, "regression", diff_regression(diff));
    json_object *warnings = json_add_array(root, "warnings");
    for (guint i = 0; i < diff->warnings->len; i++)
        json_add_text(warnings, NULL, diff->warnings->pdata[i]);

    json_object *functions = json_add_array(root, tally_rows_name(diff->rows, true));
    for (guint i = 0; i < diff->functions->len; i++) {
        const DiffFunction *function = &g_array_index(diff->functions, DiffFunction, i);
        json_object *object = json_add_object(functions, NULL);
        json_add_text(object, "name", function->name);
        if (diff_has_calls(diff)) {
            json_add_count(object, "before_calls", (uint64_t)round(function->calls[DIFF_BEFORE]));
            json_add_count(object, "after_calls", (uint64_t)round(function->calls[DIFF_AFTER]));
        }
        add_measure(object, diff, &function->measures[TALLY_SELF]);
        if (diff->rows == TALLY_FUNCTIONS)
            add_measure(json_add_object(object, "total"), diff, &function->measures[TALLY_TOTAL]);
    }
    json_finish(root, out);
}
