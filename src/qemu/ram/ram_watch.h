// Keeps a RamMap in step with the guest, whose firmware and drivers move memory around.
#pragma once

#include "base/ram_map.h"
#include "qemu/qmp/qmp.h"

typedef struct RamWatch RamWatch;

// `pid` is QEMU's, or 0. `booting` says that the map is about to change.
RamWatch *ram_watch_new(Qmp *qmp, pid_t pid, bool booting);
void ram_watch_free(RamWatch *watch);

// The guest starts or has been reset.
void ram_watch_expect_changes(RamWatch *watch);

bool ram_watch_is_due(const RamWatch *watch);

// Asks QEMU, and returns whether the map changed. A failure leaves it as it was.
bool ram_watch_update(RamWatch *watch, RamMap *map);
