#include "view/chart.h"

#include <math.h>

#include "base/clock.h"
#include "profile/numbering.h"
#include "selection/latency.h"
#include "selection/off_cpu.h"
#include "selection/task_filter.h"
#include "selection/timing.h"
#include "tasks/evidence.h"

#define NO_THREAD UINT32_MAX

typedef struct {
    const Selection *selection;
    const DisplayNames *names;
    const Tasks *tasks;
    Chart chart;
    bool *shown; // by thread
    int64_t end_ns;
    GHashTable *details; // by stack
    Numbering *traps;    // by stack and cause, with the name as the weight
} Builder;

static const char *name_of(const Builder *builder, uint32_t stack)
{
    return display_names_get(builder->names, evidence_function(builder->selection->profile, stack));
}

static const char *keep(const Builder *builder, const char *text)
{
    return g_string_chunk_insert_const(builder->chart.strings, text);
}

static const char *detail_of(const Builder *builder, uint32_t stack)
{
    const Profile *profile = builder->selection->profile;
    const char *known = g_hash_table_lookup(builder->details, GUINT_TO_POINTER(stack));
    if (known)
        return known;
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t at = stack; at != PROFILE_EMPTY_STACK; at = profile->stacks[at].caller)
        g_string_append_printf(text, "%s%s", at == stack ? "" : " < ", name_of(builder, at));
    if (stack_end_is_cut(profile->stacks[stack].end))
        g_string_append(text, " < [cut]");
    known = keep(builder, text->str);
    g_hash_table_insert(builder->details, GUINT_TO_POINTER(stack), (void *)known);
    return known;
}

static const char *name_trap(const Builder *builder, const ProfileSpan *trap)
{
    Numbered *known = numbering_get(builder->traps, (Key){{trap->stack, trap->span.cause}}, NULL);
    if (!known->weight) {
        g_autofree char *text =
            g_strdup_printf("%s: %s", trap->span.cause ? trap_cause_name(trap->span.cause) : "trap",
                            trap->stack ? name_of(builder, trap->stack) : "[unknown]");
        known->weight = (uintptr_t)keep(builder, text);
    }
    return (const char *)(uintptr_t)known->weight;
}

// Returns its index plus one, or 0 if it is left out.
static guint add(const Builder *builder, ChartSpan span)
{
    const Filter *filter = builder->selection->filter;
    span.start_ns = MAX(span.start_ns, filter->from_ns);
    span.end_ns = MIN(span.end_ns, builder->end_ns);
    if (span.thread == NO_THREAD || !builder->shown[span.thread] || span.end_ns < span.start_ns ||
        (span.end_ns == span.start_ns && span.kind != CHART_CALL) ||
        !filter_has_cpu(filter, span.cpu) || builder->selection->parked_cpus[span.cpu])
        return 0;
    return g_array_append_val(builder->chart.spans, span)->len;
}

// The parts of a long run are joined again. A trap belongs to the run that began last before it.
static void add_runs_and_traps(const Builder *builder)
{
    const Profile *profile = builder->selection->profile;
    const char *running = keep(builder, "running");
    const char *none = keep(builder, "");
    g_autofree struct {
        const ProfileSpan *run;
        guint number;
    } *latest = g_malloc0_n(profile->cpu_count + 1, sizeof *latest);
    for (const ProfileSpan *next = profile->spans; next < profile->spans + profile->span_count;
         next++) {
        const ProfileSpan *last = latest[next->cpu].run;
        uint32_t last_thread = last ? builder->tasks->sample_threads[last->sample] : NO_THREAD;
        ChartSpan span = {next->span.start_ns, span_end_ns(&next->span), running, none,
                          .cpu = next->cpu};
        if (next->span.kind == SPAN_TRAP) {
            span.thread = last_thread;
            span.kind = CHART_TRAP;
            span.name = name_trap(builder, next);
            add(builder, span);
        } else if (span_is_run(next->span.kind) && next->span.ns) {
            span.thread = builder->tasks->sample_threads[next->sample];
            guint *number = &latest[next->cpu].number;
            if (last && *number && span.thread == last_thread && last->span.kind == SPAN_RAN_ON &&
                span_end_ns(&last->span) == span.start_ns)
                g_array_index(builder->chart.spans, ChartSpan, *number - 1).end_ns =
                    MIN(span.end_ns, builder->end_ns);
            else
                *number = add(builder, span);
            latest[next->cpu].run = next;
        }
    }
}

