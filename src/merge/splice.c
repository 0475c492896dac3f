#include "merge/splice.h"

#include <string.h>

#include "base/clock.h"
#include "profile/numbering.h"
#include "profile/workload.h"
#include "recording/format.h"
#include "tasks/waits.h"

// Where a location's name came from.
typedef struct {
    uint32_t image;
    uint64_t file_address;
} Origin;

struct Splice {
    Encoder *encoder;
    GArray *images;  // of ImageInfo
    GArray *origins; // by the encoder's location
    uint32_t page_count;
    uint32_t thread_count; // of the spans
    int64_t end_ns;
    uint64_t weight;
    RecordingTotals totals;
    GRand *dice;
};

// One profile, and what its numbers become.
typedef struct {
    const Profile *profile;
    uint32_t *images;
    Frame *frames;    // by location
    uint32_t *stacks; // 0 until a sample has had the stack
    Frame *room;      // for one stack
} Part;

Splice *splice_new(Encoder *encoder)
{
    Splice *splice = g_new(Splice, 1);
    *splice = (Splice){
        .encoder = encoder,
        .images = g_array_new(false, false, sizeof(ImageInfo)),
        .origins = g_array_new(false, false, sizeof(Origin)),
        .dice = g_rand_new_with_seed(1),
    };
    return splice;
}

void splice_free(Splice *splice)
{
    g_array_unref(splice->images);
    g_array_unref(splice->origins);
    g_rand_free(splice->dice);
    g_free(splice);
}

// One build is one image, wherever it was kept and loaded.
static uint32_t add_image(Splice *splice, const ImageInfo *image)
{
    uint32_t index = 0;
    for (; index < splice->images->len; index++) {
        ImageInfo *known = &g_array_index(splice->images, ImageInfo, index);
        if (g_strcmp0(known->fingerprint, image->fingerprint) != 0)
            continue;
        if (known->placed)
            return index;
        break;
    }
    g_array_set_size(splice->images, MAX(splice->images->len, index + 1));
    g_array_index(splice->images, ImageInfo, index) = *image;
    encoder_set_image(splice->encoder, index, image);
    return index;
}

static void add_pages(Splice *splice, const Part *part)
{
    const Profile *profile = part->profile;
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < profile->page_count; i++) {
        CodePage page = *profile->pages[i];
        page.id = ++splice->page_count;
        g_hash_table_insert(ids, (void *)profile->pages[i], GUINT_TO_POINTER(page.id));
        encoder_add_page(splice->encoder, &page);
    }
    for (uint32_t i = 0; i < profile->location_count; i++) {
        Frame frame = profile->locations[i].frame;
        frame.page = GPOINTER_TO_UINT(g_hash_table_lookup(ids, profile_page(profile, frame.page)));
        part->frames[i] = frame;
    }
}

static void add_sample(Splice *splice, const Part *part, uint32_t stack, const Sample *sample)
{
    const Profile *profile = part->profile;
    if (!part->stacks[stack]) {
        Sample whole = {.end = profile->stacks[stack].end, .frames = part->room};
        for (uint32_t at = stack; at != PROFILE_EMPTY_STACK; at = profile->stacks[at].caller)
            part->room[whole.depth++] = part->frames[profile->stacks[at].location];
        part->stacks[stack] = encoder_add_stack(splice->encoder, &whole);
    }
    encoder_add_sample_at(splice->encoder, sample, part->stacks[stack]);
}

// No span may reach into another part, and no wait outlasts its own.
static void add_spans(Splice *splice, const Part *part)
{
    const Profile *profile = part->profile;
    int64_t end_ns = waits_end_ns(profile);
    uint32_t earlier_threads = splice->thread_count;
    for (const ProfileSpan *from = profile->spans; from < profile->spans + profile->span_count;
         from++) {
        Span span = from->span;
        span.start_ns = CLAMP(span.start_ns, 0, end_ns);
        span.ns = CLAMP(span_end_ns(&from->span), 0, end_ns) - span.start_ns;
        span.halted_ns = MIN(span.halted_ns, span.ns);
        span.start_ns += splice->end_ns;
        span.thread += span.thread ? earlier_threads : 0;
        splice->thread_count = MAX(splice->thread_count, span.thread);
        Sample sample = {.cpu = from->cpu, .span = &span};
        sample.labels = span_is_run(span.kind) ? profile_labels(profile, from->sample) : NULL;
        add_sample(splice, part, from->stack, &sample);
    }
    if (profile->setup.off_cpu)
        encoder_add_sample(splice->encoder,
                           &(Sample){.span = &(Span){splice->end_ns + end_ns, .kind = SPAN_BREAK}});
}

static void add_samples(Splice *splice, const Part *part, double share)
{
    const Profile *profile = part->profile;
    uint32_t timed = 0;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const ProfileSample *from = &profile->samples[i];
        if (from->ends_run || (share < 1 && g_rand_double(splice->dice) >= share))
            continue;
        Sample sample = {
            .time_ns = splice->end_ns + from->time_ns,
            .weight = profile_own_weight(profile, i),
            .cpu = from->cpu,
            .kind = from->kind,
            .labels = profile_labels(profile, i),
        };
        for (uint32_t value = 0; value < profile->setup.more_value_count; value++)
            sample.more_values[value] = profile->more_values[value][i];
        Durations durations;
        if (timed < profile->durations_count && profile->durations[timed].sample == i) {
            const ProfileDurations *own = &profile->durations[timed++];
            durations =
                (Durations){own->slowest, own->total_ns, own->bucket_count,
                            own->bucket_count ? &profile->buckets[own->first_bucket] : NULL};
            durations.slowest.start_ns += splice->end_ns;
            sample.durations = &durations;
        }
        add_sample(splice, part, from->stack, &sample);
    }
}

