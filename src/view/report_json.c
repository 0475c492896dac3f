#include "profile/workload.h"
#include "selection/peek.h"
#include "selection/timing.h"
#include "selection/trap_table.h"
#include "view/advice.h"
#include "view/console_output.h"
#include "view/json_writer.h"
#include "view/report.h"
#include "view/summary.h"
#include "view/wait_output.h"

static void add_recording(json_object *root, const Profile *profile)
{
    json_add_text(root, "sampler", profile->setup.sampler);
    json_add_text(root, "arch", profile->setup.arch);
    json_add_real(root, "seconds", summary_seconds(profile->totals.elapsed_ns));
    json_add_real(root, "paused_seconds", summary_seconds(profile->totals.paused_ns));
    json_add_text(root, "event", event_name(profile->setup.event));
    if (profile_has_calls(profile))
        json_add_text(root, "metric", metric_names[profile->metric]);
    if (profile->weighing != ON_CPU) {
        json_add_text(root, "metric", profile->weighing == WALL ? "wall" : "off-cpu");
        json_add_count(root, "threads_left_out", profile->sleepers);
    }
    json_add_real(root, "frequency", profile->setup.frequency);
    json_add_real(root, "rate", timing_rate(profile));
    json_add_text(root, "call_graph", profile->setup.call_graph);
    json_add_text(root, "qemu_version", profile->setup.qemu_version.text);
    json_add_text(root, "accelerator", accelerator_name(profile->setup.accelerator));
    json_add_flag(root, "complete", profile->complete);
    json_add_text(root, "clock", profile_clock_name(profile));
    json_add_flag(root, "stolen_known", profile->setup.clock.sees_stolen);
    json_add_flag(root, "idle_known", !profile->setup.clock.without_idle);
    if (profile_by_guest_clock(profile))
        json_add_real(root, "guest_seconds", timing_guest_seconds(profile));
    Workload workload = workload_of(profile);
    if (workload.runs > 0) {
        json_object *object = json_add_object(root, "workload");
        json_add_count(object, "runs", workload.runs);
        json_add_real(object, "seconds", summary_seconds(workload.length_ns) / workload.runs);
        json_add_real(object, "stolen_seconds",
                      summary_seconds(workload.length_ns) / workload.runs *
                          timing_stolen_share(profile));
    }
}

static void add_counts(json_object *object, const SampleCounts *counts)
{
    json_add_count(object, "total", counts_total(counts));
    json_add_count(object, "kernel", counts_kernel(counts));
    json_add_count(object, "user", counts->kinds[SAMPLE_USER]);
    json_add_count(object, "idle", counts->kinds[SAMPLE_IDLE]);
    json_add_count(object, "stuck", counts->kinds[SAMPLE_STUCK]);
    json_add_count(object, "stolen", counts->kinds[SAMPLE_STOLEN]);
    json_add_count(object, "missed", counts->kinds[SAMPLE_MISSED]);
    json_add_count(object, "selected", counts->selected);
}

static void add_samples(json_object *root, const Selection *selection)
{
    json_object *samples = json_add_object(root, "samples");
    add_counts(samples, &selection->counts);
    json_add_count(samples, "lost", selection->profile->totals.lost_samples);

    json_object *cpus = json_add_array(root, "cpus");
    json_object *parked = json_add_array(root, "parked_cpus");
    for (uint32_t cpu = 0; cpu < selection->profile->cpu_count; cpu++) {
        if (counts_stayed_parked(&selection->cpus[cpu])) {
            json_add_count(parked, NULL, cpu);
        } else if (counts_total(&selection->cpus[cpu]) > 0) {
            json_object *object = json_add_object(cpus, NULL);
            json_add_count(object, "cpu", cpu);
            add_counts(object, &selection->cpus[cpu]);
        }
    }

    json_object *stacks = json_add_object(root, "stacks");
    json_object *cut = json_add_object(stacks, "cut");
    for (StackEnd end = 0; end < STACK_END_COUNT; end++)
        json_add_count(stack_end_is_cut(end) ? cut : stacks, summary_end_key(end),
                       selection->ends[end]);
    g_autofree char *cure = advice_on_stacks(selection);
    bool labelled = cure && g_str_has_prefix(cure, ADVICE_CURE);
    json_add_text(stacks, "cure", labelled ? cure + strlen(ADVICE_CURE) : cure);
}

static void add_images(json_object *root, const Profile *profile)
{
    json_object *images = json_add_array(root, "images");
    for (uint32_t i = 0; i < profile->image_count; i++) {
        json_object *image = json_add_object(images, NULL);
        json_add_text(image, "path", profile->images[i].path);
        json_add_address_or_null(image, "offset", profile->images[i].placed,
                                 profile->images[i].offset);
    }
}

