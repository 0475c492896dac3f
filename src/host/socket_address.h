// The ways to spell the address of one of QEMU's sockets.
#pragma once

#include "base/error.h"

// Either `path`, or `host` and `port`.
typedef struct {
    char *path;
    char *host;
    char *port;
    bool abstract; // the path is a name in Linux's abstract namespace
    bool tight;    // and is not padded with zeros
} SocketAddress;

// Takes PATH, HOST:PORT, :PORT, [IPV6]:PORT and QEMU's spellings: unix:PATH,server=on,…,
// tcp:HOST:PORT,… and a chardev's socket,path=…. Fails with ERROR_USAGE.
bool socket_address_parse(const char *text, SocketAddress *address, GError **error);
void socket_address_clear(SocketAddress *address);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SocketAddress, socket_address_clear)

// A spelling that socket_address_parse() takes. The caller frees it.
char *socket_address_text(const SocketAddress *address);

// Whether two spellings name the same socket on this machine.
bool socket_address_same(const char *first, const char *second);
