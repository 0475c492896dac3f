// Trace events, as Perfetto reads them. The slices of one lane must nest, which sampled and exact
// ones do not, so a thread or a vCPU has up to three lanes: its samples, its switches and traps,
// and its traced calls.
#include <inttypes.h>

#include "base/clock.h"
#include "export/terms.h"
#include "profile/numbering.h"
#include "view/chart.h"
#include "view/console_output.h"

// Far above the ids that systems hand out, and yet within the 32 bits that readers may expect.
#define MADE_UP_IDS 2000000000u
#define MAX_NS (INT64_MAX / 4)
// Readers add a slice's start and length as doubles, and lose their way if its end then passes the
// next one's start. Eighths of a microsecond add up exactly.
#define GRAIN_NS 125

typedef struct {
    uint64_t pid, tid;
} Lane;

typedef struct {
    const Selection *selection;
    FILE *out;
    bool any;         // event has been written
    Numbering *pids;  // by the process's name and id, with the pid as the weight
    Numbering *taken; // the ids in use: those of processes with a 1
    uint64_t next_id;
} Writer;

typedef struct {
    const char *name;
    int64_t start_ns, end_ns;
    const char *detail; // or NULL
} Slice;

static void write_microseconds(const char *key, int64_t ns, FILE *out)
{
    fprintf(out, ",\"%s\":%" PRId64 ".%03" PRId64, key, ns / NS_PER_US, ns % NS_PER_US);
}

