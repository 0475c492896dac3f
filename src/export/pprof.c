// pprof's gzipped protocol buffer. Fields may come in any order, so each string, function and
// location is written when it is first needed.
#include <inttypes.h>
#include <string.h>

#include "export/gzip.h"
#include "export/protobuf.h"
#include "export/terms.h"
#include "profile/numbering.h"
#include "view/summary.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
};
enum {
    PAIR_FIRST = 1,
    PAIR_SECOND = 2
}; // a type and its unit, or a label's key and text
enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3
};
enum {
    MAPPING_ID = 1,
    MAPPING_START = 2,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5
};
enum {
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINE_FRAMES = 10
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4
};

typedef struct {
    uint64_t start;
    uint64_t limit; // 0 if no location lies in it
} Extent;

typedef struct {
    const Selection *selection;
    GString *pending;    // fields of the profile that are not compressed yet
    GHashTable *strings; // to their index
    Numbering *functions;
    Numbering *locations;
    Extent *mappings; // one for each image, and one for all other code
    int64_t period_ns;
} Writer;

static uint64_t string_index(const Writer *writer, const char *text)
{
    gpointer index;
    if (!g_hash_table_lookup_extended(writer->strings, text, NULL, &index)) {
        index = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
        g_hash_table_insert(writer->strings, g_strdup(text), index);
        proto_bytes(writer->pending, PROFILE_STRING, text, strlen(text));
    }
    return GPOINTER_TO_UINT(index);
}

static void add_pair(const Writer *writer, GString *message, unsigned field, const char *first,
                     const char *second)
{
    g_autoptr(GString) pair = g_string_new(NULL);
    proto_number(pair, PAIR_FIRST, string_index(writer, first));
    proto_number(pair, PAIR_SECOND, string_index(writer, second));
    proto_nest(message, field, pair);
}

// pprof keeps a line's file in its function. Without a system name, it leaves the name as it is.
static uint64_t function_id(const Writer *writer, const SelectionFrame *frame)
{
    const ProfileFunction *function = selection_function(writer->selection, frame->function);
    const char *file = frame->file ? frame->file : function->file;
    bool added;
    Key key = {{frame->function, (uintptr_t)file}};
    uint64_t id = numbering_get(writer->functions, key, &added)->number + 1;
    if (added) {
        g_autoptr(GString) message = g_string_new(NULL);
        proto_number(message, FUNCTION_ID, id);
        proto_number(message, FUNCTION_NAME, string_index(writer, function->name));
        proto_number(message, FUNCTION_FILE, string_index(writer, file ? file : ""));
        proto_nest(writer->pending, PROFILE_FUNCTION, message);
    }
    return id;
}

static void add_location(const Writer *writer, uint64_t id, const SelectionFrame *frame,
                         uint32_t line_count)
{
    const ProfileLocation *location = frame->location;
    uint32_t image_count = writer->selection->profile->image_count;
    uint32_t mapping = location ? MIN(location->image, image_count) : image_count;
    uint64_t address = location ? frame_code_address(&location->frame) : 0;
    Extent *extent = &writer->mappings[mapping];
    extent->start = extent->limit ? MIN(extent->start, address) : address;
    extent->limit = MAX(extent->limit, address + (address < UINT64_MAX));

    g_autoptr(GString) message = g_string_new(NULL);
    g_autoptr(GString) line = g_string_new(NULL);
    proto_number(message, LOCATION_ID, id);
    proto_number(message, LOCATION_MAPPING, mapping + 1);
    proto_number(message, LOCATION_ADDRESS, address);
    for (; line_count-- > 0; frame = &writer->selection->frames[frame->caller]) {
        proto_number(line, LINE_FUNCTION, function_id(writer, frame));
        proto_number(line, LINE_NUMBER, frame->line);
        proto_nest(message, LOCATION_LINE, line);
    }
    proto_nest(writer->pending, PROFILE_LOCATION, message);
}

