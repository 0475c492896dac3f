// The lines above every page: the sampler, each vCPU's load, and what to be careful of.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cmd/top/display.h"
#include "cmd/top/pages.h"
#include "selection/task_filter.h"
#include "selection/timing.h"
#include "view/summary.h"

#define METER_COLUMNS 38
#define METER_TEXT_COLUMNS 16 // all but the bar
#define MAX_CAUTIONS 2

static void add_status(Page *page, const Scene *scene, const char *state)
{
    const Profile *profile = scene->selection->profile;
    const RecordingTotals *totals = &profile->totals;
    g_autoptr(GString) line = g_string_new(BOLD "qprof top  " PLAIN);
    if (state)
        g_string_append_printf(line, YELLOW "[%s]  " PLAIN, state);
    g_string_append_printf(line, "%s sampler, %.0f Hz, last %.1f s", profile->setup.sampler,
                           timing_rate(profile), summary_seconds(totals->elapsed_ns));
    if (totals->paused_ns > 0)
        g_string_append_printf(line, ", guest held %.1f%%",
                               percent_of(totals->paused_ns, totals->elapsed_ns));
    if (profile_by_guest_clock(profile))
        g_string_append(line, ", by the guest's clock");
    else if (timing_stolen_share(profile) >= 0.005)
        g_string_append_printf(line, ", %.0f%% stolen", 100 * timing_stolen_share(profile));
    g_string_append_printf(line, DIM "  %s", profile->setup.arch);
    if (profile->setup.qemu_version.text)
        g_string_append_printf(line, ", QEMU %s", profile->setup.qemu_version.text);
    page_add(page, NULL, "%s", line->str);
}

static void add_counts(Page *page, const Scene *scene)
{
    static const char *const modes[] = {[FILTER_MODE_ALL] = "",
                                        [FILTER_MODE_KERNEL] = "  kernel only",
                                        [FILTER_MODE_USER] = "  user only"};
    const SampleCounts *counts = &scene->selection->counts;
    const Filter *filter = scene->selection->filter;
    uint64_t total = counts_total(counts);
    g_autofree char *tasks = task_filter_describe(filter);
    page_add(page, NULL,
             "%" PRIu64 " samples: " RED "%.1f%% kernel" PLAIN ", " GREEN "%.1f%% user" PLAIN
             ", %.1f%% idle" CYAN "%s%s%s%s%s%s",
             total, percent_of(counts_kernel(counts), total),
             percent_of(counts->kinds[SAMPLE_USER], total),
             percent_of(counts->kinds[SAMPLE_IDLE], total), tasks ? "  " : "", tasks ? tasks : "",
             modes[filter->mode], filter->idle ? "  with idle" : "",
             filter->inlines ? "  with inlined" : "",
             filter->focus || filter->ignore || filter->hide ? "  filtered by flags" : "");
}

static void put_meter(GString *line, uint32_t cpu, const SampleCounts *counts, int cells)
{
    uint64_t total = counts_total(counts);
    double busy = percent_of(total - counts->kinds[SAMPLE_IDLE], total);
    long kernel_cells = lround(percent_of(counts_kernel(counts), total) * cells / 100);
    long busy_cells = lround(busy * cells / 100);
    g_string_append_printf(line, CYAN "cpu%-3" PRIu32 PLAIN "[", cpu);
    for (int cell = 0; cell < cells; cell++) {
        const char *beyond_kernel = cell < busy_cells ? GREEN "+" : " ";
        g_string_append(line, cell < kernel_cells ? RED "|" : beyond_kernel);
    }
    if (counts_stayed_parked(counts))
        g_string_append(line, DIM "parked");
    else if (counts->kinds[SAMPLE_STUCK] > total / 2)
        g_string_append(line, YELLOW " stuck");
    else
        g_string_append_printf(line, PLAIN "%5.0f%%", busy);
    g_string_append(line, PLAIN "]  ");
}

// Meters shrink to fit the rows, and those that still do not fit are counted.
static void add_meters(Page *page, const Scene *scene, int height)
{
    const Selection *selection = scene->selection;
    g_autoptr(GArray) cpus = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t cpu = 0; cpu < selection->profile->cpu_count; cpu++) {
        if (filter_has_cpu(selection->filter, cpu))
            g_array_append_val(cpus, cpu);
    }
    int count = (int)cpus->len;
    if (count == 0 || height < 1)
        return;
    int across = MAX(scene->width / METER_COLUMNS, (count + height - 1) / height);
    across = MAX(MIN(across, scene->width / METER_TEXT_COLUMNS), 1);
    int shown = count <= across * height ? count : across * height - 1;
    int cells = MAX(scene->width / across - METER_TEXT_COLUMNS, 0);
    g_autoptr(GString) line = g_string_new(NULL);
    for (int i = 0; i < shown; i++) {
        uint32_t cpu = g_array_index(cpus, uint32_t, i);
        put_meter(line, cpu, &selection->cpus[cpu], cells);
        if ((i + 1) % across == 0 || i + 1 == count) {
            page_add(page, NULL, "%s", line->str);
            g_string_truncate(line, 0);
        }
    }
    if (shown < count)
        page_add(page, NULL, "%s" DIM "%d more vCPUs", line->str, count - shown);
}

// One line of each, whose end says where the rest is.
static void add_caution(GPtrArray *cautions, int width, const char *topic, const char *text)
{
    static const char more[] = "... (i)";
    g_autofree char *whole = g_strdup_printf("%s: %s", topic, text);
    g_strdelimit(whole, "\n", ' ');
    bool fits = g_utf8_strlen(whole, -1) <= width;
    if (!fits)
        *g_utf8_offset_to_pointer(whole, MAX(width - (int)strlen(more), 0)) = '\0';
    g_ptr_array_add(cautions, g_strconcat(whole, fits ? "" : more, NULL));
}

static GPtrArray *cautions_new(const Scene *scene)
{
    const Profile *profile = scene->selection->profile;
    GPtrArray *cautions = g_ptr_array_new_with_free_func(g_free);
    if (profile->sample_count == 0)
        return cautions;
    for (uint32_t i = 0; i < profile->warning_count; i++)
        add_caution(cautions, scene->width, "Warning", profile->warnings[i]);
    g_auto(GStrv) filters = filter_stack_warnings(scene->selection->filter, profile);
    for (char **warning = filters; *warning; warning++)
        add_caution(cautions, scene->width, "Warning", *warning);
    g_autoptr(GArray) lines = summary_lines(scene->selection);
    for (guint i = 0; i < lines->len; i++) {
        const SummaryLine *line = &g_array_index(lines, SummaryLine, i);
        if (line->caution && *line->topic)
            add_caution(cautions, scene->width, line->topic, line->text->str);
    }
    return cautions;
}

void page_header(Page *page, const Scene *scene, const char *state, int height)
{
    if (height >= 1)
        add_status(page, scene, state);
    g_autoptr(GPtrArray) cautions = cautions_new(scene);
    // On a short screen, a warning outranks the load.
    int caution_rows = MIN((int)cautions->len, MIN(MAX_CAUTIONS, height / 2));
    if (height - caution_rows >= 3)
        add_counts(page, scene);
    add_meters(page, scene, height - caution_rows - (int)page->rows->len);
    for (int i = 0; i < caution_rows; i++)
        page_add(page, NULL, YELLOW "%s", (const char *)cautions->pdata[i]);
}
