#include "view/summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "arch/arch.h"
#include "profile/workload.h"
#include "selection/task_filter.h"
#include "selection/timing.h"
#include "view/advice.h"

static const struct {
    const char *key;
    const char *reason;
} stack_ends[STACK_END_COUNT] = {
    [STACK_WHOLE] = {"whole"},
    [STACK_NOT_WALKED] = {"not_walked"},
    [STACK_CUT_DEPTH] = {"too_deep", "too deep"},
    [STACK_CUT_UNREADABLE] = {"unreadable", "at unreadable memory"},
    [STACK_CUT_LOOP] = {"loop", "at a loop"},
    [STACK_CUT_NO_RULE] = {"no_rule", "at code with no unwind rule"},
    [STACK_CUT_BAD_CALLER] = {"bad_caller", "at a false return address"},
    [STACK_CUT_TORN] = {"torn", "because the guest moved on"},
    [STACK_CUT_IN_USER] = {"in_user", "in the program that entered the kernel"},
    [STACK_CUT_UNSEEN] = {"unseen", "where the outer calls were not seen"},
};

const char *summary_end_key(StackEnd end)
{
    return stack_ends[end].key;
}

const char *summary_unit(const Profile *profile)
{
    Metric metric = profile_metric(profile);
    return metric == METRIC_TIME      ? "nanoseconds"
           : metric == METRIC_SAMPLES ? "samples"
                                      : metric_names[metric];
}

ShortText summary_duration(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    for (; ns >= 999.5 && unit + 1 < G_N_ELEMENTS(units); unit++)
        ns /= 1000;
    ShortText shown;
    g_snprintf(shown.text, sizeof shown.text, "%.*f %s", unit ? (ns < 99.95) + (ns < 9.995) : 0, ns,
               units[unit]);
    return shown;
}

ShortText summary_amount(Metric metric, double weight)
{
    if (metric == METRIC_TIME)
        return summary_duration(weight);
    ShortText shown;
    g_snprintf(shown.text, sizeof shown.text, "%.*f", weight < 100 && weight != floor(weight),
               weight);
    return shown;
}

char *summary_offset(const char *arch_name, uint64_t offset)
{
    const Arch *arch = arch_by_name(arch_name);
    bool downward = arch && arch->word_bytes == 4 && (int64_t)offset < 0;
    return g_strdup_printf("%s0x%" PRIx64, downward ? "-" : "", downward ? -offset : offset);
}

// Returns the line's text, to which more may be appended.
G_GNUC_PRINTF(4, 5)
static GString *add_line(GArray *lines, const char *topic, bool caution, const char *format, ...)
{
    SummaryLine line = {topic, g_string_new(NULL), caution};
    va_list arguments;
    va_start(arguments, format);
    g_string_vprintf(line.text, format, arguments);
    va_end(arguments);
    g_array_append_val(lines, line);
    return line.text;
}

static void describe_recording(GArray *lines, const Profile *profile)
{
    GString *text = add_line(lines, "Recording", !profile->complete, "%s: %s", profile->path,
                             profile->setup.arch);
    if (profile->setup.qemu_version.text)
        g_string_append_printf(text, ", QEMU %s", profile->setup.qemu_version.text);
    if (profile->setup.accelerator)
        g_string_append_printf(text, ", %s", accelerator_name(profile->setup.accelerator));
    if (!profile->complete)
        g_string_append(text, " (incomplete)");
}

static void describe_sampler(GArray *lines, const Profile *profile)
{
    const RecordingTotals *totals = &profile->totals;
    GString *text = add_line(lines, "Sampler", false, "%s, %.2f s", profile->setup.sampler,
                             summary_seconds(totals->elapsed_ns));
    if (profile_is_summed(profile)) {
        g_string_append(text, ", every call");
    } else if (profile_by_guest_clock(profile)) {
        g_string_append_printf(text, " at %g Hz of the guest's time", profile->setup.frequency);
    } else if (!profile_counts_instructions(profile)) {
        double rate = timing_rate(profile);
        g_string_append_printf(text, " at %.*f Hz on each vCPU (%g asked)", rate < 10, rate,
                               profile->setup.frequency);
    }
    if (totals->paused_ns > 0)
        g_string_append_printf(text, ", guest paused for %.3f s (%.1f%%)",
                               summary_seconds(totals->paused_ns),
                               percent_of(totals->paused_ns, totals->elapsed_ns));
    else
        g_string_append(text, ", guest never paused");
}

