#include "session/preroll.h"

static void clear_sample(void *element)
{
    const Sample *sample = element;
    g_free((void *)sample->frames);
    if (sample->durations)
        g_free((void *)sample->durations->buckets);
    g_free((void *)sample->durations);
    g_free((void *)sample->span);
}

static void free_sample(void *sample)
{
    clear_sample(sample);
    g_free(sample);
}

Preroll *preroll_new(const FunctionMarks *marks, int64_t delay_ns)
{
    Preroll *preroll = g_new(Preroll, 1);
    *preroll = (Preroll){marks, .delay_ns = delay_ns, .pages = g_ptr_array_new(),
                         .samples = g_array_new(false, false, sizeof(Sample)),
                         .last_runs = g_hash_table_new_full(NULL, NULL, NULL, free_sample)};
    g_array_set_clear_func(preroll->samples, clear_sample);
    return preroll;
}

void preroll_free(Preroll *preroll)
{
    g_ptr_array_unref(preroll->pages);
    g_array_unref(preroll->samples);
    g_hash_table_unref(preroll->last_runs);
    g_free(preroll);
}

int64_t preroll_origin(const Preroll *preroll)
{
    int64_t mark_ns = function_marks_time(preroll->marks, MARK_START);
    return mark_ns ? mark_ns + preroll->delay_ns : 0;
}

static void add_page(void *preroll, const CodePage *page)
{
    g_ptr_array_add(((Preroll *)preroll)->pages, (void *)page);
}

static const Durations *copy_durations(const Durations *durations, int64_t shift_ns)
{
    Durations *copy = g_memdup2(durations, sizeof *durations);
    copy->buckets = g_memdup2(durations->buckets, durations->bucket_count * sizeof *copy->buckets);
    copy->slowest.start_ns = MAX(copy->slowest.start_ns + shift_ns, 0);
    return copy;
}

static void add_span(Preroll *preroll, const Sample *sample, int64_t origin_ns)
{
    const Span *span = sample->span;
    bool early = !origin_ns || preroll->start_ns + span_end_ns(span) < origin_ns;
    void *thread = GUINT_TO_POINTER(span->thread);
    const Sample *last = g_hash_table_lookup(preroll->last_runs, thread);
    if (early && (!span->thread || (last && last->span->start_ns > span->start_ns)))
        return;
    Sample kept = *sample;
    kept.frames = g_memdup2(sample->frames, sample->depth * sizeof(Frame));
    kept.span = g_memdup2(span, sizeof *span);
    if (early)
        g_hash_table_insert(preroll->last_runs, thread, g_memdup2(&kept, sizeof kept));
    else
        g_array_append_val(preroll->samples, kept);
}

static void add_sample(void *context, const Sample *sample)
{
    Preroll *preroll = context;
    int64_t origin_ns = preroll_origin(preroll);
    if (sample->span) {
        add_span(preroll, sample, origin_ns);
        return;
    }
    Sample kept = *sample;
    kept.time_ns += preroll->start_ns - origin_ns;
    // The plugin sums calls only from the mark on, whichever way its clock rounds.
    if (!preroll->delay_ns && (sample->durations || sample->more_values[VALUE_CALLS]))
        kept.time_ns = MAX(kept.time_ns, 0);
    if (!origin_ns || kept.time_ns < 0) {
        preroll->dropped += sample_kind_counts(sample->kind);
        return;
    }
    kept.frames = g_memdup2(sample->frames, sample->depth * sizeof(Frame));
    if (sample->durations)
        kept.durations = copy_durations(sample->durations, preroll->start_ns - origin_ns);
    g_array_append_val(preroll->samples, kept);
}

SampleSink preroll_sink(Preroll *preroll)
{
    return (SampleSink){preroll, add_page, add_sample};
}

static void replay(const Preroll *preroll, const SampleSink *sink, Sample sample)
{
    Span span;
    if (sample.span) {
        span = *sample.span;
        span.start_ns += preroll->start_ns - preroll_origin(preroll);
        sample.span = &span;
    }
    sink->add_sample(sink->context, &sample);
}

void preroll_replay(const Preroll *preroll, const SampleSink *sink)
{
    for (guint i = 0; i < preroll->pages->len; i++)
        sink->add_page(sink->context, preroll->pages->pdata[i]);
    g_autoptr(GList) runs = g_hash_table_get_values(preroll->last_runs);
    for (const GList *link = runs; link; link = link->next) {
        const Sample *run = link->data;
        if (span_begins_wait(run->span->kind))
            replay(preroll, sink, *run);
    }
    for (guint i = 0; i < preroll->samples->len; i++)
        replay(preroll, sink, g_array_index(preroll->samples, Sample, i));
}