// A location holds a frame and those that it is inlined into. Moves *index to their caller.
static uint64_t take_location(const Writer *writer, uint32_t *index)
{
    const SelectionFrame *frames = writer->selection->frames;
    const SelectionFrame *innermost = &frames[*index];
    uint32_t line_count = 0;
    bool inlined;
    do {
        inlined = frames[*index].inlined;
        *index = frames[*index].caller;
        line_count++;
    } while (inlined && frames[*index].location == innermost->location);

    bool added;
    Key key = {{(uintptr_t)innermost->location, innermost->function, line_count}};
    uint64_t id = numbering_get(writer->locations, key, &added)->number + 1;
    if (added)
        add_location(writer, id, innermost, line_count);
    return id;
}

// What a recording of calls gives each sample, by Metric.
typedef struct {
    uint64_t of[METRIC_SAMPLES];
} CallValues;

// The distinct samples, by frame, by vCPU and kind, and by track. A value is one of its samples.
// For calls, `values` gets a CallValues for each.
static Numbering *sum_samples(const Tracks *tracks, GArray *values)
{
    const Profile *profile = tracks->selection->profile;
    Numbering *sums = numbering_new();
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (!tracks_have_sample(tracks, i))
            continue;
        const ProfileSample *sample = &profile->samples[i];
        Key key = {{tracks->selection->sample_frames[i], (uint64_t)sample->cpu << 8 | sample->kind,
                    tracks->of_sample[i]}};
        Numbered *sum = numbering_get(sums, key, NULL);
        sum->weight += profile_weight(profile, i);
        sum->value = i;
        if (!profile_has_calls(profile))
            continue;
        g_array_set_size(values, numbering_count(sums));
        CallValues *own = &g_array_index(values, CallValues, sum->number);
        own->of[METRIC_TIME] += profile_own_weight(profile, i);
        own->of[METRIC_CALLS] += selection_calls(tracks->selection, i);
        own->of[METRIC_INSTRUCTIONS] += profile->more_values[VALUE_INSTRUCTIONS][i];
    }
    return sums;
}

// As text, because pprof drops a label whose number is 0.
static void add_number_label(const Writer *writer, GString *message, const char *key,
                             uint64_t number)
{
    g_autofree char *text = g_strdup_printf("%" PRIu64, number);
    add_pair(writer, message, SAMPLE_LABEL, key, text);
}

// Names have no numbers here, so that `-tagroot=process` sums the runs of a program.
static void add_labels(const Writer *writer, GString *message, const Tracks *tracks, uint32_t index)
{
    const ProfileSample *sample = &writer->selection->profile->samples[index];
    const Track *track = &tracks->tracks[tracks->of_sample[index]];
    add_number_label(writer, message, "vcpu", sample->cpu);
    const char *busy_mode = sample->kind == SAMPLE_USER ? "user" : "kernel";
    add_pair(writer, message, SAMPLE_LABEL, "mode",
             sample->kind == SAMPLE_IDLE ? "idle" : busy_mode);
    if (tracks->unit != TRACKS_BY_CPU) {
        add_pair(writer, message, SAMPLE_LABEL, "process", track->process.plain);
        add_number_label(writer, message, "pid", track->process.id);
    }
    if (tracks->unit == TRACKS_BY_THREAD) {
        add_pair(writer, message, SAMPLE_LABEL, "thread", track->thread.plain);
        add_number_label(writer, message, "tid", track->thread.id);
    }
}

static void add_sample(const Writer *writer, const Tracks *tracks, const Numbered *sum,
                       const GArray *values)
{
    g_autoptr(GString) message = g_string_new(NULL);
    g_autoptr(GString) ids = g_string_new(NULL);
    for (uint32_t frame = (uint32_t)sum->key.parts[0]; frame != SELECTION_ROOT;)
        proto_varint(ids, take_location(writer, &frame));
    proto_nest(message, SAMPLE_LOCATIONS, ids);
    if (values->len) {
        // Packed, since a field of its own is left out if it is 0.
        for (Metric metric = 0; metric < METRIC_SAMPLES; metric++)
            proto_varint(ids, g_array_index(values, CallValues, sum->number).of[metric]);
        proto_nest(message, SAMPLE_VALUE, ids);
    } else {
        proto_number(message, SAMPLE_VALUE, sum->weight);
    }
    if (writer->period_ns)
        proto_number(message, SAMPLE_VALUE, sum->weight * (uint64_t)writer->period_ns);
    add_labels(writer, message, tracks, sum->value);
    proto_nest(writer->pending, PROFILE_SAMPLE, message);
}