static void describe_guest_clock(GArray *lines, const Profile *profile)
{
    const RecordingClock *clock = &profile->setup.clock;
    GString *text =
        add_line(lines, "Clock", false, "the guest's: %.3f s at %" PRIu32 " ns an instruction",
                 timing_guest_seconds(profile), clock->instruction_ns);
    if (clock->nominal)
        g_string_append_printf(text, ", a nominal figure as %s",
                               clock->icount ? "shift=auto changes it" : "QEMU has no -icount");
    const char *idle = "idle time is measured by the host's clock, which a halted guest's follows";
    if (clock->without_idle)
        idle = clock->nominal ? "idle time is not measured, as it has no length in instructions"
                              : "idle time is not measured, as -icount sleep=off skips it";
    add_line(lines, "", false, "%s", idle);
}

static void describe_clock(GArray *lines, const Selection *selection)
{
    const Profile *profile = selection->profile;
    if (profile_by_guest_clock(profile)) {
        describe_guest_clock(lines, profile);
        return;
    }
    uint64_t stolen = selection->counts.kinds[SAMPLE_STOLEN];
    uint64_t ticks = counts_ticks(&selection->counts) - selection->counts.kinds[SAMPLE_PARKED];
    GString *text =
        add_line(lines, "Clock", stolen > ticks / 10, "the host's, for idle time too; ");
    if (profile->setup.clock.sees_stolen || stolen > 0)
        g_string_append_printf(text, "%.1f%% stolen by the host, and not counted",
                               percent_of(stolen, ticks));
    else
        g_string_append(text, "stolen time is not known, and counts as the guest's");
    if (profile->setup.clock.icount)
        add_line(lines, "", true,
                 "under -icount, these shares are QEMU's cost and not the guest's time");
}

static void describe_workload(GArray *lines, const Profile *profile)
{
    Workload workload = workload_of(profile);
    if (workload.runs == 0)
        return;
    GString *text = add_line(lines, "Workload", false, "%.3f s from start to stop",
                             summary_seconds(workload.length_ns) / workload.runs);
    if (workload.runs > 1)
        g_string_append_printf(text, ", on average over %" PRIu32 " runs", workload.runs);
    double stolen = summary_seconds(workload.length_ns) * timing_stolen_share(profile);
    if (stolen / workload.runs >= 0.0005)
        g_string_append_printf(text, ", of which %.3f s stolen", stolen / workload.runs);
}

static void describe_drift(GArray *lines, const Selection *selection)
{
    const Profile *profile = selection->profile;
    if (drift_of(profile) == DRIFT_NONE)
        return;
    GString *text = add_line(lines, "Drift", true, "%s", drift_warning(profile));
    if (selection->suspect > 0)
        g_string_append_printf(text, "; %.1f%% were taken at one",
                               percent_of(selection->suspect, selection->counts.selected));
    g_autofree char *cure = advice_on_drift(profile);
    add_line(lines, "", true, "cure: %s", cure);
}

// A plugin can read the privilege from QEMU 9.0 on.
static void describe_counts(GArray *lines, const Selection *selection)
{
    QemuVersion version = selection->profile->setup.qemu_version;
    uint64_t total = counts_total(&selection->counts);
    uint64_t user = selection->counts.kinds[SAMPLE_USER];
    GString *text = add_line(lines, "Executed", false, "%" PRIu64 " instructions", total);
    if (version.text && !qemu_version_at_least(version, 9, 0))
        g_string_append(text, "; this QEMU does not tell kernel from user");
    else
        g_string_append_printf(text, ": %" PRIu64 " kernel (%.1f%%), %" PRIu64 " user (%.1f%%)",
                               total - user, percent_of(total - user, total), user,
                               percent_of(user, total));
}

static void describe_calls(GArray *lines, const Selection *selection)
{
    const Profile *profile = selection->profile;
    uint64_t calls = 0;
    uint64_t instructions = 0;
    SampleCounts times = {0};
    for (size_t i = 0; i < profile->sample_count; i++) {
        const ProfileSample *sample = &profile->samples[i];
        if (!filter_has_time(selection->filter, sample->time_ns) ||
            !filter_has_cpu(selection->filter, sample->cpu))
            continue;
        calls += profile->calls[i];
        instructions += profile->more_values[VALUE_INSTRUCTIONS][i];
        times.kinds[selection_kind(selection, sample)] += profile_own_weight(profile, i);
    }
    add_line(lines, "Executed", false, "%" PRIu64 " calls, %" PRIu64 " instructions", calls,
             instructions);
    add_line(lines, "Time", false, "%s kernel, %s user, %s idle",
             summary_duration((double)counts_kernel(&times)).text,
             summary_duration((double)times.kinds[SAMPLE_USER]).text,
             summary_duration((double)times.kinds[SAMPLE_IDLE]).text);
    if (!profile_by_guest_clock(profile) && profile_metric(profile) == METRIC_TIME)
        add_line(lines, "", false,
                 "with the plugin's own time for each call, so short functions weigh too much");
}

