// Waits for a function by the gdbstub's breakpoints. The guard removes them, should qprof die.
#pragma once

#include "channel/mark_channel.h"
#include "qemu/guest.h"

typedef struct Breakpoints Breakpoints;

// Fails if this guest cannot have so many at once.
bool breakpoints_check_count(const Guest *guest, unsigned count, GError **error);

Breakpoints *breakpoints_open(Guest *guest, GError **error);

// Removes them, and resumes a guest that waits at one. `self` may be NULL.
void breakpoints_close(Breakpoints *self);

// Puts them on that slot's entries and nowhere else. NULL removes all.
bool breakpoints_set(Breakpoints *self, const MarkSlot *slot, GError **error);

// Call it often. If it sets *hit, the guest is held at the function's entry until
// breakpoints_resume().
bool breakpoints_poll(Breakpoints *self, bool *hit, GError **error);
bool breakpoints_resume(Breakpoints *self, GError **error);