static void add_remarks(json_object *root, const Selection *selection)
{
    const Profile *profile = selection->profile;
    summary_add_advice(root, selection);

    json_object *marks = json_add_array(root, "marks");
    for (uint32_t i = 0; i < profile->mark_count; i++) {
        json_object *mark = json_add_object(marks, NULL);
        json_add_text(mark, "name", profile->marks[i].name);
        json_add_real(mark, "seconds", summary_seconds(profile->marks[i].time_ns));
    }
}

static void add_drift(json_object *root, const Selection *selection)
{
    const Profile *profile = selection->profile;
    if (drift_of(profile) == DRIFT_NONE) {
        json_add_text(root, "drift", NULL);
        return;
    }
    json_object *drift = json_add_object(root, "drift");
    json_add_text(drift, "warning", drift_warning(profile));
    g_autofree char *cure = advice_on_drift(profile);
    json_add_text(drift, "cure", cure);
    json_add_count(drift, "suspect", selection->suspect);
}

static void add_suspicion(json_object *row, uint64_t suspect, uint64_t self)
{
    if (suspect == 0)
        return;
    json_add_count(row, "suspect", suspect);
    json_add_flag(row, "inflated", drift_inflates(suspect, self));
}

static json_object *add_row(json_object *array, const Selection *selection, BreakdownKey by,
                            const BreakdownRow *row)
{
    const SelectionFrame *frame = row->frame;
    const char *image = report_row_image(selection, by, row);
    json_object *object = json_add_object(array, NULL);
    json_add_text(object, "name", by == BREAKDOWN_IMAGE && image ? image : row->function->name);
    if (profile_has_calls(selection->profile))
        json_add_count(object, "calls", row->calls);
    json_add_count(object, "self", row->self);
    json_add_count(object, "total", row->total);
    add_suspicion(object, row->suspect, row->self);
    if (by == BREAKDOWN_IMAGE)
        return object;
    json_add_text(object, "image", image);
    json_add_text(object, "file", by == BREAKDOWN_FUNCTION ? row->function->file : frame->file);
    if (by != BREAKDOWN_FUNCTION)
        json_add_count(object, "line", frame->line);
    if (by == BREAKDOWN_ADDRESS && frame->location)
        json_add_address(object, "address", frame->location->frame.address);
    else if (by == BREAKDOWN_ADDRESS)
        json_add_text(object, "address", NULL);
    if (selection->filter->inlines)
        json_add_flag(object, "inlined", row->some_inlined);
    return object;
}

static void add_table(json_object *root, const Selection *selection, const ReportOptions *options)
{
    static const char *const keys[] = {
        [BREAKDOWN_FUNCTION] = "functions",
        [BREAKDOWN_LINE] = "lines",
        [BREAKDOWN_ADDRESS] = "addresses",
        [BREAKDOWN_IMAGE] = "by_image",
    };
    json_object *array = json_add_array(root, keys[options->by]);
    g_autoptr(GArray) rows = breakdown_within_groups(selection, options->by, options->order);
    for (guint i = 0; i < report_limit(options, rows->len); i++) {
        const BreakdownRow *row = &g_array_index(rows, BreakdownRow, i);
        json_object *object = add_row(array, selection, options->by, row);
        if (row->frame->group)
            json_add_text(object, "group", selection_function(selection, row->frame->group)->name);
    }
}

// A flat list, because JSON readers refuse the nesting that a deep recursion would need.
static void add_tree(json_object *root, const Selection *selection, const ReportOptions *options)
{
    json_object *array = json_add_array(root, "tree");
    g_autoptr(GArray) nodes = report_tree(selection, options);
    for (guint i = 0; i < nodes->len; i++) {
        const CallNode *node = &g_array_index(nodes, CallNode, i);
        json_object *object = json_add_object(array, NULL);
        json_add_text(object, "name", selection_function(selection, node->function)->name);
        json_add_count(object, "depth", node->depth);
        if (profile_has_calls(selection->profile))
            json_add_count(object, "calls", node->calls);
        json_add_count(object, "self", node->self);
        json_add_count(object, "total", node->total);
        add_suspicion(object, node->suspect, node->self);
        if (selection->filter->inlines)
            json_add_flag(object, "inlined", node->inlined);
    }
}

static void add_neighbours(json_object *array, const Selection *selection, const GArray *neighbours)
{
    for (guint i = 0; i < neighbours->len; i++) {
        const PeekNeighbour *neighbour = &g_array_index(neighbours, PeekNeighbour, i);
        json_object *object = json_add_object(array, NULL);
        json_add_text(object, "name", selection_function(selection, neighbour->function)->name);
        json_add_count(object, "total", neighbour->weight);
    }
}