// The shadow stack knows the privilege only as far as its QEMU shows it.
static void describe_privilege(GArray *lines, const Profile *profile)
{
    const Arch *arch = arch_by_name(profile->setup.arch);
    bool shadowed = profile_is_summed(profile) || g_str_equal(profile->setup.sampler, "shadow");
    if (shadowed && arch && !arch->old_env_tells_user &&
        !qemu_version_at_least(profile->setup.qemu_version, 9, 0))
        add_line(lines, "", false, "this QEMU does not tell kernel from user");
}

static void describe_samples(GArray *lines, const Selection *selection)
{
    const SampleCounts *counts = &selection->counts;
    uint64_t total = counts_total(counts);
    uint64_t lost = selection->profile->totals.lost_samples;
    uint64_t missed = counts->kinds[SAMPLE_MISSED];
    const struct {
        const char *name;
        uint64_t weight;
    } kinds[] = {
        {"kernel", counts_kernel(counts)},
        {"user", counts->kinds[SAMPLE_USER]},
        {"idle", counts->kinds[SAMPLE_IDLE]},
    };
    GString *text = add_line(lines, "Samples", lost > total / 100 || missed > total / 10,
                             "%" PRIu64 ":", total);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        g_string_append_printf(text, "%s %" PRIu64 " %s (%.1f%%)", i ? "," : "", kinds[i].weight,
                               kinds[i].name, percent_of(kinds[i].weight, total));
    g_string_append_printf(text, "; %" PRIu64 " lost", lost);
    if (missed > 0)
        g_string_append_printf(text, ", %" PRIu64 " missed", missed);

    if (counts->kinds[SAMPLE_STUCK] > 0)
        add_line(lines, "", true,
                 "%" PRIu64 " of the kernel's are stuck: halted with interrupts off",
                 counts->kinds[SAMPLE_STUCK]);
}

static void describe_waits(GArray *lines, const Selection *selection)
{
    const Profile *profile = selection->profile;
    double sums[SPAN_PREEMPTED + 2] = {0};
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (selection->sample_frames[i] != SELECTION_ROOT)
            sums[profile->samples[i].ends_run] += (double)profile_weight(profile, i);
    }
    GString *text = add_line(lines, "Threads", false, "%s blocked, %s preempted",
                             summary_duration(sums[SPAN_BLOCKED + 1]).text,
                             summary_duration(sums[SPAN_PREEMPTED + 1]).text);
    if (profile->weighing == WALL)
        g_string_append_printf(text, ", %s on a vCPU", summary_duration(sums[0]).text);
    g_string_append(text, "; by the host's clock, with stolen time");
    if (profile->sleepers)
        add_line(lines, "", false, "%" PRIu32 " more waited throughout; --idle shows them",
                 profile->sleepers);
}

static void describe_cpus(GArray *lines, const Selection *selection)
{
    uint32_t ran = 0;
    g_autoptr(GString) parked = g_string_new(NULL);
    for (uint32_t cpu = 0; cpu < selection->profile->cpu_count; cpu++) {
        ran += counts_total(&selection->cpus[cpu]) > 0;
        if (counts_stayed_parked(&selection->cpus[cpu]))
            g_string_append_printf(parked, "%s%" PRIu32, parked->len ? ", " : "", cpu);
    }
    if (ran <= 1 && parked->len == 0)
        return;
    GString *text = add_line(lines, "vCPUs", false, "%" PRIu32 " ran", ran);
    if (parked->len > 0)
        g_string_append_printf(text, "; parked in firmware, and not counted: vCPU %s", parked->str);
}

static void describe_images(GArray *lines, const Profile *profile)
{
    for (uint32_t i = 0; i < profile->image_count; i++) {
        const ImageInfo *image = &profile->images[i];
        GString *text = add_line(lines, i == 0 ? "Images" : "", !image->placed, "%s", image->path);
        g_autofree char *offset = summary_offset(profile->setup.arch, image->offset);
        if (image->placed)
            g_string_append_printf(text, " at offset %s", offset);
        else
            g_string_append(text, " was not found running");
    }
}

// Rounds toward the middle, so that neither 0.0% nor 100.0% is said unless it is exact.
static double honest_percent(uint64_t part, uint64_t whole)
{
    double percent = percent_of(part, whole);
    return part == 0 || part == whole ? percent : CLAMP(percent, 0.1, 99.9);
}

