// The Firefox Profiler's Gecko format, with a thread for each track. Version 24 is what the
// viewer's own importers write, so it will go on being read.
#include <inttypes.h>

#include "base/clock.h"
#include "export/terms.h"
#include "profile/numbering.h"
#include "tasks/waits.h"
#include "view/console_output.h"

// The categories are those of CodeKind, and then this one.
#define CATEGORY_IDLE (CODE_OTHER + 1)
// The format has no weights, so a wait becomes as many samples as it lasts intervals.
#define MIN_WAIT_INTERVAL_NS (100 * NS_PER_US)
#define FEWEST_WAIT_SAMPLES 10000
#define MOST_WAIT_SAMPLES 1000000
#define WAIT_SAMPLES_A_RECORD 20

typedef struct {
    const Selection *selection;
    FILE *out;
    const Track *track;
    int64_t interval_ns;
    bool has_console;     // only the first has
    Numbering *stacks;    // by frame of the selection, and whether an idle sample ends there
    Numbering *frames;    // by function, line and category
    Numbering *functions; // their strings follow those of the marks, and "console"
} Thread;

static void write_milliseconds(int64_t ns, FILE *out)
{
    uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    fprintf(out, "%s%" PRIu64 ".%06" PRIu64, ns < 0 ? "-" : "", size / NS_PER_MS, size % NS_PER_MS);
}

static uint32_t stack_number(const Thread *thread, uint32_t frame)
{
    return numbering_get(thread->stacks, (Key){{frame}}, NULL)->number;
}

// The viewer takes a sample's category from its innermost frame.
static Key stack_of_sample(const Thread *thread, uint32_t sample)
{
    const Selection *selection = thread->selection;
    return (Key){{selection->sample_frames[sample],
                  selection->profile->samples[sample].kind == SAMPLE_IDLE}};
}

static int compare_frames(gconstpointer left, gconstpointer right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

// Callers must come first, as they do in the selection. An idle sample's last frame calls nothing,
// so it is numbered when the sample is written.
static void number_stacks(const Thread *thread)
{
    const Selection *selection = thread->selection;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) used = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = 0; i < thread->track->sample_count; i++) {
        Key key = stack_of_sample(thread, thread->track->samples[i]);
        uint32_t frame = key.parts[1] ? selection->frames[key.parts[0]].caller : key.parts[0];
        while (frame != SELECTION_ROOT && g_hash_table_add(seen, GUINT_TO_POINTER(frame))) {
            g_array_append_val(used, frame);
            frame = selection->frames[frame].caller;
        }
    }
    g_array_sort(used, compare_frames);
    for (guint i = 0; i < used->len; i++)
        stack_number(thread, g_array_index(used, uint32_t, i));
}

static int64_t interval_ns(const Selection *selection)
{
    if (selection->profile->weighing == ON_CPU)
        return MAX(export_period_ns(selection->profile), 1);
    uint64_t count = CLAMP(selection->profile->sample_count * WAIT_SAMPLES_A_RECORD,
                           FEWEST_WAIT_SAMPLES, MOST_WAIT_SAMPLES);
    return MAX((int64_t)(selection->counts.selected / count), MIN_WAIT_INTERVAL_NS);
}

static void write_samples(const Thread *thread)
{
    const Profile *profile = thread->selection->profile;
    FILE *out = thread->out;
    fputs("\"samples\":{\"schema\":{\"stack\":0,\"time\":1,\"responsiveness\":2},\"data\":[", out);
    int64_t interval = thread->interval_ns;
    int64_t owed_ns = interval / 2;
    int64_t time_ns = 0;
    const char *separator = "";
    for (uint32_t i = 0; i < thread->track->sample_count; i++) {
        uint32_t sample = thread->track->samples[i];
        uint32_t stack =
            numbering_get(thread->stacks, stack_of_sample(thread, sample), NULL)->number;
        bool weighted = profile->weighing != ON_CPU;
        time_ns = MAX(profile->samples[sample].time_ns, weighted ? time_ns : 0);
        owed_ns +=
            weighted ? (int64_t)MIN(profile_weight(profile, sample), INT64_MAX / 4) : interval;
        for (; owed_ns >= interval; owed_ns -= interval, time_ns += interval, separator = ",") {
            fprintf(out, "%s[%" PRIu32 ",", separator, stack);
            write_milliseconds(time_ns, out);
            fputs(",0]", out);
        }
    }
    fputs("]},\n", out);
}