static void add_peeks(json_object *root, const Selection *selection, const ReportOptions *options,
                      const GArray *peeks)
{
    json_object *array = json_add_array(root, "peek");
    for (guint i = 0; i < report_limit(options, peeks->len); i++) {
        const Peek *peek = &g_array_index(peeks, Peek, i);
        json_object *object = add_row(array, selection, BREAKDOWN_FUNCTION, &peek->row);
        json_add_texts(object, "aliases", peek->row.function->aliases);
        add_neighbours(json_add_array(object, "callers"), selection, peek->callers);
        add_neighbours(json_add_array(object, "callees"), selection, peek->callees);
    }
}

static void add_labels(json_object *root, const Selection *selection, const ReportOptions *options)
{
    json_object *array = json_add_array(root, "by_label");
    g_autoptr(GArray) rows = breakdown_by_label(selection, options->label);
    for (guint i = 0; i < report_limit(options, rows->len); i++) {
        json_object *object = json_add_object(array, NULL);
        json_add_text(object, "text", g_array_index(rows, LabelRow, i).text);
        json_add_count(object, "self", g_array_index(rows, LabelRow, i).weight);
    }
}

static void add_tasks(json_object *root, const Selection *selection, const ReportOptions *options)
{
    bool threads = options->layout == REPORT_THREADS;
    json_object *array = json_add_array(root, threads ? "threads" : "processes");
    g_autoptr(GArray) rows = breakdown_by_task(selection, threads);
    for (guint i = 0; i < report_limit(options, rows->len); i++) {
        const TaskRow *row = &g_array_index(rows, TaskRow, i);
        const Task *process =
            threads ? &selection_tasks(selection)->processes[row->task->process] : row->task;
        json_object *object = json_add_object(array, NULL);
        json_add_text(object, "name", row->task->name);
        if (threads) {
            json_add_id(object, "tid", row->task->id);
            json_add_text(object, "process", process->name);
        }
        json_add_id(object, "pid", process->id);
        json_add_count(object, "self", row->weight);
    }
}

static void add_trap_function(json_object *object, const char *key, const Selection *selection,
                              uint32_t function)
{
    json_add_text(object, key,
                  function == TRAP_NO_FUNCTION ? NULL
                                               : selection_function(selection, function)->name);
}

static void add_traps(json_object *root, const Selection *selection, const ReportOptions *options)
{
    json_object *array = json_add_array(root, "traps");
    g_auto(TrapTable) table = trap_table_make(selection);
    unsigned kinds[TRAP_TABLE_KINDS];
    unsigned count = trap_table_list_kinds(&table, kinds);
    for (const unsigned *kind = kinds; kind < kinds + count; kind++) {
        json_object *trap = json_add_object(array, NULL);
        json_add_text(trap, "name", trap_table_kind_name(*kind));
        json_add_count(trap, "self", table.weights[*kind]);
        json_object *handlers = json_add_array(trap, "handlers");
        for (guint i = 0; i < report_limit(options, table.rows->len); i++) {
            const TrapRow *row = &g_array_index(table.rows, TrapRow, i);
            if (row->kind != *kind)
                continue;
            json_object *object = json_add_object(handlers, NULL);
            add_trap_function(object, "entry", selection, row->entry);
            add_trap_function(object, "name", selection, row->handler);
            json_add_count(object, "self", row->weight);
        }
    }
}

bool report_json(const Selection *selection, const ReportOptions *options, GString *out,
                 GError **error)
{
    g_autoptr(GArray) peeks = NULL;
    if (options->layout == REPORT_PEEK) {
        peeks = report_peeks(selection, options, error);
        if (!peeks)
            return false;
    }
    json_object *root = json_object_new_object();
    add_recording(root, selection->profile);
    add_samples(root, selection);
    add_images(root, selection->profile);
    add_remarks(root, selection);
    add_drift(root, selection);

    // Scripts can count on "functions", whatever else was asked for.
    bool is_table = options->layout == REPORT_TABLE;
    if (!is_table || options->by != BREAKDOWN_FUNCTION)
        add_table(root, selection, &(ReportOptions){.by = BREAKDOWN_FUNCTION});
    if (is_table)
        add_table(root, selection, options);
    else if (options->layout == REPORT_TREE)
        add_tree(root, selection, options);
    else if (options->layout == REPORT_WAITS)
        wait_json(selection, options->limit, json_add_array(root, "waits"));
    else if (options->layout == REPORT_CONSOLE)
        console_json(selection, options->limit, json_add_array(root, "console"));
    else if (options->layout == REPORT_LABELS)
        add_labels(root, selection, options);
    else if (options->layout == REPORT_TRAPS)
        add_traps(root, selection, options);
    else if (report_shows_tasks(options))
        add_tasks(root, selection, options);
    else if (peeks)
        add_peeks(root, selection, options, peeks);
    json_finish(root, out);
    return true;
}
