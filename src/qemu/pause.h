// Pauses and resumes the guest through QMP, and tells its RunState.
// It never ends a pause that is the owner's.
#pragma once

#include "qemu/guest.h"

typedef struct {
    Guest *guest;
    bool ours; // for the caller: false if the owner turned out to have paused the guest first
    int64_t start_ns;
} Pause;

// Queues the request. Commands that are queued next go out with it, and see the guest paused.
Pause pause_queue(Guest *guest);

// Returns once the guest stands still. Always call it, and pause_end() even if it fails.
bool pause_await(Pause *pause, GError **error);

// Drops the results that are outstanding, and resumes the guest if the pause is ours.
bool pause_end(Pause *pause, GError **error);