static void add_mappings(const Writer *writer)
{
    const Profile *profile = writer->selection->profile;
    g_autoptr(GString) message = g_string_new(NULL);
    for (uint32_t i = 0; i <= profile->image_count; i++) {
        if (writer->mappings[i].limit == 0)
            continue;
        const char *path = i < profile->image_count ? profile->images[i].path : "[unknown]";
        proto_number(message, MAPPING_ID, i + 1);
        proto_number(message, MAPPING_START, writer->mappings[i].start);
        proto_number(message, MAPPING_LIMIT, writer->mappings[i].limit);
        proto_number(message, MAPPING_FILE, string_index(writer, path));
        // Or else pprof would look the addresses up again.
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
            proto_number(message, field, true);
        proto_nest(writer->pending, PROFILE_MAPPING, message);
    }
}

static void add_header(const Writer *writer)
{
    const Profile *profile = writer->selection->profile;
    GString *message = writer->pending;
    bool has_calls = profile_has_calls(profile);
    const char *unit = has_calls ? metric_names[profile->metric] : summary_unit(profile);
    if (profile->weighing != ON_CPU)
        unit = profile->weighing == WALL ? "wall" : "delay";
    const char *measure = profile->weighing != ON_CPU ? "nanoseconds" : "count";
    string_index(writer, "");
    for (Metric metric = 0; has_calls && metric < METRIC_SAMPLES; metric++)
        add_pair(writer, message, PROFILE_SAMPLE_TYPE, metric_names[metric],
                 metric == METRIC_TIME ? "nanoseconds" : "count");
    if (!has_calls)
        add_pair(writer, message, PROFILE_SAMPLE_TYPE, unit, measure);
    if (writer->period_ns) {
        add_pair(writer, message, PROFILE_SAMPLE_TYPE, "cpu", "nanoseconds");
        add_pair(writer, message, PROFILE_PERIOD_TYPE, "cpu", "nanoseconds");
    } else {
        add_pair(writer, message, PROFILE_PERIOD_TYPE, has_calls ? "calls" : unit, measure);
    }
    proto_number(message, PROFILE_PERIOD, (uint64_t)MAX(writer->period_ns, 1));
    proto_number(message, PROFILE_DEFAULT_TYPE, string_index(writer, unit));
    proto_number(message, PROFILE_TIME, (uint64_t)profile->start_unix_us * 1000);
    proto_number(message, PROFILE_DURATION, (uint64_t)profile->totals.elapsed_ns);
    for (uint32_t i = 0; i < profile->warning_count; i++)
        proto_number(message, PROFILE_COMMENT, string_index(writer, profile->warnings[i]));
}

static void write_pprof(const Tracks *tracks, FILE *out)
{
    const Selection *selection = tracks->selection;
    g_autoptr(GString) pending = g_string_new(NULL);
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(Numbering) functions = numbering_new();
    g_autoptr(Numbering) locations = numbering_new();
    g_autofree Extent *mappings = g_new0(Extent, selection->profile->image_count + 1);
    int64_t period_ns = export_period_ns(selection->profile);
    Writer writer = {selection, pending, strings, functions, locations, mappings, period_ns};

    Gzip *gzip = gzip_new(out);
    add_header(&writer);
    g_autoptr(GArray) values = g_array_new(false, true, sizeof(CallValues));
    g_autoptr(Numbering) sums = sum_samples(tracks, values);
    for (uint32_t i = 0; i < numbering_count(sums); i++) {
        add_sample(&writer, tracks, numbering_at(sums, i), values);
        gzip_take(gzip, pending);
    }
    add_mappings(&writer);
    gzip_take(gzip, pending);
    gzip_finish(gzip);
}

const ExportFormat export_pprof = {.name = "pprof", .write_tracks = write_pprof, .binary = true};
