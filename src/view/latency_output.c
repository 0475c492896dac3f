#include "view/latency_output.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "view/display_names.h"
#include "view/summary.h"

#define BAR_CELLS 40
#define SHOWN_CALLERS 5

static const struct {
    const char *name, *key;
    double share;
} percentiles[] = {
    {"median", "p50_ns", 0.5},   {"90%", "p90_ns", 0.9},   {"99%", "p99_ns", 0.99},
    {"99.9%", "p999_ns", 0.999}, {"slowest", "max_ns", 1},
};

static uint64_t mean_ns(const Latency *latency)
{
    return latency->returns
               ? (uint64_t)fmin(round(latency->total_ns / (double)latency->returns), 0x1p62)
               : 0;
}

static guint shown_calls(const Latency *latency, LatencyOptions options)
{
    return options.limit ? MIN(options.limit, latency->slowest->len) : latency->slowest->len;
}

// NULL if the recording does not tell.
static const Task *thread_of(const Selection *selection, const LatencyCall *call)
{
    const Tasks *tasks = selection_tasks(selection);
    return tasks->known ? tasks_thread_of(tasks, call->sample) : NULL;
}

// As --time takes it. Samples are dated in whole microseconds.
static char *span_of(const LatencyCall *call)
{
    int64_t end_ns = call->call.start_ns + (int64_t)call->call.wall_ns + 2 * NS_PER_US;
    return g_strdup_printf("%.6f,%.6f",
                           summary_seconds(call->call.start_ns - call->call.start_ns % NS_PER_US),
                           summary_seconds(end_ns - end_ns % NS_PER_US));
}

static void put_histogram(const Latency *latency, GString *out)
{
    g_autoptr(GArray) rows = latency_histogram(latency);
    uint64_t most = 0;
    for (guint i = 0; i < rows->len; i++)
        most = MAX(most, g_array_index(rows, LatencyStep, i).count);
    g_string_append_printf(out, "\n%9s  %9s  %10s\n", "From", "Below", "Calls");
    for (guint i = 0; i < rows->len; i++) {
        const LatencyStep *row = &g_array_index(rows, LatencyStep, i);
        int cells = (int)ceil(percent_of(row->count, most) / 100 * BAR_CELLS);
        g_autofree char *bar = g_strnfill(cells, '#');
        g_string_append_printf(
            out, "%9s  %9s  %10" PRIu64 "%s%s\n", summary_duration((double)row->ns).text,
            summary_duration((double)MAX(2 * row->ns, 1)).text, row->count, cells ? "  " : "", bar);
    }
}

static void put_callers(const Selection *selection, const DisplayNames *names, uint32_t frame,
                        GString *out)
{
    unsigned count = 0;
    for (uint32_t at = selection->frames[frame].caller;
         at != SELECTION_ROOT && count <= SHOWN_CALLERS; at = selection->frames[at].caller, count++)
        g_string_append_printf(out, "%s%s", count ? " < " : "  ",
                               count < SHOWN_CALLERS
                                   ? display_names_get(names, selection->frames[at].function)
                                   : "...");
    g_string_append_c(out, '\n');
}

static void put_slowest(const Latency *latency, const Selection *selection,
                        const DisplayNames *names, LatencyOptions options, GString *out)
{
    const LatencyCall *calls = (const LatencyCall *)latency->slowest->data;
    int width = (int)strlen("Thread");
    for (guint i = 0; i < shown_calls(latency, options); i++) {
        const Task *thread = thread_of(selection, &calls[i]);
        width = MAX(width, thread ? (int)strlen(thread->name) : 0);
    }
    g_string_append_printf(out, "\n%9s  %9s  %12s  %-*s  Called from\n", "Slowest", "Elapsed", "At",
                           width, "Thread");
    for (guint i = 0; i < shown_calls(latency, options); i++) {
        const TimedCall *call = &calls[i].call;
        const Task *thread = thread_of(selection, &calls[i]);
        g_string_append_printf(out, "%9s  %9s  %10.6f s  %-*s",
                               summary_duration((double)call->ns).text,
                               summary_duration((double)call->wall_ns).text,
                               summary_seconds(call->start_ns), width, thread ? thread->name : "-");
        put_callers(selection, names, selection->sample_frames[calls[i].sample], out);
    }
    g_autofree char *span = span_of(calls);
    if (calls->traced)
        g_string_append_printf(
            out, "\nTo see what the slowest did: qprof report --tree --time %s\n", span);
    else
        g_string_append(
            out,
            "\nOnly the slowest call of each stack in each 200 ms is kept. Record with --trace to "
            "keep them all,\nand to see what a slow one did.\n");
}

