// One of the plugin's sockets. It serves a client at a time, of QEMU's user or root, and trusts
// nothing that the client sends.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int listener;
    _Atomic unsigned max_cpus; // for the greeting
} Listener;

typedef struct {
    const Listener *listener;
    int socket;
    pid_t pid;
    char request;
    int fds[2]; // what it has shared; -1 for one that did not come
} Client;

// Sets errno if it fails.
bool listener_open(Listener *listener, bool for_marks, unsigned max_cpus);

// Waits for a client that may come in, and for its descriptors.
Client listener_admit(const Listener *listener);
void listener_dismiss(const Client *client);

// Waits for news, for ever if `timeout_ns` is negative, and tells other clients that the plugin is
// in use. False once this one has gone.
bool listener_listen(const Client *client, int64_t timeout_ns);
