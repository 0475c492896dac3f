// A pause through QMP, of which the guard knows. It never ends one that is the owner's.
#pragma once

#include "qemu/guest.h"

typedef struct {
    Guest *guest;
    bool ours; // false if the owner has turned out to have paused the guest first
    int64_t start_ns;
} Pause;

// Queues the request. Commands that are queued next go out with it, and see the guest paused.
Pause pause_queue(Guest *guest);

// Returns once the guest stands still. Call pause_end() even if this fails.
bool pause_await(Pause *pause, GError **error);

// Drops the results that are outstanding, and resumes the guest if the pause is ours.
bool pause_end(Pause *pause, GError **error);