static void write_stacks(const Thread *thread)
{
    FILE *out = thread->out;
    fputs("\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[", out);
    for (uint32_t i = 0; i < numbering_count(thread->stacks); i++) {
        Key stack = numbering_at(thread->stacks, i)->key;
        const SelectionFrame *frame = &thread->selection->frames[stack.parts[0]];
        fputs(i ? ",[" : "[", out);
        if (frame->caller == SELECTION_ROOT)
            fputs("null", out);
        else
            fprintf(out, "%" PRIu32, stack_number(thread, frame->caller));
        Key key = {{frame->function, frame->line,
                    stack.parts[1] ? CATEGORY_IDLE : export_code_kind(frame)}};
        fprintf(out, ",%" PRIu32 "]", numbering_get(thread->frames, key, NULL)->number);
    }
    fputs("]},\n", out);
}

static void write_frames(const Thread *thread)
{
    FILE *out = thread->out;
    fputs("\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,"
          "\"implementation\":3,\"optimizations\":4,\"line\":5,\"column\":6,\"category\":7,"
          "\"subcategory\":8},\"data\":[",
          out);
    for (uint32_t i = 0; i < numbering_count(thread->frames); i++) {
        const uint64_t *parts = numbering_at(thread->frames, i)->key.parts;
        uint32_t string = thread->selection->profile->mark_count + 1 +
                          numbering_get(thread->functions, (Key){{parts[0]}}, NULL)->number;
        fprintf(out, "%s[%" PRIu32 ",false,0,null,null,", i ? "," : "", string);
        if (parts[1])
            fprintf(out, "%" PRIu64, parts[1]);
        else
            fputs("null", out);
        fprintf(out, ",null,%" PRIu64 ",0]", parts[2]);
    }
    fputs("]},\n", out);
}

static void write_marks(const Thread *thread)
{
    const Selection *selection = thread->selection;
    FILE *out = thread->out;
    fputs("\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,\"phase\":3,"
          "\"category\":4,\"data\":5},\"data\":[",
          out);
    const char *separator = "";
    for (uint32_t i = 0; i < selection->profile->mark_count; i++) {
        int64_t time_ns = selection->profile->marks[i].time_ns;
        if (!filter_has_time(selection->filter, time_ns))
            continue;
        fprintf(out, "%s[%" PRIu32 ",", separator, i);
        write_milliseconds(time_ns, out);
        fprintf(out, ",null,0,%d,{\"type\":\"Mark\"}]", CODE_OTHER);
        separator = ",";
    }
    for (uint32_t i = 0; i < selection->profile->console_count && thread->has_console; i++) {
        if (!console_shows(selection, i))
            continue;
        fprintf(out, "%s[%" PRIu32 ",", separator, selection->profile->mark_count);
        write_milliseconds(selection->profile->console[i].time_ns, out);
        fprintf(out, ",null,0,%d,{\"type\":\"Console\",\"text\":", CODE_OTHER);
        export_json_string(selection->profile->console[i].name, out);
        fputs("}]", out);
        separator = ",";
    }
    fputs("]},\n", out);
}

static void write_strings(const Thread *thread)
{
    const Selection *selection = thread->selection;
    FILE *out = thread->out;
    fputs("\"stringTable\":[", out);
    for (uint32_t i = 0; i < selection->profile->mark_count; i++) {
        export_json_string(selection->profile->marks[i].name, out);
        fputc(',', out);
    }
    fputs("\"console\"", out);
    for (uint32_t i = 0; i < numbering_count(thread->functions); i++) {
        uint32_t function = (uint32_t)numbering_at(thread->functions, i)->key.parts[0];
        // The viewer takes this string apart. With the suffix, no name passes for an address or
        // for a place in a script.
        g_autofree char *image = g_strdup(export_image_name(selection, function));
        g_autofree char *text =
            g_strdup_printf("%s (in %s)", selection_function(selection, function)->name,
                            g_strdelimit(image, "()", '_'));
        fputc(',', out);
        export_json_string(text, out);
    }
    fputc(']', out);
}

// The viewer knows a process by its id alone, but an exec keeps the id, and a guest may reuse one.
// The second owner of 81 is therefore "81.1".
static void write_id(const char *key, const TrackOwner *owner, uintptr_t identity,
                     Numbering *owners, FILE *out)
{
    bool added;
    Key own = {{owner->id, identity}};
    numbering_get(owners, own, &added);
    if (added) {
        uint32_t earlier = numbering_get(owners, (Key){{owner->id}}, NULL)->value++;
        numbering_get(owners, own, NULL)->value = earlier;
    }
    uint32_t earlier = numbering_get(owners, own, NULL)->value;
    if (earlier)
        fprintf(out, ",\"%s\":\"%" PRIu64 ".%" PRIu32 "\"", key, owner->id, earlier);
    else
        fprintf(out, ",\"%s\":%" PRIu64, key, owner->id);
}

