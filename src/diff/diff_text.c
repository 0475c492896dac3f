#include <math.h>

#include "diff/diff_output.h"
#include "profile/short_name.h"
#include "view/summary.h"

// Less would be printed as 0.0%.
#define SHOWN_STOLEN 0.0005

static void put_verdict(GString *out, const DiffOptions *options, DiffVerdict verdict, int width)
{
    static const char *const styles[] = {
        [DIFF_SAME] = "2", [DIFF_FASTER] = "32", [DIFF_SLOWER] = "31"};
    if (options->colour)
        g_string_append_printf(out, "\033[%sm", styles[verdict]);
    g_string_append_printf(out, "%-*s", width, diff_verdict_name(verdict));
    if (options->colour)
        g_string_append(out, "\033[0m");
}

static void put_side(GString *out, const Diff *diff, const char *title, const char *name,
                     const DiffSide *side)
{
    g_string_append_printf(out, "%-11s%s: ", title, name);
    if (diff->metric == METRIC_TIME)
        g_string_append(out, summary_duration(side->weight * TALLY_SAMPLE_NS).text);
    else
        g_string_append_printf(out, "%.0f %s", side->weight,
                               diff->exact ? metric_names[diff->metric] : "samples");
    if (side->recordings > 1)
        g_string_append_printf(out, " in %u recordings", side->recordings);
    if (!diff->exact && side->stolen >= SHOWN_STOLEN)
        g_string_append_printf(out, "; the host stole %.1f%% of the time, which is left out",
                               100 * side->stolen);
    g_string_append_c(out, '\n');
}

static void put_workload(GString *out, const Diff *diff, const DiffOptions *options)
{
    if (diff->exact) {
        double change = diff->after.amount - diff->before.amount;
        g_string_append_printf(out, "Workload   %.0f -> %.0f %s: %+.0f (%+.2f%%)\n",
                               diff->before.amount, diff->after.amount, metric_names[diff->metric],
                               change, 100 * change / diff->before.amount);
        if (diff->before.interrupts + diff->after.interrupts > 0)
            g_string_append_printf(
                out, "Interrupts %.0f -> %.0f %s, set apart as they come by the clock\n",
                diff->before.interrupts, diff->after.interrupts, metric_names[diff->metric]);
    } else if (diff->bounded) {
        g_string_append_printf(out, "Workload   %.3f s -> %.3f s%s: %+.1f%% (%+.1f%% to %+.1f%%), ",
                               diff->before.seconds, diff->after.seconds,
                               diff->only ? " of CPU time" : "", 100 * diff->length.value,
                               100 * diff->length.low, 100 * diff->length.high);
        if (diff->length_verdict == DIFF_SAME)
            g_string_append(out, "which the host's speed could explain");
        else
            put_verdict(out, options, diff->length_verdict, 0);
        g_string_append_c(out, '\n');
    }
}

static guint count_verdicts(const Diff *diff, DiffVerdict verdict)
{
    guint count = 0;
    for (guint i = 0; i < diff->functions->len; i++) {
        const DiffFunction *function = &g_array_index(diff->functions, DiffFunction, i);
        count += function->measures[TALLY_SELF].verdict == verdict;
    }
    return count;
}

static void put_result(GString *out, const Diff *diff)
{
    guint faster = count_verdicts(diff, DIFF_FASTER);
    guint slower = count_verdicts(diff, DIFF_SLOWER);
    g_string_append(out, "Result     ");
    if (faster + slower == 0) {
        g_string_append_printf(out, "no %s changed%s\n", tally_rows_name(diff->rows, false),
                               diff->exact ? "" : " by more than noise");
        return;
    }
    if (faster)
        g_string_append_printf(out, "%u %s faster%s", faster,
                               tally_rows_name(diff->rows, faster > 1), slower ? ", " : "");
    if (slower)
        g_string_append_printf(out, "%u %s slower", slower,
                               tally_rows_name(diff->rows, slower > 1));
    // Where the workload was measured, its line gives the change of the whole.
    if (diff->exact || diff->bounded) {
        g_string_append_c(out, '\n');
        return;
    }
    double net = diff->gained - diff->saved;
    g_string_append_printf(out, ": %.1f%% %s time for the same work\n", 100 * fabs(net),
                           net > 0 ? "more" : "less");
}

static void put_unsettled(GString *out, const Diff *diff, const DiffOptions *options)
{
    guint count = 0;
    uint32_t needed = 0;
    for (guint i = 0; i < diff->functions->len; i++) {
        const DiffFunction *function = &g_array_index(diff->functions, DiffFunction, i);
        count += function->measures[options->kind].recordings_needed > 0;
        needed = MAX(needed, function->measures[options->kind].recordings_needed);
    }
    if (count)
        g_string_append_printf(out,
                               "Unsettled  %u %s may have changed; %u recordings a side, "
                               "made in turns, should tell\n",
                               count, tally_rows_name(diff->rows, count > 1), needed);
}

static void put_titles(GString *out, const Diff *diff, const DiffOptions *options)
{
    bool self = options->kind == TALLY_SELF;
    const char *share = self ? "Self share" : "Total share";
    g_string_append_printf(out, "\n%17s", diff->rows == TALLY_FUNCTIONS ? share : "Share");
    if (diff->exact)
        g_string_append_printf(out, "  %25s  %12s",
                               diff->metric == METRIC_CALLS ? "Calls" : "Instructions", "Change");
    else if (diff->bounded)
        g_string_append_printf(out, "  %15s", "Seconds");
    if (!diff->exact)
        g_string_append_printf(out, "  %7s  %16s", "Change", "Interval");
    g_string_append(out, "  Verdict");
    if (diff->rows == TALLY_FUNCTIONS)
        g_string_append_printf(out, "  %7s", self ? "Total" : "Self");
    if (diff_has_calls(diff))
        g_string_append_printf(out, "  %21s  %19s", "Calls", "Per call");
    const char *subject = tally_rows_name(diff->rows, false);
    g_string_append_printf(out, "  %c%s\n", g_ascii_toupper(subject[0]), subject + 1);
}

