#include "backlog.h"

#include "base/clock.h"

#define MAX_BYTES (UINT64_C(512) << 20)
#define PATIENCE_NS (10 * NS_PER_SECOND)

void backlog_add(Backlog *backlog, Channel *channel, GByteArray *batch)
{
    pthread_mutex_lock(&backlog->lock);
    if (backlog->bytes < MAX_BYTES) {
        backlog->bytes += batch->len;
        g_queue_push_tail(&backlog->batches, batch);
    } else {
        atomic_store(&channel->counts.problem, COUNT_BEHIND);
        g_byte_array_unref(batch);
    }
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_send(Backlog *backlog, Ring *ring)
{
    pthread_mutex_lock(&backlog->lock);
    for (GByteArray *batch; (batch = g_queue_peek_head(&backlog->batches)) &&
                            ring_write(ring, batch->data, batch->len);) {
        backlog->bytes -= batch->len;
        g_byte_array_unref(g_queue_pop_head(&backlog->batches));
    }
    bool sent = backlog->batches.length == 0;
    pthread_mutex_unlock(&backlog->lock);
    return sent;
}

bool backlog_send_patiently(Backlog *backlog, Ring *ring)
{
    int64_t until_ns = clock_now_ns() + PATIENCE_NS;
    while (!backlog_send(backlog, ring) && clock_now_ns() < until_ns)
        clock_sleep_until(clock_now_ns() + NS_PER_MS);
    return backlog_send(backlog, ring);
}

void backlog_clear(Backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    g_queue_clear_full(&backlog->batches, (GDestroyNotify)g_byte_array_unref);
    backlog->bytes = 0;
    pthread_mutex_unlock(&backlog->lock);
}
