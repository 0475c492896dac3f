#include "channel/ring.h"

#include <string.h>

static size_t before_wrap(uint64_t position, size_t size)
{
    size_t left = RING_BYTES - position % RING_BYTES;
    return size < left ? size : left;
}

static void copy_in(Ring *ring, uint64_t position, const void *data, size_t size)
{
    size_t first = before_wrap(position, size);
    memcpy(ring->bytes + position % RING_BYTES, data, first);
    memcpy(ring->bytes, (const uint8_t *)data + first, size - first);
}

static void copy_out(const Ring *ring, uint64_t position, void *data, size_t size)
{
    size_t first = before_wrap(position, size);
    memcpy(data, ring->bytes + position % RING_BYTES, first);
    memcpy((uint8_t *)data + first, ring->bytes, size - first);
}

size_t ring_room(const Ring *ring)
{
    // The load of `read` pairs with the stores in ring_read(): freed bytes have been copied out.
    uint64_t used = atomic_load(&ring->written) - atomic_load(&ring->read);
    return used < RING_BYTES ? RING_BYTES - used : 0;
}

bool ring_write(Ring *ring, const void *record, uint32_t size)
{
    if (ring_room(ring) < sizeof size + size)
        return false;
    uint64_t position = atomic_load_explicit(&ring->written, memory_order_relaxed);
    copy_in(ring, position, &size, sizeof size);
    copy_in(ring, position + sizeof size, record, size);
    // Pairs with the acquire in ring_read(): the record is whole before the reader sees it.
    atomic_store_explicit(&ring->written, position + sizeof size + size, memory_order_release);
    return true;
}

uint32_t ring_read(Ring *ring, void *record, size_t capacity)
{
    // Pairs with the release in ring_write().
    uint64_t written = atomic_load_explicit(&ring->written, memory_order_acquire);
    uint64_t position = atomic_load_explicit(&ring->read, memory_order_relaxed);
    uint32_t size;
    if (position == written)
        return 0;
    copy_out(ring, position, &size, sizeof size);
    if (size > capacity || sizeof size + size > written - position) {
        atomic_store(&ring->read, written);
        return 0;
    }
    copy_out(ring, position + sizeof size, record, size);
    // Pairs with the load in ring_room(): the copy is done before the writer reuses the bytes.
    atomic_store_explicit(&ring->read, position + sizeof size + size, memory_order_release);
    return size;
}
