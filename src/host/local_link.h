// A connection between two processes of this machine. It keeps messages apart, carries descriptors,
// and tells each side who the other is. Its name is in the abstract namespace, so there is no file
// to clean up, but anyone may take a name or connect to it: check the peer.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define LOCAL_LINK_MAX_FDS 2

// These three set errno if they fail. The first returns a socket for one of the others, or -1.
int local_link_new(void);
bool local_link_listen(int link, const char *name);
// The time limit holds for every later send and receive too.
bool local_link_connect(int link, const char *name, int timeout_seconds);

bool local_link_peer(int link, pid_t *pid, uid_t *user);

// Sends a byte, with copies of `count` descriptors. It raises no SIGPIPE.
bool local_link_send(int link, char byte, const int *fds, size_t count, bool may_wait);

// Receives such a message, with at most `count` descriptors; the rest of `fds` stays as it is. Even
// a failure may bring descriptors, which the caller must close.
bool local_link_receive(int link, char *byte, int *fds, size_t count);

// Whether the peer hangs up within that time. Messages that wait do not count.
bool local_link_await_hangup(int link, int timeout_ms);