// Leaves the object open.
static void begin_event(Writer *writer, char phase, const char *name, Lane lane, int64_t ns)
{
    fprintf(writer->out, "%s{\"ph\":\"%c\",\"name\":", writer->any ? ",\n" : "\n", phase);
    export_json_string(name, writer->out);
    fprintf(writer->out, ",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64, lane.pid, lane.tid);
    write_microseconds("ts", ns, writer->out);
    writer->any = true;
}

static void end_event(const Writer *writer, const char *key, const char *text)
{
    if (text && *text) {
        fprintf(writer->out, ",\"args\":{\"%s\":", key);
        export_json_string(text, writer->out);
        fputc('}', writer->out);
    }
    fputc('}', writer->out);
}

static void write_slice(Writer *writer, Lane lane, const Slice *slice)
{
    int64_t start_ns = slice->start_ns / GRAIN_NS * GRAIN_NS;
    begin_event(writer, 'X', slice->name, lane, start_ns);
    write_microseconds("dur", slice->end_ns / GRAIN_NS * GRAIN_NS - start_ns, writer->out);
    end_event(writer, "stack", slice->detail);
}

// The guest's own, unless it has none or that is in use, as after an exec. 0 is a reader's own.
static uint64_t take_id(Writer *writer, const TrackOwner *owner, bool of_process)
{
    bool is_free = false;
    if (!owner->made_up && owner->id && owner->id < MADE_UP_IDS)
        numbering_get(writer->taken, (Key){{owner->id, of_process}}, &is_free);
    return is_free ? owner->id : writer->next_id++;
}

static Lane add_lane(Writer *writer, const Track *track, const char *suffix)
{
    bool added;
    Numbered *process = numbering_get(
        writer->pids, (Key){{(uintptr_t)track->process.name, track->process.id}}, &added);
    if (added)
        process->weight = take_id(writer, &track->process, true);
    Lane lane = {process->weight, take_id(writer, &track->thread, false)};
    if (added) {
        begin_event(writer, 'M', "process_name", lane, 0);
        end_event(writer, "name", track->process.name ? track->process.name : "vCPUs");
    }
    g_autofree char *own = track->process.name ? track_name(track, true)
                                               : g_strdup_printf("vCPU %" PRIu32, track->cpu);
    g_autofree char *name = g_strconcat(own, suffix, NULL);
    begin_event(writer, 'M', "thread_name", lane, 0);
    end_event(writer, "name", name);
    return lane;
}

// Samples

// `open` has the index of each slice that goes on, the outermost first.
static void add_stack(const Selection *selection, uint32_t frame, Slice time, GArray *slices,
                      GArray *open)
{
    g_autoptr(GPtrArray) names = selection_stack_names(selection, frame);
    for (guint depth = 0; depth < names->len; depth++) {
        time.name = names->pdata[depth];
        Slice *same = depth < open->len
                          ? &g_array_index(slices, Slice, g_array_index(open, guint, depth))
                          : NULL;
        if (same && same->end_ns == time.start_ns && g_str_equal(same->name, time.name)) {
            same->end_ns = time.end_ns;
            continue;
        }
        g_array_append_val(g_array_set_size(open, depth), slices->len);
        g_array_append_val(slices, time);
    }
    g_array_set_size(open, names->len);
}

// A sample falls anywhere in its period. So each lasts as long as it weighs, and follows the last
// one directly unless a whole period lies between. The totals are then those of the other views.
static void write_samples(Writer *writer, const Track *track, double ns_per_weight)
{
    const Profile *profile = writer->selection->profile;
    g_autoptr(GArray) slices = g_array_new(false, false, sizeof(Slice));
    g_autoptr(GArray) open = g_array_new(false, false, sizeof(guint));
    int64_t end_ns = 0;
    for (uint32_t i = 0; i < track->sample_count; i++) {
        const ProfileSample *sample = &profile->samples[track->samples[i]];
        int64_t ns = (int64_t)MIN(
            (double)profile_weight(profile, track->samples[i]) * ns_per_weight, (double)MAX_NS);
        int64_t start_ns = sample->time_ns - (sample->ends_run ? 0 : ns / 2);
        if (start_ns < end_ns + (sample->ends_run ? 0 : (int64_t)MIN(ns_per_weight, ns)))
            start_ns = end_ns;
        end_ns = MIN(start_ns + ns, 2 * MAX_NS);
        add_stack(writer->selection, writer->selection->sample_frames[track->samples[i]],
                  (Slice){NULL, start_ns, end_ns}, slices, open);
    }
    Lane lane = add_lane(writer, track, "");
    for (guint i = 0; i < slices->len && !ferror(writer->out); i++)
        write_slice(writer, lane, &g_array_index(slices, Slice, i));
}

// Exact spans

typedef struct {
    Lane lane;
    GArray *ends; // of the slices that are open, the outermost first
} Layer;

static void free_layer(void *layer)
{
    g_array_unref(((Layer *)layer)->ends);
    g_free(layer);
}

static bool nests(const Layer *layer, const ChartSpan *span)
{
    GArray *ends = layer->ends;
    while (ends->len && g_array_index(ends, int64_t, ends->len - 1) <= span->start_ns)
        g_array_set_size(ends, ends->len - 1);
    if (ends->len && g_array_index(ends, int64_t, ends->len - 1) < span->end_ns)
        return false;
    g_array_append_val(ends, span->end_ns);
    return true;
}

// A call may span several runs, so it stays with its thread. A span that does not nest in its lane,
// as where two vCPUs take interrupts, goes to a further one.
static void write_spans(Writer *writer, const Tracks *tracks, const Chart *chart)
{
    g_autoptr(Numbering) numbers = numbering_new();
    g_autoptr(GPtrArray) layers = g_ptr_array_new_with_free_func(free_layer);
    for (guint i = 0; i < chart->spans->len && !ferror(writer->out); i++) {
        const ChartSpan *span = &g_array_index(chart->spans, ChartSpan, i);
        const Tasks *tasks = selection_tasks(writer->selection);
        bool is_call = span->kind == CHART_CALL;
        bool on_cpu = tracks->unit == TRACKS_BY_CPU && !is_call;
        if (on_cpu && span->kind != CHART_RUN && span->kind != CHART_TRAP)
            continue;
        const Layer *layer = NULL;
        for (uint64_t level = 0; !layer || !nests(layer, span); level++) {
            Key key = {{on_cpu ? span->cpu : span->thread, is_call, level}};
            uint32_t number = numbering_get(numbers, key, NULL)->number;
            if (number == layers->len) {
                Track track =
                    on_cpu ? (Track){.cpu = span->cpu} : track_of_thread(tasks, span->thread);
                Layer fresh = {
                    add_lane(writer, &track, is_call ? ": traced calls" : ": switches and traps"),
                    g_array_new(false, false, sizeof(int64_t))};
                g_ptr_array_add(layers, g_memdup2(&fresh, sizeof fresh));
            }
            layer = layers->pdata[number];
        }
        g_autofree char *thread = NULL;
        if (on_cpu && span->kind == CHART_RUN) {
            Track track = track_of_thread(tasks, span->thread);
            thread = track_name(&track, true);
        }
        write_slice(
            writer, layer->lane,
            &(Slice){thread ? thread : span->name, span->start_ns, span->end_ns, span->detail});
    }
}

static void write_moments(Writer *writer)
{
    const Selection *selection = writer->selection;
    const Profile *profile = selection->profile;
    const TrackOwner owner = {"console and marks", "", .made_up = true, .bucket = true};
    Lane lane = {0};
    for (uint32_t i = 0; i < profile->console_count + profile->mark_count; i++) {
        bool is_line = i < profile->console_count;
        const ProfileMark *moment =
            is_line ? &profile->console[i] : &profile->marks[i - profile->console_count];
        if (is_line ? !console_shows(selection, i)
                    : !filter_has_time(selection->filter, moment->time_ns))
            continue;
        if (!lane.tid)
            lane = add_lane(writer, &(Track){owner, owner}, "");
        begin_event(writer, 'i', moment->name, lane, moment->time_ns);
        fprintf(writer->out, ",\"s\":\"t\",\"cat\":\"%s\"}", is_line ? "console" : "mark");
    }
}

static void write_chrome(const Tracks *tracks, FILE *out)
{
    const Selection *selection = tracks->selection;
    g_autoptr(Numbering) pids = numbering_new();
    g_autoptr(Numbering) taken = numbering_new();
    Writer writer = {selection, out, .pids = pids, .taken = taken, .next_id = MADE_UP_IDS};
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    double ns_per_weight = chart_ns_per_weight(selection->profile);
    for (uint32_t i = 0; i < tracks->count && ns_per_weight > 0; i++)
        write_samples(&writer, &tracks->tracks[i], ns_per_weight);
    g_autoptr(DisplayNames) names = display_names_new(selection, true);
    g_auto(Chart) chart = chart_make(selection, names);
    write_spans(&writer, tracks, &chart);
    write_moments(&writer);
    fputs("\n]}\n", out);
}

const ExportFormat export_chrome = {
    .name = "chrome", .write_tracks = write_chrome, .over_time = true};
