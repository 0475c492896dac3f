// Every vCPU's state and stack, from one stop of the guest.
#pragma once

#include "sample/session.h"

// For a session that was opened with `snapshot`. Returns an array of Sample, in the order of their
// vCPUs, whose frames it owns. Sets the session's guest_paused and totals.paused_ns.
GArray *snapshot_take(Session *session, GError **error);
