// Keeps a RamMap in step with the guest, whose firmware and drivers move memory around.
#pragma once

#include "base/ram_map.h"
#include "qemu/qmp/qmp.h"
#include "qemu/ram/ram_survey.h"

typedef struct {
    RamSurvey *survey; // the owner frees it
    int64_t changed_ns;
    int64_t due_ns; // when ram_watch_update() should next be called
} RamWatch;

// `pid` is QEMU's, or 0. `booting` says that the map is about to change.
RamWatch ram_watch_start(Qmp *qmp, pid_t pid, bool booting);

// The guest starts or has been reset.
void ram_watch_expect_changes(RamWatch *watch);

// Asks QEMU, and returns whether the map changed. A failure leaves it as it was.
bool ram_watch_update(RamWatch *watch, RamMap *map);
