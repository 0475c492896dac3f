// What the guard does once qprof has gone. Only the guard's process calls this.
#pragma once

#include "host/socket.h"
#include "qemu/guard/guard_state.h"

// Either socket may be NULL.
void guard_undo(const GuardState *state, Socket *qmp, Socket *gdb);