static void add_waits(const Builder *builder, const Waits *waits)
{
    const Profile *profile = builder->selection->profile;
    const char *states[] = {keep(builder, "blocked"), keep(builder, "preempted")};
    for (guint i = 0; i < waits->waits->len; i++) {
        const Wait *wait = &g_array_index(waits->waits, Wait, i);
        const ProfileSample *sample = &profile->samples[wait->sample];
        add(builder, (ChartSpan){wait->start_ns, wait->end_ns, states[wait->preempted],
                                 detail_of(builder, sample->stack),
                                 builder->tasks->sample_threads[wait->sample], sample->cpu,
                                 CHART_BLOCKED + wait->preempted});
    }
}

static void add_calls(const Builder *builder)
{
    const Profile *profile = builder->selection->profile;
    for (uint32_t i = 0; i < profile->durations_count; i++) {
        const ProfileDurations *durations = &profile->durations[i];
        const ProfileSample *sample = &profile->samples[durations->sample];
        const TimedCall *call = &durations->slowest;
        if (latency_is_traced(profile, durations) &&
            profile_enters_function(profile, sample->stack))
            add(builder, (ChartSpan){call->start_ns, call->start_ns + (int64_t)call->wall_ns,
                                     keep(builder, name_of(builder, sample->stack)),
                                     detail_of(builder, sample->stack),
                                     builder->tasks->sample_threads[durations->sample], sample->cpu,
                                     CHART_CALL});
    }
}

static int compare_spans(const void *left, const void *right)
{
    const ChartSpan *a = left;
    const ChartSpan *b = right;
    if (a->start_ns != b->start_ns)
        return a->start_ns > b->start_ns ? 1 : -1;
    return a->end_ns != b->end_ns ? (a->end_ns < b->end_ns ? 1 : -1) : a->kind - b->kind;
}

Chart chart_make(const Selection *selection, const DisplayNames *names)
{
    const Profile *profile = selection->profile;
    const Filter *filter = selection->filter;
    Chart chart = {g_array_new(false, false, sizeof(ChartSpan)), g_string_chunk_new(4096)};
    if (profile->span_count + profile->durations_count == 0)
        return chart;
    const Tasks *tasks = selection_tasks(selection);
    g_autofree bool *shown = task_filter_threads(filter, tasks);
    g_autoptr(GHashTable) details = g_hash_table_new(NULL, NULL);
    g_autoptr(Numbering) traps = numbering_new();
    g_auto(Waits) waits = waits_find(profile);
    Builder builder = {selection, names, tasks,
                       chart,     shown, filter->to_ns ? filter->to_ns : INT64_MAX,
                       details,   traps};
    add_calls(&builder);
    builder.end_ns = MIN(builder.end_ns, waits.end_ns);
    g_autofree RunTime *ran = off_cpu_run_times(profile, tasks, &waits, filter);
    for (uint32_t i = 0; i < tasks->thread_count; i++)
        shown[i] &= off_cpu_shows_thread(filter, ran[i]);
    add_runs_and_traps(&builder);
    add_waits(&builder, &waits);
    g_array_sort(chart.spans, compare_spans);
    return chart;
}

void chart_clear(Chart *chart)
{
    g_array_unref(chart->spans);
    g_string_chunk_free(chart->strings);
}

bool chart_has_times(const Profile *profile)
{
    for (uint32_t i = 0; i < profile->durations_count; i++) {
        if (latency_is_traced(profile, &profile->durations[i]))
            return true;
    }
    return profile->setup.off_cpu || profile->setup.event == EVENT_TIME;
}

// Samples are dated by the host's clock, even where the guest's paced them.
double chart_ns_per_weight(const Profile *profile)
{
    if (profile->weighing == OFF_CPU)
        return 1;
    if (profile->setup.event != EVENT_TIME)
        return 0;
    if (profile->weighing == WALL)
        return 1;
    double rate = timing_rate(profile);
    if (profile_by_guest_clock(profile) && profile->totals.elapsed_ns > 0)
        rate *= timing_guest_seconds(profile) * NS_PER_SECOND / (double)profile->totals.elapsed_ns;
    return rate > 0 ? round(CLAMP(NS_PER_SECOND / rate, 1, 1e15)) : NS_PER_MS;
}
