// A stream connection to one of QEMU's sockets. No call waits for ever or raises SIGPIPE.
#pragma once

#include <sys/types.h>

#include "host/socket_address.h"

// How long a peer that is known to be QEMU may take. A pause flushes disks, which can be slow.
#define SOCKET_REPLY_TIMEOUT_MS 20000
// How long an unknown peer has to show what it is.
#define SOCKET_GREETING_TIMEOUT_MS 2000

typedef struct {
    int fd;
    char *name;    // the path or HOST:PORT, for messages
    char *address; // as it was given; NULL for one end of a pair
} Socket;

// Sees each descriptor before it is connected.
typedef void SocketHook(int fd, void *data);

// `hook` may be NULL. Success does not mean that QEMU serves the connection: while another client
// holds the socket, this one waits in silence.
Socket *socket_connect(const char *address, SocketHook *hook, void *data, GError **error);
void socket_close(Socket *socket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Socket, socket_close)

// Sends all of it. Fails with ERROR_GUEST_ENDED if the peer has gone.
bool socket_send(Socket *socket, const void *data, size_t size, GError **error);

// Returns how many bytes came, 0 if none did in time, or -1: with ERROR_GUEST_ENDED if the peer
// has gone. A time-out of 0 costs one system call. Signals do not end the wait, and time that
// qprof spends suspended does not count.
ssize_t socket_receive(Socket *socket, void *buffer, size_t size, int timeout_ms, GError **error);

// Whether something can be received within that time, be it only that the peer has gone.
bool socket_await_input(const Socket *socket, int timeout_ms);

// For a conversation that has no client, or has got out of step. The first ignores failure. The
// second returns what came up to `awaited`, which may be NULL, or up to a silence of that length.
void socket_say(Socket *socket, const char *text);
GString *socket_hear(Socket *socket, const char *awaited, int timeout_ms);

// Whether the peer has hung up.
bool socket_is_closed(const Socket *socket);

// The process that listens; 0 over TCP, or if it is in another pid namespace.
pid_t socket_peer_pid(const Socket *socket);
