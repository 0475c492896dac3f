// The Firefox Profiler's Gecko format, with a thread for each vCPU. Version 24 is what the viewer's
// own importers write, so it will go on being read.
#include <inttypes.h>

#include "base/clock.h"
#include "export/cpu_samples.h"
#include "export/terms.h"
#include "profile/numbering.h"

typedef struct {
    const Selection *selection;
    FILE *out;
    uint32_t first_sample;
    const uint32_t *next_sample;
    Numbering *stacks;    // by frame of the selection
    Numbering *frames;    // by function, line and CodeKind
    Numbering *functions; // their strings follow those of the marks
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

static int compare_frames(gconstpointer left, gconstpointer right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

// Callers must come first, as they do in the selection.
static void number_stacks(const Thread *thread)
{
    const Selection *selection = thread->selection;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) used = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = thread->first_sample; i != CPU_SAMPLES_END; i = thread->next_sample[i]) {
        uint32_t frame = selection->sample_frames[i];
        while (frame != SELECTION_ROOT && g_hash_table_add(seen, GUINT_TO_POINTER(frame))) {
            g_array_append_val(used, frame);
            frame = selection->frames[frame].caller;
        }
    }
    g_array_sort(used, compare_frames);
    for (guint i = 0; i < used->len; i++)
        stack_number(thread, g_array_index(used, uint32_t, i));
}

static void write_samples(const Thread *thread)
{
    const Profile *profile = thread->selection->profile;
    FILE *out = thread->out;
    fputs("\"samples\":{\"schema\":{\"stack\":0,\"time\":1,\"responsiveness\":2},\"data\":[", out);
    const char *separator = "";
    for (uint32_t i = thread->first_sample; i != CPU_SAMPLES_END; i = thread->next_sample[i]) {
        uint32_t frame = thread->selection->sample_frames[i];
        fprintf(out, "%s[%" PRIu32 ",", separator, stack_number(thread, frame));
        write_milliseconds(profile->samples[i].time_ns, out);
        fputs(",0]", out);
        separator = ",";
    }
    fputs("]},\n", out);
}

static void write_stacks(const Thread *thread)
{
    FILE *out = thread->out;
    fputs("\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[", out);
    for (uint32_t i = 0; i < numbering_count(thread->stacks); i++) {
        const SelectionFrame *frame =
            &thread->selection->frames[numbering_at(thread->stacks, i)->key.parts[0]];
        fputs(i ? ",[" : "[", out);
        if (frame->caller == SELECTION_ROOT)
            fputs("null", out);
        else
            fprintf(out, "%" PRIu32, stack_number(thread, frame->caller));
        Key key = {{frame->function, frame->line, export_code_kind(frame)}};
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
        uint32_t string = thread->selection->profile->mark_count +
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

static void write_marks(const Selection *selection, FILE *out)
{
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
    for (uint32_t i = 0; i < numbering_count(thread->functions); i++) {
        uint32_t function = (uint32_t)numbering_at(thread->functions, i)->key.parts[0];
        // The viewer takes this string apart. With the suffix, no name passes for an address or
        // for a place in a script.
        g_autofree char *image = g_strdup(export_image_name(selection, function));
        g_autofree char *text =
            g_strdup_printf("%s (in %s)", selection_function(selection, function)->name,
                            g_strdelimit(image, "()", '_'));
        fputs(i ? "," : "", out);
        export_json_string(text, out);
    }
    fputc(']', out);
}

static void write_thread(const Selection *selection, const CpuSamples *lists, uint32_t cpu,
                         FILE *out)
{
    g_autoptr(Numbering) stacks = numbering_new();
    g_autoptr(Numbering) frames = numbering_new();
    g_autoptr(Numbering) functions = numbering_new();
    Thread thread = {selection, out, lists->first[cpu], lists->next, stacks, frames, functions};
    fprintf(out,
            "{\"name\":\"vCPU %" PRIu32 "\",\"pid\":1,\"tid\":%" PRIu32 ","
            "\"processType\":\"default\",\"registerTime\":0,\"unregisterTime\":null,\n",
            cpu, cpu + 1);
    number_stacks(&thread);
    write_samples(&thread);
    write_stacks(&thread);
    write_frames(&thread);
    write_marks(selection, out);
    write_strings(&thread);
    fputc('}', out);
}

// Left to itself, the viewer would end at the outermost samples, and hide the marks beyond them.
static void write_span(const Selection *selection, FILE *out)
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
    int64_t period_ns = export_period_ns(profile);
    fputs(",\"profilingStartTime\":", out);
    write_milliseconds(first_ns, out);
    fputs(",\"profilingEndTime\":", out);
    write_milliseconds(MIN(last_ns, INT64_MAX - period_ns) + period_ns, out);
}

static void write_meta(const Selection *selection, FILE *out)
{
    const Profile *profile = selection->profile;
    fputs("\"meta\":{\"version\":24,\"interval\":", out);
    write_milliseconds(export_period_ns(profile), out);
    write_span(selection, out);
    // The categories are in the order of CodeKind.
    fprintf(out,
            ",\"startTime\":%" PRId64 ",\"shutdownTime\":null,\"processType\":0,"
            "\"product\":\"qprof\",\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,\"asyncstack\":0,"
            "\"presymbolicated\":true,\"categories\":["
            "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"User\",\"color\":\"blue\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"Inlined\",\"color\":\"green\",\"subcategories\":[\"Other\"]},"
            "{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]}],"
            "\"markerSchema\":[{\"name\":\"Mark\",\"data\":[],"
            "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"]}]},\n",
            profile->start_unix_us / 1000);
}

static void write_firefox(const Selection *selection, FILE *out)
{
    fputc('{', out);
    write_meta(selection, out);
    fputs("\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[", out);
    g_auto(CpuSamples) lists = cpu_samples_new(selection);
    const char *separator = "\n";
    for (uint32_t cpu = 0; cpu < selection->profile->cpu_count; cpu++) {
        if (selection->cpus[cpu].selected == 0)
            continue;
        fputs(separator, out);
        write_thread(selection, &lists, cpu, out);
        separator = ",\n";
    }
    fputs("]}\n", out);
}

const ExportFormat export_firefox = {.name = "firefox", .write = write_firefox, .unweighted = true};
