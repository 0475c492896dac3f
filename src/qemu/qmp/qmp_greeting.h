// Finds out whether a fresh connection leads to QMP, and if not, to what.
#pragma once

#include <json.h>

#include "host/socket.h"

// Reads until the start of QEMU's greeting is in `input`. A gdbstub, which pauses its guest as
// soon as anyone connects, is told to resume.
bool qmp_greeting_await(Socket *socket, int timeout_ms, GString *input, GError **error);

// Fails if the whole greeting shows a server of QMP that qprof cannot use.
bool qmp_greeting_check(const Socket *socket, json_object *greeting, const char *version,
                        GError **error);

// The error for a socket that is known to be something else, such as "a gdbstub". Returns false.
bool qmp_greeting_refuse(const char *name, const char *what, GError **error);
#define QMP_GREETING_GDBSTUB "a gdbstub (use --gdb for that)"
#define QMP_GREETING_HMP "QEMU's human monitor (HMP)"