static void describe_stacks(GArray *lines, const Selection *selection)
{
    uint64_t walked = selection_walked(selection);
    const char *arch = selection->profile->setup.arch;
    if (walked == 0) {
        if (!arch_by_name(arch)) {
            add_line(lines, "Stacks", false, "none, since qprof cannot read %s's registers", arch);
            add_line(
                lines, "", false,
                "so user code counts as the kernel's, and a halt that QEMU does not report too");
        } else if (selection->counts.selected > 0)
            add_line(lines, "Stacks", false, "not recorded");
        return;
    }
    GString *text = add_line(lines, "Stacks", advice_stacks_are_poor(selection), "%.1f%% whole",
                             honest_percent(selection->ends[STACK_WHOLE], walked));
    const char *separator = "; cut: ";
    for (StackEnd end = 0; end < STACK_END_COUNT; end++) {
        if (!stack_end_is_cut(end) || selection->ends[end] == 0)
            continue;
        g_string_append_printf(text, "%s%.1f%% %s", separator,
                               honest_percent(selection->ends[end], walked),
                               stack_ends[end].reason);
        separator = ", ";
    }
    g_autofree char *cure = advice_on_stacks(selection);
    if (cure)
        add_line(lines, "", true, "%s", cure);
}

static void describe_selection(GArray *lines, const Selection *selection)
{
    const Filter *filter = selection->filter;
    uint64_t selected = selection->counts.selected;
    uint64_t total = counts_total(&selection->counts);
    bool bounded = filter->cpus || filter->from_ns || filter->to_ns;
    g_autofree char *tasks = task_filter_describe(filter);
    if (tasks)
        add_line(lines, "Only", false, "%s", tasks);
    if (selected == 0 || (selected == total && !bounded))
        return;
    bool only_idle_left_out =
        !filter->idle && selected == total - selection->counts.kinds[SAMPLE_IDLE];
    g_autofree char *amount =
        profile_metric(selection->profile) == METRIC_TIME
            ? g_strdup(summary_duration((double)selected).text)
            : g_strdup_printf("%" PRIu64 " %s", selected, summary_unit(selection->profile));
    add_line(lines, "Shown", false, "shares of the %s that %s", amount,
             only_idle_left_out && !bounded ? "are not idle" : "pass the filters");
}

static void summary_line_clear(gpointer line)
{
    g_string_free(((SummaryLine *)line)->text, true);
}

GArray *summary_lines(const Selection *selection)
{
    GArray *lines = g_array_new(false, false, sizeof(SummaryLine));
    g_array_set_clear_func(lines, summary_line_clear);
    describe_recording(lines, selection->profile);
    describe_sampler(lines, selection->profile);
    if (profile_counts_instructions(selection->profile)) {
        describe_counts(lines, selection);
    } else if (selection->profile->weighing != ON_CPU) {
        describe_waits(lines, selection);
    } else {
        if (!profile_is_exact(selection->profile))
            describe_clock(lines, selection);
        (profile_has_calls(selection->profile) ? describe_calls : describe_samples)(lines,
                                                                                    selection);
        describe_privilege(lines, selection->profile);
    }
    describe_workload(lines, selection->profile);
    if (selection->profile->weighing == ON_CPU)
        describe_cpus(lines, selection);
    describe_images(lines, selection->profile);
    describe_stacks(lines, selection);
    describe_drift(lines, selection);
    describe_selection(lines, selection);
    return lines;
}

const char *summary_why_empty(const Selection *selection)
{
    const SampleCounts *counts = &selection->counts;
    if (selection->profile->sample_count == 0)
        return "The recording holds no samples.";
    if (selection->profile->weighing == OFF_CPU && counts_total(counts) == 0)
        return selection->profile->sleepers
                   ? "No thread that ran had to wait; --idle shows those that never ran."
                   : "No thread was seen to leave its vCPU and wait.";
    if (counts_stayed_parked(counts))
        return "No vCPU ran: they stayed parked in firmware.";
    if (counts_total(counts) > 0 && counts_total(counts) == counts->kinds[SAMPLE_IDLE] &&
        !selection->filter->idle)
        return "The guest was idle throughout; --idle shows where it waited.";
    return "No sample passes the filters.";
}

char *summary_explain_empty(const Selection *selection)
{
    g_autoptr(GError) error = NULL;
    if (selection->profile->sample_count == 0 || task_filter_check(selection, false, &error))
        return g_strdup(summary_why_empty(selection));
    return g_strconcat(error->message, ".", NULL);
}

void summary_add_advice(json_object *root, const Selection *selection)
{
    const Profile *profile = selection->profile;
    json_object *warnings = json_add_array(root, "warnings");
    for (uint32_t i = 0; i < profile->warning_count; i++)
        json_add_text(warnings, NULL, profile->warnings[i]);

    g_auto(GStrv) hints = advice_on_names(selection);
    json_add_texts(root, "hints", (const char *const *)hints);
}

void summary_add_stack(json_object *object, const Selection *selection, uint32_t frame)
{
    g_autoptr(GPtrArray) names = selection_stack_names(selection, frame);
    json_object *stack = json_add_array(object, "stack");
    for (guint i = 0; i < names->len; i++)
        json_add_text(stack, NULL, names->pdata[i]);
}
