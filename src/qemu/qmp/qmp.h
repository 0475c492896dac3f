// A QMP client. It takes in QEMU's events wherever they come, and keeps what they announce.
// Every call fails with ERROR_GUEST_ENDED once QEMU has gone, and with ERROR_UNAVAILABLE if QEMU
// refuses the command.
#pragma once

#include <json.h>

#include "host/socket.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

typedef struct Qmp Qmp;

typedef struct {
    bool running;     // as last announced; run_state.h also knows what is on its way
    bool shut_down;   // the guest powered off, or QEMU was told to quit
    bool gone;        // the connection is over, for the reason that qmp_failure() gives
    bool stalled;     // that reason is that QEMU did not answer
    uint32_t stops;   // STOP events so far
    uint64_t resumes; // RESUME events so far
    uint32_t resets;  // RESET events so far
} QmpState;

// Says what is wrong with a socket that is missing, busy, or speaks something else.
// A QEMU that is still starting needs more than SOCKET_GREETING_TIMEOUT_MS.
Qmp *qmp_open(const char *address, int greeting_timeout_ms, GError **error);
// The same for a socket that is connected, which it consumes.
Qmp *qmp_open_socket(Socket *socket, int greeting_timeout_ms, GError **error);
void qmp_close(Qmp *qmp);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Qmp, qmp_close)

const Socket *qmp_socket(const Qmp *qmp);
const char *qmp_version(const Qmp *qmp); // "10.0.2"

// One command and its result, which the caller frees. `arguments` is consumed, and may be NULL.
json_object *qmp_execute(Qmp *qmp, const char *command, json_object *arguments, GError **error);

// A property of one of QEMU's objects, or NULL if it cannot be read. The caller owns the result.
json_object *qmp_get_property(Qmp *qmp, const char *path, const char *property);

// One HMP command line and its output, which the caller frees. HMP reports its errors as output.
// `cpu` is a cpu-index, or QMP_ANY_CPU.
#define QMP_ANY_CPU (-1)
char *qmp_hmp(Qmp *qmp, int cpu, const char *line, GError **error);

// Pipelining: queue commands, then take one result for each, in order, even after a refusal.
// The queue goes out in one write, at qmp_flush() or when a result is first asked for.
void qmp_queue(Qmp *qmp, const char *command, json_object *arguments);
void qmp_queue_hmp(Qmp *qmp, int cpu, const char *line);
bool qmp_flush(Qmp *qmp, GError **error);
json_object *qmp_result(Qmp *qmp, GError **error);
char *qmp_result_text(Qmp *qmp, GError **error); // for qmp_queue_hmp()

// The result of a queued "stop", and whether that command was what paused the guest. If it was
// not, the owner has paused the guest, and no "cont" may follow.
bool qmp_result_stop(Qmp *qmp, bool *paused_by_us, GError **error);

// Drops the results of all commands so far, without waiting. Flush first, if they are still queued.
void qmp_drop_results(Qmp *qmp);

// Takes in the events that have come, without waiting. No result may be outstanding.
QmpState qmp_poll(Qmp *qmp);

// The same, without taking any in.
QmpState qmp_state(const Qmp *qmp);

// NULL while the connection works.
const GError *qmp_failure(const Qmp *qmp);

// A member of a result, or NULL if it is missing or of another type. `object` may be NULL.
json_object *qmp_member(json_object *object, const char *key, json_type type);
const char *qmp_member_text(json_object *object, const char *key);
