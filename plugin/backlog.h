// The batches for which a ring has had no room yet. Thread-safe.
#pragma once

#include <glib.h>
#include <pthread.h>

#include "channel/channel.h"

// Start with the lock initialized, and the rest zero.
typedef struct {
    pthread_mutex_t lock;
    GQueue batches;
    size_t bytes;
} Backlog;

// Takes over the batch. If qprof is too far behind, it drops that and tells the channel.
void backlog_add(Backlog *backlog, Channel *channel, GByteArray *batch);

// False if some of it did not fit.
bool backlog_send(Backlog *backlog, Ring *ring);

// For when QEMU exits: gives qprof some time to make room.
bool backlog_send_patiently(Backlog *backlog, Ring *ring);

void backlog_clear(Backlog *backlog);
