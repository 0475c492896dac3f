// A queue of records from one writer to one reader, in shared memory. Neither waits, and nothing
// that the other side writes can make one of them leave the buffer.
//
//          read                          written
//           v                               v
//   | free  | size | record | size | record |  free  |      positions are modulo RING_BYTES
//
// Both positions only grow. The writer alone changes `written`, and the reader alone `read`.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RING_BYTES (UINT64_C(8) << 20)

typedef struct {
    _Alignas(64) _Atomic uint64_t written;
    _Alignas(64) _Atomic uint64_t read;
    _Alignas(64) uint8_t bytes[RING_BYTES];
} Ring;

size_t ring_room(const Ring *ring);

// False if there is no room.
bool ring_write(Ring *ring, const void *record, uint32_t size);

// Returns the record's size, or 0 if none is waiting. One larger than `capacity` empties the ring.
uint32_t ring_read(Ring *ring, void *record, size_t capacity);
