// Speedscope's own JSON: a sampled profile for each track, in the order of time.
#include <inttypes.h>

#include "export/terms.h"
#include "profile/numbering.h"
#include "view/summary.h"

static void write_stack(const Selection *selection, uint32_t frame, Numbering *functions,
                        GArray *scratch, FILE *out)
{
    g_array_set_size(scratch, 0);
    for (; frame != SELECTION_ROOT; frame = selection->frames[frame].caller) {
        Key key = {{selection->frames[frame].function}};
        g_array_append_val(scratch, numbering_get(functions, key, NULL)->number);
    }
    for (guint i = scratch->len; i-- > 0;)
        fprintf(out, "%" PRIu32 "%s", g_array_index(scratch, uint32_t, i), i ? "," : "");
}

// A run of samples with one stack becomes one entry. Returns the entries' weights.
static GArray *write_samples(const Selection *selection, const Track *track, Numbering *functions,
                             FILE *out)
{
    GArray *weights = g_array_new(false, true, sizeof(uint64_t));
    g_autoptr(GArray) scratch = g_array_new(false, false, sizeof(uint32_t));
    uint32_t previous = SELECTION_ROOT;
    for (uint32_t i = 0; i < track->sample_count; i++) {
        uint32_t sample = track->samples[i];
        uint32_t frame = selection->sample_frames[sample];
        if (frame != previous) {
            fputs(weights->len ? ",[" : "[", out);
            write_stack(selection, frame, functions, scratch, out);
            fputc(']', out);
            g_array_set_size(weights, weights->len + 1);
        }
        g_array_index(weights, uint64_t, weights->len - 1) +=
            profile_weight(selection->profile, sample);
        previous = frame;
    }
    return weights;
}

static void write_title(const Tracks *tracks, const Track *track, FILE *out)
{
    g_autoptr(GString) title = g_string_new(NULL);
    if (tracks->unit == TRACKS_BY_CPU) {
        g_string_printf(title, "vCPU %" PRIu32, track->cpu);
    } else {
        g_autofree char *name = track_name(track, true);
        g_string_append(title, name);
        if (!track->process.made_up)
            g_string_append_printf(title, ", pid %" PRIu64, track->process.id);
        if (!track->thread.made_up && tracks->unit == TRACKS_BY_THREAD)
            g_string_append_printf(title, ", tid %" PRIu64, track->thread.id);
    }
    g_string_append_printf(title, " (%s)", summary_unit(tracks->selection->profile));
    export_json_string(title->str, out);
}

static void write_track(const Tracks *tracks, const Track *track, Numbering *functions, FILE *out)
{
    fputs("{\"type\":\"sampled\",\"name\":", out);
    write_title(tracks, track, out);
    fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\n\"samples\":[",
            profile_metric(tracks->selection->profile) == METRIC_TIME ? "nanoseconds" : "none",
            track->weight);
    g_autoptr(GArray) weights = write_samples(tracks->selection, track, functions, out);
    fputs("],\n\"weights\":[", out);
    for (guint i = 0; i < weights->len; i++)
        fprintf(out, "%s%" PRIu64, i ? "," : "", g_array_index(weights, uint64_t, i));
    fputs("]}", out);
}

static void write_functions(const Selection *selection, const Numbering *functions, FILE *out)
{
    for (uint32_t i = 0; i < numbering_count(functions); i++) {
        const ProfileFunction *function =
            selection_function(selection, (uint32_t)numbering_at(functions, i)->key.parts[0]);
        fputs(i ? ",\n{\"name\":" : "{\"name\":", out);
        export_json_string(function->name, out);
        if (function->file) {
            fputs(",\"file\":", out);
            export_json_string(function->file, out);
        }
        fputc('}', out);
    }
}

static void write_speedscope(const Tracks *tracks, FILE *out)
{
    const Selection *selection = tracks->selection;
    g_autoptr(Numbering) functions = numbering_new();
    g_autofree char *name = g_path_get_basename(selection->profile->path);
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
          "\"exporter\":\"qprof@" QPROF_VERSION "\",\"name\":",
          out);
    export_json_string(name, out);
    fputs(",\n\"profiles\":[", out);
    for (uint32_t i = 0; i < tracks->count; i++) {
        fputs(i ? ",\n" : "", out);
        write_track(tracks, &tracks->tracks[i], functions, out);
    }
    fputs("],\n\"shared\":{\"frames\":[", out);
    write_functions(selection, functions, out);
    fputs("]}}\n", out);
}

const ExportFormat export_speedscope = {
    .name = "speedscope",
    .write_tracks = write_speedscope,
    .most_tracks = EXPORT_MOST_TRACKS,
};