static void put_numbers(GString *out, const Diff *diff, const DiffMeasure *measure)
{
    int digits = fmax(measure->before, measure->after) < 0.01 ? 2 : 1;
    g_string_append_printf(out, "%6.*f%% ->%6.*f%%", digits, 100 * measure->before, digits,
                           100 * measure->after);
    if (diff->exact) {
        g_string_append_printf(out, "  %11.0f ->%11.0f  %+12.0f  ", measure->before_amount,
                               measure->after_amount,
                               measure->after_amount - measure->before_amount);
        return;
    }
    if (diff->bounded)
        g_string_append_printf(out, "  %6.3f ->%6.3f", measure->before_amount,
                               measure->after_amount);
    g_string_append_printf(out, "  %+6.*f%%  %+6.*f to %+6.*f  ", digits,
                           100 * measure->change.value, digits, 100 * measure->change.low, digits,
                           100 * measure->change.high);
}

static void put_reasons(GString *out, const DiffMeasure *measure)
{
    const char *way = measure->verdict == DIFF_SLOWER ? "more" : "less";
    if (measure->reasons == DIFF_BY_COST)
        g_string_append_printf(out, " (costs %s a call)", way);
    else if (measure->reasons == DIFF_BY_CALLS)
        g_string_append_printf(out, " (called %s often)", way);
    else
        g_string_append_printf(out, " (called %s often, and costs %s a call)", way, way);
}

static void put_row(GString *out, const Diff *diff, const DiffOptions *options,
                    const DiffFunction *function, const char *label)
{
    const DiffMeasure *measure = &function->measures[options->kind];
    const DiffMeasure *other =
        &function->measures[options->kind == TALLY_SELF ? TALLY_TOTAL : TALLY_SELF];
    put_numbers(out, diff, measure);
    put_verdict(out, options, measure->verdict, 7);
    if (diff->rows == TALLY_FUNCTIONS)
        g_string_append_printf(out, "  %+6.1f%%", 100 * other->change.value);
    if (diff_has_calls(diff))
        g_string_append_printf(out, "  %9.0f ->%9.0f  %8s ->%8s", function->calls[DIFF_BEFORE],
                               function->calls[DIFF_AFTER],
                               summary_amount(diff->metric, measure->per_call[DIFF_BEFORE]).text,
                               summary_amount(diff->metric, measure->per_call[DIFF_AFTER]).text);
    g_string_append_printf(out, "  %s", label);
    const DiffMeasure *total = &function->measures[TALLY_TOTAL];
    if (measure->verdict != DIFF_SAME && (total->before == 0 || total->after == 0))
        g_string_append(out, total->before == 0 ? " (new)" : " (gone)");
    else if (measure->reasons)
        put_reasons(out, measure);
    if (measure->recordings_needed)
        g_string_append_printf(out, " (needs %u a side)", measure->recordings_needed);
    g_string_append_c(out, '\n');
}

// From each short name to the one full name that has it, or to NULL if several do.
static GHashTable *find_short_names(const Diff *diff)
{
    GHashTable *owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < diff->functions->len; i++) {
        char *name = g_array_index(diff->functions, DiffFunction, i).name;
        char *shortened = short_name(name, (NameDetail){0});
        g_hash_table_insert(owners, shortened,
                            g_hash_table_contains(owners, shortened) ? NULL : name);
    }
    return owners;
}

static void put_rows(GString *out, const Diff *diff, const DiffOptions *options)
{
    g_autoptr(GHashTable) owners = find_short_names(diff);
    guint unchanged = 0;
    for (guint i = 0; i < diff->functions->len; i++) {
        const DiffFunction *function = &g_array_index(diff->functions, DiffFunction, i);
        const DiffMeasure *measure = &function->measures[options->kind];
        if (measure->before == 0 && measure->after == 0)
            continue;
        bool plain = measure->verdict == DIFF_SAME && !measure->recordings_needed;
        if (plain && ++unchanged > options->limit && options->limit)
            continue;
        g_autofree char *shortened = short_name(function->name, (NameDetail){0});
        bool shorten = diff->rows == TALLY_FUNCTIONS && !options->full_names &&
                       g_hash_table_lookup(owners, shortened);
        put_row(out, diff, options, function, shorten ? shortened : function->name);
    }
    if (options->limit && unchanged > options->limit)
        g_string_append_printf(out, "%u more unchanged; --limit 0 shows all\n",
                               unchanged - options->limit);
}

void diff_headline(const Diff *diff, const DiffOptions *options, GString *out)
{
    put_workload(out, diff, options);
    put_result(out, diff);
    put_unsettled(out, diff, options);
}

void diff_text(const Diff *diff, const DiffOptions *options, GString *out)
{
    put_side(out, diff, "Before", options->before, &diff->before);
    put_side(out, diff, "After", options->after, &diff->after);
    if (diff->only)
        g_string_append_printf(out, "Only       %s\n", diff->only);
    diff_headline(diff, options, out);
    put_titles(out, diff, options);
    put_rows(out, diff, options);
    if (diff->event == EVENT_INSTRUCTIONS && diff->gained + diff->saved > 0)
        g_string_append(out, "\nThese counts include any interrupts. To set those apart, record "
                             "with -e instructions --call-graph auto.\n");
    if (!diff->exact)
        g_string_append_printf(out,
                               "\nA change is in percent of all the time before, measured against "
                               "the unchanged %s.\n",
                               tally_rows_name(diff->rows, true));
}
