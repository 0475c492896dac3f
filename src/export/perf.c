// The text of `perf script`: each sample with its thread, its vCPU and its stack.
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "export/terms.h"

// Readers take a symbol that starts with "(" for a missing one, as in "(anonymous namespace)::f".
static void append_symbol(GString *line, const char *name)
{
    size_t start = line->len;
    g_string_append(line, name);
    if (name[0] != '(')
        return;
    line->str[start] = '{';
    char *close = strchr(line->str + start, ')');
    if (close)
        *close = '}';
}

// Readers know the kernel's code only by the names that Linux's has, so perf's own is the folder.
static void append_module(GString *line, const Selection *selection, const SelectionFrame *frame)
{
    bool kernel = frame->location ? !(frame->location->frame.flags & FRAME_USER)
                                  : frame->function == selection->idle_function;
    g_autofree char *image = g_strdup(export_image_name(selection, frame->function));
    g_string_append_printf(line, " (%s%s)\n", kernel ? "[kernel.kallsyms]/" : "",
                           g_strdelimit(image, " ()[]", '_'));
}

static char *describe_frame(const Selection *selection, const SelectionFrame *frame)
{
    const ProfileFunction *function = selection_function(selection, frame->function);
    const ProfileLocation *location = frame->location;
    GString *line = g_string_new(NULL);
    g_string_printf(line, "\t%16" PRIx64 " ", location ? frame_code_address(&location->frame) : 0);
    append_symbol(line, function->name);
    bool has_offset = location && !frame->inlined && !function->bucket &&
                      location->file_address >= function->start;
    g_string_append_printf(line, "+0x%" PRIx64,
                           has_offset ? location->file_address - function->start : 0);
    append_module(line, selection, frame);
    return g_string_free(line, false);
}

// Its name and ids. The name has no number, since readers sum by it.
static char *describe_track(const Tracks *tracks, const Track *track)
{
    if (tracks->unit == TRACKS_BY_CPU)
        return g_strdup_printf("vCPU%" PRIu32 " 1/%" PRIu32, track->cpu, track->cpu + 1);
    g_autofree char *name = track_name(track, false);
    // Readers take a number after a space for the id, '#' for a comment, and '{' for JSON.
    g_strdelimit(name, " ", '_');
    const char *lead = strchr("#{", name[0]) ? "_" : "";
    return g_strdup_printf("%s%s %" PRIu64 "/%" PRIu64, lead, name, track->process.id,
                           track->thread.id);
}

static const char *event_of(const Profile *profile)
{
    if (profile->weighing != ON_CPU)
        return profile->weighing == WALL ? "wall-time" : "offcpu-time";
    return profile_is_exact(profile) ? metric_names[profile_metric(profile)] : "cpu-clock";
}

static void write_header(const Profile *profile, size_t index, const char *track, int64_t period_ns,
                         FILE *out)
{
    const ProfileSample *sample = &profile->samples[index];
    int64_t time_ns = MAX(sample->time_ns, 0);
    uint64_t period = profile_weight(profile, index) * (uint64_t)MAX(period_ns, 1);
    fprintf(out, "%s [%03u] %" PRId64 ".%06" PRId64 ": %" PRIu64 " %s:\n", track, sample->cpu,
            time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND / NS_PER_US, period,
            event_of(profile));
}

static void write_perf(const Tracks *tracks, FILE *out)
{
    const Selection *selection = tracks->selection;
    g_autoptr(GPtrArray) owners = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; i < tracks->count; i++)
        g_ptr_array_add(owners, describe_track(tracks, &tracks->tracks[i]));
    int64_t period_ns = export_period_ns(selection->profile);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(lines, (gint)selection->frame_count);
    for (size_t i = 0; i < selection->profile->sample_count && !ferror(out); i++) {
        uint32_t frame = selection->sample_frames[i];
        if (!tracks_have_sample(tracks, i))
            continue;
        write_header(selection->profile, i, owners->pdata[tracks->of_sample[i]], period_ns, out);
        for (; frame != SELECTION_ROOT; frame = selection->frames[frame].caller) {
            if (!lines->pdata[frame])
                lines->pdata[frame] = describe_frame(selection, &selection->frames[frame]);
            fputs(lines->pdata[frame], out);
        }
        fputc('\n', out);
    }
}

const ExportFormat export_perf = {.name = "perf", .write_tracks = write_perf};
