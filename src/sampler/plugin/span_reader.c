#include "sampler/plugin/span_reader.h"

#include "base/clock.h"
#include "host/local_link.h"
#include "sampler/plugin/call_path.h"

#define SWITCH_PATIENCE_NS (10 * NS_PER_SECOND)

struct SpanReader {
    Collector *collector;
    Channel *channel;
    int link;
    uint32_t cpu_count;
    Frame frames[WALK_MAX_DEPTH + 1];
    JournalEntry batch[JOURNAL_BATCH_ENTRIES];
};

SpanReader *span_reader_new(Collector *collector, Channel *channel, int link, uint32_t cpu_count)
{
    SpanReader *reader = g_new(SpanReader, 1);
    reader->collector = collector;
    reader->channel = channel;
    reader->link = link;
    reader->cpu_count = cpu_count;
    channel->span_control.wanted = true;
    return reader;
}

void span_reader_free(SpanReader *reader)
{
    g_free(reader);
}

static void deliver(SpanReader *reader, const JournalEntry *entry)
{
    const CallChannel *calls = &reader->channel->calls;
    Span span = entry->span;
    if (entry->cpu >= reader->cpu_count || span.kind == SPAN_PAUSE || span.kind >= SPAN_KIND_COUNT)
        return;
    span.cause %= CAUSE_COUNT;
    Stack stack = call_path_begin(reader->frames, call_path_block(calls, entry->block).start);
    stack.end = STACK_NOT_WALKED;
    stack.depth = span.kind != SPAN_ENDED && span.kind != SPAN_BREAK;
    if (span_is_run(span.kind) &&
        !call_path_read(reader->collector, calls, &(CallKey){entry->owner, entry->path}, &stack) &&
        span.kind == SPAN_PREEMPTED)
        span.kind = SPAN_BLOCKED;
    collector_deliver_span(reader->collector, entry->cpu, span, &stack);
}

void span_reader_read(SpanReader *reader)
{
    if (!reader)
        return;
    Ring *ring = &reader->channel->spans;
    atomic_store(&reader->channel->span_control.without_traps,
                 collector_refuses_traps(reader->collector));
    // The rest is left for the next round, however fast they come.
    for (size_t left = RING_BYTES - ring_room(ring), size;
         left && (size = ring_read(ring, reader->batch, sizeof reader->batch));
         left -= MIN(size, left)) {
        for (size_t i = 0; i < size / sizeof(JournalEntry); i++)
            deliver(reader, &reader->batch[i]);
    }
}

void span_reader_switch(SpanReader *reader, bool on)
{
    if (!reader)
        return;
    SpanControl *control = &reader->channel->span_control;
    uint32_t switches = atomic_load(&control->switches);
    if (switches % 2 == on)
        return;
    atomic_store(&control->switches, ++switches);
    int64_t end_ns = clock_now_ns() + SWITCH_PATIENCE_NS;
    while (atomic_load(&control->switches_done) != switches && clock_now_ns() < end_ns &&
           !local_link_await_hangup(reader->link, 1)) {
        if (ring_room(&reader->channel->spans) < RING_BYTES / 2) {
            span_reader_read(reader);
            end_ns = clock_now_ns() + SWITCH_PATIENCE_NS;
        }
    }
}