static void write_owners(const Track *track, Numbering *pids, Numbering *tids, FILE *out)
{
    g_autofree char *name = track_name(track, true);
    fputs("\"name\":", out);
    export_json_string(name, out);
    fputs(",\"processName\":", out);
    export_json_string(track->process.name, out);
    write_id("pid", &track->process, (uintptr_t)track->process.name, pids, out);
    write_id("tid", &track->thread, (uintptr_t)track, tids, out);
}

static void write_tables(const Selection *selection, const Track *track, int64_t interval,
                         bool first, FILE *out)
{
    g_autoptr(Numbering) stacks = numbering_new();
    g_autoptr(Numbering) frames = numbering_new();
    g_autoptr(Numbering) functions = numbering_new();
    Thread thread = {selection, out, track, interval, first, stacks, frames, functions};
    number_stacks(&thread);
    write_samples(&thread);
    write_stacks(&thread);
    write_frames(&thread);
    write_marks(&thread);
    write_strings(&thread);
}

// Left to itself, the viewer would end at the outermost samples, and hide the marks beyond them.
static void write_span(const Selection *selection, int64_t period_ns, FILE *out)
{
    const Profile *profile = selection->profile;
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = INT64_MIN;
    for (size_t i = 0; i < profile->sample_count + profile->mark_count; i++) {
        int64_t time_ns = i < profile->mark_count
                              ? profile->marks[i].time_ns
                              : profile->samples[i - profile->mark_count].time_ns;
        if (filter_has_time(selection->filter, time_ns)) {
            first_ns = MIN(first_ns, time_ns);
            last_ns = MAX(last_ns, time_ns);
        }
    }
    if (first_ns > last_ns)
        return;
    if (profile->weighing != ON_CPU)
        last_ns = MAX(last_ns,
                      selection->filter->to_ns ? selection->filter->to_ns : waits_end_ns(profile));
    fputs(",\"profilingStartTime\":", out);
    write_milliseconds(first_ns, out);
    fputs(",\"profilingEndTime\":", out);
    write_milliseconds(MIN(last_ns, INT64_MAX - period_ns) + period_ns, out);
}

static void write_meta(const Selection *selection, int64_t interval, FILE *out)
{
    const Profile *profile = selection->profile;
    fputs("\"meta\":{\"version\":24,\"interval\":", out);
    write_milliseconds(interval, out);
    write_span(selection, interval, out);
    fprintf(out,
            ",\"startTime\":%" PRId64 ",\"shutdownTime\":null,\"processType\":0,"
            "\"product\":\"qprof\",\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,\"asyncstack\":0,"
            "\"presymbolicated\":true,\"categories\":["
            "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"User\",\"color\":\"blue\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"Inlined\",\"color\":\"green\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"Idle\",\"color\":\"transparent\",\"subcategories\":[\"Other\"]}],"
            "\"markerSchema\":[{\"name\":\"Mark\",\"data\":[],"
            "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"]},"
            "{\"name\":\"Console\",\"tableLabel\":\"{marker.data.text}\","
            "\"data\":[{\"key\":\"text\",\"label\":\"Line\",\"format\":\"string\",\"searchable\":"
            "true}],"
            "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"]}]},\n",
            profile->start_unix_us / 1000);
}

static void write_firefox(const Tracks *tracks, FILE *out)
{
    g_autoptr(Numbering) pids = numbering_new();
    g_autoptr(Numbering) tids = numbering_new();
    int64_t interval = interval_ns(tracks->selection);
    fputc('{', out);
    write_meta(tracks->selection, interval, out);
    fputs("\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[", out);
    for (uint32_t i = 0; i < tracks->count; i++) {
        const Track *track = &tracks->tracks[i];
        fputs(i ? ",\n{" : "\n{", out);
        if (tracks->unit == TRACKS_BY_CPU)
            fprintf(out, "\"name\":\"vCPU %" PRIu32 "\",\"pid\":1,\"tid\":%" PRIu32, track->cpu,
                    track->cpu + 1);
        else
            write_owners(track, pids, tids, out);
        fputs(",\"processType\":\"default\",\"registerTime\":0,\"unregisterTime\":null,\n", out);
        write_tables(tracks->selection, track, interval, i == 0, out);
        fputc('}', out);
    }
    fputs("]}\n", out);
}

const ExportFormat export_firefox = {
    .name = "firefox",
    .write_tracks = write_firefox,
    .most_tracks = EXPORT_MOST_TRACKS,
    .unweighted = true,
};
