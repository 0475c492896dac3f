#include "profile/live.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/memory_file.h"
#include "recording/namer.h"
#include "recording/output.h"
#include "unwind/limit_warnings.h"

#define WARNINGS_PERIOD_NS (3 * NS_PER_SECOND)

// The samples between two calls of live_publish(). Once published it is shared, and never changes.
typedef struct {
    GArray *samples; // of Sample, whose `frames` are not set
    GArray *frames;  // those of each sample in turn
    int64_t start_ns;
    RecordingTotals before;
    RecordingTotals after;
} Slice;

struct Live {
    RecordingSetup setup;
    ImageSet *images;
    const CodeCache *pages;
    int64_t window_ns;
    int64_t start_unix_us;
    Slice *open;

    // For the thread that takes spans.
    char **warnings;
    int64_t warnings_due_ns;

    GMutex lock;   // guards the rest
    GQueue slices; // oldest first
    size_t bytes;
};

static Slice *slice_new(int64_t start_ns, const RecordingTotals *totals)
{
    Slice *slice = g_atomic_rc_box_new(Slice);
    *slice = (Slice){g_array_new(false, false, sizeof(Sample)),
                     g_array_new(false, false, sizeof(Frame)), start_ns, *totals, *totals};
    return slice;
}

static void slice_clear(void *data)
{
    Slice *slice = data;
    g_array_unref(slice->samples);
    g_array_unref(slice->frames);
}

static void slice_release(void *slice)
{
    g_atomic_rc_box_release_full(slice, slice_clear);
}

static size_t slice_bytes(const Slice *slice)
{
    return sizeof *slice + slice->samples->len * sizeof(Sample) +
           slice->frames->len * sizeof(Frame);
}

Live *live_new(const RecordingSetup *setup, ImageSet *images, const CodeCache *pages,
               int64_t window_ns)
{
    Live *live = g_new(Live, 1);
    *live = (Live){
        *setup, images, pages, window_ns, g_get_real_time(), slice_new(0, &(RecordingTotals){0})};
    g_mutex_init(&live->lock);
    return live;
}

void live_free(Live *live)
{
    live_reset(live);
    slice_release(live->open);
    g_strfreev(live->warnings);
    g_mutex_clear(&live->lock);
    g_free(live);
}

void live_add_sample(Live *live, const Sample *sample)
{
    Sample kept = *sample;
    kept.frames = NULL;
    g_array_append_val(live->open->samples, kept);
    g_array_append_vals(live->open->frames, sample->frames, sample->depth);
}

static bool oldest_is_spare(const Live *live, int64_t elapsed_ns)
{
    if (live->slices.length < 2)
        return false;
    const Slice *oldest = live->slices.head->data;
    int64_t middle_ns = (oldest->before.elapsed_ns + oldest->after.elapsed_ns) / 2;
    return live->bytes > LIVE_MAX_BYTES || elapsed_ns - middle_ns > live->window_ns;
}

void live_publish(Live *live, int64_t now_ns, const RecordingTotals *totals)
{
    Slice *slice = live->open;
    // A paused guest keeps the samples that led up to its pause.
    if (slice->samples->len == 0 && totals->elapsed_ns == slice->before.elapsed_ns) {
        slice->start_ns = now_ns;
        return;
    }
    slice->after = *totals;
    live->open = slice_new(now_ns, totals);

    g_mutex_lock(&live->lock);
    g_queue_push_tail(&live->slices, slice);
    live->bytes += slice_bytes(slice);
    while (oldest_is_spare(live, totals->elapsed_ns)) {
        Slice *oldest = g_queue_pop_head(&live->slices);
        live->bytes -= slice_bytes(oldest);
        slice_release(oldest);
    }
    g_mutex_unlock(&live->lock);
}

static GPtrArray *share_slices(Live *live, bool consume)
{
    GPtrArray *slices = g_ptr_array_new_with_free_func(slice_release);
    g_mutex_lock(&live->lock);
    for (const GList *link = live->slices.head; link; link = link->next)
        g_ptr_array_add(slices, consume ? link->data : g_atomic_rc_box_acquire(link->data));
    if (consume) {
        g_queue_clear(&live->slices);
        live->bytes = 0;
    }
    g_mutex_unlock(&live->lock);
    return slices;
}