static Key frame_key(Frame frame)
{
    return (Key){{frame.address, frame.page, frame.flags << 8 | frame.isa}};
}

static void set_name(Splice *splice, uint32_t id, const Profile *profile,
                     const ProfileLocation *location, uint32_t image)
{
    const ProfileFunction *real = &profile->functions[profile_real_line(location)->function];
    CodeName name = {image, location->file_address, real->start,
                     real->bucket ? 0 : location->line_count};
    name.aliases = real->aliases;
    for (uint32_t i = 0; i < name.depth; i++) {
        const ProfileLine *line = &location->lines[i];
        name.frames[i] =
            (SourceFrame){profile->functions[line->function].name, line->file, line->line};
    }
    encoder_set_name(splice->encoder, id, &name);
}

static void add_names(Splice *splice, const Part *part)
{
    const Profile *profile = part->profile;
    g_autoptr(Numbering) locations = numbering_new();
    for (uint32_t i = 0; i < profile->location_count; i++)
        numbering_get(locations, frame_key(part->frames[i]), NULL)->value = i;

    uint32_t earlier = splice->origins->len;
    g_array_set_size(splice->origins, encoder_location_count(splice->encoder));
    for (uint32_t id = 0; id < splice->origins->len; id++) {
        Frame frame = encoder_location(splice->encoder, id);
        const Numbered *found = numbering_find(locations, frame_key(frame));
        if (!found)
            continue;
        const ProfileLocation *location = &profile->locations[found->value];
        bool placed = location->image != PROFILE_NO_IMAGE;
        Origin origin = {placed ? part->images[location->image] : PROFILE_NO_IMAGE,
                         location->file_address};
        Origin *known = &g_array_index(splice->origins, Origin, id);
        if (id >= earlier) {
            *known = origin;
            if (placed)
                set_name(splice, id, profile, location, origin.image);
        } else if (known->image != origin.image || known->file_address != origin.file_address) {
            // Parts share a location whose page was not read, and these disagree on what it is.
            encoder_set_name(splice->encoder, id, NULL);
        }
    }
}

static int64_t length_of(const Profile *profile)
{
    int64_t length_ns = MAX(profile->totals.elapsed_ns, waits_end_ns(profile));
    for (size_t i = 0; i < profile->sample_count; i++)
        length_ns = MAX(length_ns, profile->samples[i].time_ns);
    for (uint32_t i = 0; i < profile->mark_count; i++)
        length_ns = MAX(length_ns, profile->marks[i].time_ns);
    for (uint32_t i = 0; i < profile->console_count; i++)
        length_ns = MAX(length_ns, profile->console[i].time_ns);
    return length_ns + NS_PER_US;
}

bool splice_add(Splice *splice, const Profile *profile, double share, bool workload, GError **error)
{
    int64_t end_ns = splice->end_ns + length_of(profile);
    for (size_t i = 0; i < profile->sample_count; i++)
        splice->weight += profile_own_weight(profile, i);
    uint64_t lost = (uint64_t)((double)profile->totals.lost_samples * share);
    if (end_ns >= FORMAT_MAX_TIME_NS || splice->weight > INT64_MAX ||
        splice->totals.paused_ns + profile->totals.paused_ns >= FORMAT_MAX_TIME_NS ||
        splice->totals.lost_samples + lost >= INT64_MAX)
        return error_set(error, ERROR_FAILED,
                         "with %s the result would last over 73 years or count over 2^63; merge "
                         "fewer recordings",
                         profile->path);

    g_autofree uint32_t *images = g_new(uint32_t, profile->image_count);
    g_autofree Frame *frames = g_new(Frame, profile->location_count);
    g_autofree uint32_t *stacks = g_new0(uint32_t, profile->stack_count);
    g_autofree Frame *room = g_new(Frame, FORMAT_MAX_DEPTH);
    const Part part = {profile, images, frames, stacks, room};
    for (uint32_t i = 0; i < profile->image_count; i++)
        images[i] = add_image(splice, &profile->images[i]);
    add_pages(splice, &part);
    add_samples(splice, &part, share);
    add_spans(splice, &part);
    add_names(splice, &part);

    for (uint32_t i = 0; i < profile->mark_count; i++) {
        const ProfileMark *mark = &profile->marks[i];
        if (workload || !workload_owns_mark(mark))
            encoder_add_mark(splice->encoder, splice->end_ns + mark->time_ns, mark->name);
    }
    for (uint32_t i = 0; i < profile->console_count; i++)
        encoder_add_console_line(splice->encoder, splice->end_ns + profile->console[i].time_ns,
                                 profile->console[i].name);
    splice->end_ns = end_ns;
    splice->totals.elapsed_ns += profile->totals.elapsed_ns;
    splice->totals.paused_ns += profile->totals.paused_ns;
    splice->totals.lost_samples += lost;
    encoder_set_totals(splice->encoder, &splice->totals);
    return true;
}
