#include "sampler/plugin/call_reader.h"

#include "base/clock.h"
#include "sampler/plugin/call_path.h"

struct CallReader {
    Collector *collector;
    const CallChannel *channel;
    CallAdvisor *advisor;
    uint32_t cpu_count;
    Frame frames[WALK_MAX_DEPTH + 1];
    _Alignas(CallSum) uint8_t batch[CALL_BATCH_BYTES];
};

CallReader *call_reader_new(Collector *collector, const CallChannel *channel, CallAdvisor *advisor,
                            uint32_t cpu_count)
{
    CallReader *reader = g_new(CallReader, 1);
    reader->collector = collector;
    reader->channel = channel;
    reader->advisor = advisor;
    reader->cpu_count = cpu_count;
    return reader;
}

void call_reader_free(CallReader *reader)
{
    g_free(reader);
}

static bool are_ascending(const DurationBucket *buckets, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (buckets[i].bucket >= DURATION_BUCKETS ||
            (i && buckets[i].bucket <= buckets[i - 1].bucket))
            return false;
    }
    return true;
}

static void deliver_sum(CallReader *reader, const CallBatch *batch, const CallSum *sum)
{
    CallBlock entry = call_path_block(reader->channel, sum->key.entry);
    CallBlock site = call_path_block(reader->channel, sum->key.link);
    Entered entered = LINK_ENTERED(sum->key.link);
    Arrival arrival = call_advisor_judge(reader->advisor, &site, entered, &entry);
    if (arrival == ARRIVAL_UNKNOWN && (entered == ENTERED_BY_JUMP || entered == ENTERED_AS_ROOT))
        entry.start.flags |= FRAME_JUMPED;
    Stack stack = call_path_begin(reader->frames, entry.start);
    call_path_read(reader->collector, reader->channel, &sum->key, &stack);

    Durations durations = {sum->slowest, sum->total_ns, sum->bucket_count, (const void *)(sum + 1)};
    bool timed = arrival != ARRIVAL_NO_CALL && sum->returns &&
                 are_ascending(durations.buckets, durations.bucket_count);
    uint64_t calls = arrival == ARRIVAL_NO_CALL ? 0 : sum->calls;
    if (sum->ns || calls || sum->instructions || timed)
        collector_deliver_sum(
            reader->collector,
            (Sample){
                batch->time_ns, sum->ns, batch->cpu,
                entry.start.flags & FRAME_USER ? SAMPLE_USER : SAMPLE_KERNEL,
                .more_values = {[VALUE_CALLS] = calls, [VALUE_INSTRUCTIONS] = sum->instructions},
                .durations = timed ? &durations : NULL},
            &stack);
    if (sum->idle_ns)
        collector_deliver_sum(reader->collector,
                              (Sample){batch->time_ns, sum->idle_ns, batch->cpu, SAMPLE_IDLE},
                              &stack);
}

static void deliver_batch(CallReader *reader, size_t size)
{
    const CallBatch *batch = (const void *)reader->batch;
    if (batch->cpu >= reader->cpu_count)
        return;
    for (size_t at = sizeof *batch; at + sizeof(CallSum) <= size;) {
        const CallSum *sum = (const void *)(reader->batch + at);
        at += sizeof *sum + sum->bucket_count * sizeof(DurationBucket);
        if (sum->bucket_count > DURATION_BUCKETS || at > size)
            return;
        deliver_sum(reader, batch, sum);
    }
    if (batch->stolen_ns)
        collector_deliver_sum(reader->collector,
                              (Sample){batch->time_ns, batch->stolen_ns, batch->cpu, SAMPLE_STOLEN},
                              &(Stack){.end = STACK_NOT_WALKED});
}

void call_reader_read(CallReader *reader, Ring *ring)
{
    int64_t now_ns = clock_now_ns();
    const CallBatch *batch = (const void *)reader->batch;
    for (size_t size;
         (size = ring_read(ring, reader->batch, sizeof reader->batch)) >= sizeof *batch;) {
        call_advisor_update(reader->advisor);
        deliver_batch(reader, size);
        if (batch->time_ns > now_ns)
            break;
    }
    call_advisor_update(reader->advisor);
}