void live_reset(Live *live)
{
    g_ptr_array_unref(share_slices(live, true));
}

static void encode_samples(Encoder *encoder, const Slice *slice, int64_t start_ns)
{
    guint next_frame = 0;
    for (guint i = 0; i < slice->samples->len; i++) {
        Sample sample = g_array_index(slice->samples, Sample, i);
        sample.time_ns -= start_ns;
        if (sample.depth)
            sample.frames = &g_array_index(slice->frames, Frame, next_frame);
        next_frame += sample.depth;
        encoder_add_sample(encoder, &sample);
    }
}

// Only those that the samples refer to.
static void encode_pages(Encoder *encoder, const CodeCache *pages)
{
    g_autoptr(GHashTable) added = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < encoder_location_count(encoder); i++) {
        uint32_t id = encoder_location(encoder, i).page;
        const CodePage *page = code_cache_page(pages, id);
        if (page && g_hash_table_add(added, GUINT_TO_POINTER(id)))
            encoder_add_page(encoder, page);
    }
}

static void encode_names(Encoder *encoder, ImageSet *images)
{
    GMutex lock;
    g_mutex_init(&lock);
    Namer *namer = namer_new(images, encoder, &lock);
    namer_update(namer);
    namer_free(namer);
    g_mutex_clear(&lock);
}

// Looking for warnings may search the disk, so it is done seldom.
static void encode_warnings(Encoder *encoder, Live *live)
{
    if (encoder_location_count(encoder) == 0)
        return;
    if (clock_now_ns() >= live->warnings_due_ns) {
        g_strfreev(live->warnings);
        live->warnings = image_set_warnings(live->images);
        live->warnings_due_ns = clock_now_ns() + WARNINGS_PERIOD_NS;
    }
    for (char **warning = live->warnings; *warning; warning++)
        encoder_add_warning(encoder, *warning);
    const char *limits[LIMIT_COUNT];
    unsigned count = limit_warnings(live->pages, limits);
    for (unsigned i = 0; i < count; i++)
        encoder_add_warning(encoder, limits[i]);
}

static GPtrArray *encode(Live *live, const GPtrArray *slices)
{
    static const Slice none = {0};
    const Slice *first = slices->len ? slices->pdata[0] : &none;
    const Slice *last = slices->len ? slices->pdata[slices->len - 1] : &none;
    g_autoptr(Encoder) encoder =
        encoder_new(&live->setup, live->start_unix_us + first->start_ns / NS_PER_US);
    for (guint i = 0; i < slices->len; i++)
        encode_samples(encoder, slices->pdata[i], first->start_ns);
    encode_pages(encoder, live->pages);
    encode_names(encoder, live->images);
    encode_warnings(encoder, live);
    RecordingTotals totals = {
        .elapsed_ns = last->after.elapsed_ns - first->before.elapsed_ns,
        .paused_ns = last->after.paused_ns - first->before.paused_ns,
        .lost_samples = last->after.lost_samples - first->before.lost_samples,
    };
    encoder_set_totals(encoder, &totals);
    encoder_finish(encoder);
    return encoder_take(encoder);
}

// Through the file format, so that a saved span is exactly what was shown.
static bool load(LiveSpan *span, GError **error)
{
    int fd = memory_file_create("qprof-live");
    if (fd < 0)
        return error_set(error, ERROR_FAILED, "cannot hold the samples: %s", g_strerror(errno));
    g_autofree char *path = g_strdup_printf(MEMORY_FILE_PATH_FORMAT, fd);
    if (output_save(path, span->pieces, error))
        span->profile = profile_load(path, error);
    close(fd);
    if (span->profile)
        span->profile->path = "live";
    return span->profile != NULL;
}

bool live_take(Live *live, bool consume, LiveSpan *span, GError **error)
{
    g_autoptr(GPtrArray) slices = share_slices(live, consume);
    g_auto(LiveSpan) taken = {encode(live, slices)};
    if (!load(&taken, error))
        return false;
    LiveSpan old = *span;
    *span = taken;
    taken = old;
    return true;
}

void live_span_clear(LiveSpan *span)
{
    g_clear_pointer(&span->pieces, g_ptr_array_unref);
    g_clear_pointer(&span->profile, profile_free);
}