void latency_text(const Latency *latency, const Selection *selection, LatencyOptions options,
                  GString *out)
{
    g_autoptr(DisplayNames) names = display_names_new(selection, options.full_names);
    g_string_append_printf(out, "Function   %s\nCalls      %" PRIu64,
                           display_names_get(names, latency->function), latency->calls);
    if (latency->returns < latency->calls)
        g_string_append_printf(out, ", of which %" PRIu64 " had not returned",
                               latency->calls - latency->returns);
    g_string_append_c(out, '\n');
    if (latency->returns == 0)
        return;
    g_string_append_printf(out, "Time       mean %s",
                           summary_duration((double)mean_ns(latency)).text);
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        g_string_append_printf(
            out, ", %s %s", percentiles[i].name,
            summary_duration((double)latency_percentile(latency, percentiles[i].share)).text);
    g_string_append_printf(out,
                           "\n           by the %s's clock, without interrupts or the time that "
                           "its thread did not run\n",
                           profile_clock_name(selection->profile));
    if (!latency->exact)
        g_string_append(out, "           percentiles come from a histogram, and are good to 7%\n");
    put_histogram(latency, out);
    put_slowest(latency, selection, names, options, out);
}

static void add_call(json_object *object, const Selection *selection, const LatencyCall *call)
{
    const Task *thread = thread_of(selection, call);
    g_autofree char *span = call->traced ? span_of(call) : NULL;
    json_add_real(object, "seconds", summary_seconds(call->call.start_ns));
    json_add_count(object, "ns", call->call.ns);
    json_add_count(object, "elapsed_ns", call->call.wall_ns);
    json_add_text(object, "time", span);
    json_add_count(object, "cpu", selection->profile->samples[call->sample].cpu);
    json_add_text(object, "thread", thread ? thread->name : NULL);
    summary_add_stack(object, selection, selection->sample_frames[call->sample]);
}

void latency_json(const Latency *latency, const Selection *selection, LatencyOptions options,
                  GString *out)
{
    json_object *root = json_object_new_object();
    json_add_text(root, "function", selection_function(selection, latency->function)->name);
    json_add_text(root, "clock", profile_clock_name(selection->profile));
    json_add_count(root, "calls", latency->calls);
    json_add_count(root, "returned", latency->returns);
    json_add_flag(root, "exact", latency->exact);
    json_add_count(root, "mean_ns", mean_ns(latency));
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        json_add_count(root, percentiles[i].key, latency_percentile(latency, percentiles[i].share));
    json_object *histogram = json_add_array(root, "histogram");
    g_autoptr(GArray) rows = latency_histogram(latency);
    for (guint i = 0; i < rows->len; i++) {
        const LatencyStep *row = &g_array_index(rows, LatencyStep, i);
        json_object *object = json_add_object(histogram, NULL);
        json_add_count(object, "from_ns", row->ns);
        json_add_count(object, "below_ns", MAX(2 * row->ns, 1));
        json_add_count(object, "calls", row->count);
    }
    json_object *slowest = json_add_array(root, "slowest");
    for (guint i = 0; i < shown_calls(latency, options); i++)
        add_call(json_add_object(slowest, NULL), selection,
                 &g_array_index(latency->slowest, LatencyCall, i));
    summary_add_advice(root, selection);
    json_finish(root, out);
}
