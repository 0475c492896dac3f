#include "view/console_output.h"

#include "base/clock.h"
#include "base/compare.h"
#include "profile/numbering.h"
#include "tasks/waits.h"
#include "view/summary.h"

#define FUNCTION_COLUMNS 28

// From one line to the next.
typedef struct {
    uint64_t ns;
    const ProfileMark *line;
    uint64_t weight;   // of the selected samples, and the idle ones
    uint32_t function; // whose own part of that is the largest
    uint64_t its_weight;
} Gap;

static int compare_longest_first(const void *left, const void *right)
{
    return compare_leading_u64(right, left);
}

static int compare_lines(const void *left, const void *right)
{
    const ProfileMark *a = ((const Gap *)left)->line;
    const ProfileMark *b = ((const Gap *)right)->line;
    return (a > b) - (a < b);
}

// The last gap that begins by then; NULL if there is none.
static Gap *gap_at(const GArray *gaps, int64_t time_ns)
{
    Gap *all = (Gap *)gaps->data;
    guint after = 0;
    for (guint end = gaps->len; after < end;) {
        guint middle = (after + end) / 2;
        if (all[middle].line->time_ns <= time_ns)
            after = middle + 1;
        else
            end = middle;
    }
    return after ? &all[after - 1] : NULL;
}

// Sums of calls and counts of instructions are dated too roughly.
static void find_busiest(const Selection *selection, const GArray *gaps)
{
    const Profile *profile = selection->profile;
    g_autoptr(Numbering) sums = numbering_new();
    for (size_t i = 0; i < profile->sample_count && profile->setup.event == EVENT_TIME; i++) {
        const ProfileSample *sample = &profile->samples[i];
        uint32_t frame = selection->sample_frames[i];
        bool idle = selection_kind(selection, sample) == SAMPLE_IDLE &&
                    filter_has_cpu(selection->filter, sample->cpu) &&
                    filter_has_time(selection->filter, sample->time_ns);
        Gap *gap = idle || frame != SELECTION_ROOT ? gap_at(gaps, sample->time_ns) : NULL;
        if (!gap)
            continue;
        uint32_t function =
            frame == SELECTION_ROOT ? selection->idle_function : selection->frames[frame].function;
        Numbered *sum = numbering_get(sums, (Key){{(uintptr_t)gap, function}}, NULL);
        sum->weight += profile_weight(profile, i);
        gap->weight += profile_weight(profile, i);
        if (sum->weight > gap->its_weight) {
            gap->function = function;
            gap->its_weight = sum->weight;
        }
    }
}

static GArray *list_gaps(const Selection *selection, uint32_t limit, guint *omitted)
{
    const Profile *profile = selection->profile;
    GArray *gaps = g_array_new(false, false, sizeof(Gap));
    int64_t end_ns = waits_end_ns(profile);
    for (uint32_t i = 0; i < profile->console_count; i++) {
        const ProfileMark *line = &profile->console[i];
        int64_t next_ns = i + 1 < profile->console_count ? line[1].time_ns : end_ns;
        if (console_shows(selection, i))
            g_array_append_val(gaps, ((Gap){MAX(next_ns - line->time_ns, 0), line}));
    }
    find_busiest(selection, gaps);
    *omitted = limit && limit < gaps->len ? gaps->len - limit : 0;
    g_array_sort(gaps, compare_longest_first);
    g_array_set_size(gaps, gaps->len - *omitted);
    g_array_sort(gaps, compare_lines);
    return gaps;
}

// As --time takes it.
static char *time_of(const Gap *gap)
{
    int64_t from_us = gap->line->time_ns / NS_PER_US;
    int64_t to_us = (gap->line->time_ns + (int64_t)gap->ns) / NS_PER_US + 1;
    return g_strdup_printf("%.6f,%.6f", summary_seconds(from_us * NS_PER_US),
                           summary_seconds(to_us * NS_PER_US));
}

void console_text(const Selection *selection, const DisplayNames *names, uint32_t limit,
                  GString *out)
{
    guint omitted;
    g_autoptr(GArray) gaps = list_gaps(selection, limit, &omitted);
    if (gaps->len == 0) {
        g_string_append(out, selection->profile->console_count
                                 ? "No line of the console passes the filters.\n"
                                 : "The recording has no console lines. It keeps those that a "
                                   "COMMAND prints, or those of --watch FILE.\n");
        return;
    }
    g_string_append_printf(out, "%12s  %9s  %-*s  Line\n", "At", "Then", FUNCTION_COLUMNS + 5,
                           "Mostly in");
    const Gap *longest = (const Gap *)gaps->data;
    for (guint i = 0; i < gaps->len; i++) {
        const Gap *gap = &g_array_index(gaps, Gap, i);
        g_autofree char *busiest =
            gap->weight ? g_strdup_printf("%3.0f%% %s", percent_of(gap->its_weight, gap->weight),
                                          display_names_get(names, gap->function))
                        : g_strdup("");
        g_string_append_printf(
            out, "%10.6f s  %9s  %-*s  %s\n", summary_seconds(gap->line->time_ns),
            summary_duration((double)gap->ns).text, FUNCTION_COLUMNS + 5, busiest, gap->line->name);
        longest = gap->ns > longest->ns ? gap : longest;
    }
    if (omitted)
        g_string_append_printf(out, "%u more with shorter gaps; --limit 0 shows all\n", omitted);
    g_autofree char *time = time_of(longest);
    g_string_append_printf(out, "\nTo see the longest gap: qprof report --tree --idle --time %s\n",
                           time);
}

void console_json(const Selection *selection, uint32_t limit, json_object *array)
{
    g_autoptr(GArray) gaps = list_gaps(selection, limit, &(guint){0});
    for (guint i = 0; i < gaps->len; i++) {
        const Gap *gap = &g_array_index(gaps, Gap, i);
        g_autofree char *time = time_of(gap);
        json_object *object = json_add_object(array, NULL);
        json_add_real(object, "seconds", summary_seconds(gap->line->time_ns));
        json_add_text(object, "text", gap->line->name);
        json_add_count(object, "gap_ns", gap->ns);
        json_add_text(object, "time", time);
        json_add_text(object, "busiest",
                      gap->weight ? selection_function(selection, gap->function)->name : NULL);
    }
}
