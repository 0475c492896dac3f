// Guest memory for the samplers that work through a socket. QEMU's debug reads reach devices, so
// this decides what may be asked for, and takes the best way that there is:
//   1. RAM out of QEMU's process, through the vCPU's page tables;
//   2. RAM through the socket, likewise, each address checked against the RAM map;
//   3. with no map, virtual addresses through the socket, where the guest has been seen to keep a
//      stack or to run code. This is also the way to RAM that is off the system bus, if 1 is not.
#pragma once

#include "qemu/guest.h"

#define SOCKET_READ_MAX_BYTES 2048

typedef struct {
    uint64_t address; // both are multiples of 8
    uint32_t size;
    bool done; // QEMU could read it
    uint8_t bytes[SOCKET_READ_MAX_BYTES];
} SocketRead;

// What a sampler does for this module. Each function fails only if the connection does.
typedef struct {
    void *context;
    bool (*read_physical)(void *context, SocketRead *reads, size_t count, GError **error);
    // These two may be NULL.
    bool (*read_virtual)(void *context, uint32_t cpu, SocketRead *reads, size_t count,
                         GError **error);
    // For a vCPU whose page tables are unknown. Sets *translated to UINT64_MAX if it is unmapped.
    bool (*translate)(void *context, uint32_t cpu, uint64_t address, uint64_t *translated,
                      GError **error);
} SocketReader;

typedef struct SocketMemory SocketMemory;

// `map` is borrowed, may be empty, and may change between samples.
SocketMemory *socket_memory_new(const Guest *guest, const RamMap *map, const SocketReader *reader);
void socket_memory_free(SocketMemory *memory);

// Starts a sample: all that was read is stale.
void socket_memory_begin(SocketMemory *memory);

// The physical reads that the last samples suggest this one will need, for a sampler that can send
// them along with its pause. It fills them in and calls socket_memory_accept_forecast().
size_t socket_memory_forecast(SocketMemory *memory, SocketRead **reads);
void socket_memory_accept_forecast(SocketMemory *memory);

// A vCPU's physical memory, until the next call; NULL if the RAM map is unknown.
Memory *socket_memory_physical(SocketMemory *memory, uint32_t cpu);

// A vCPU's virtual memory, until the next call.
Memory *socket_memory_of(SocketMemory *memory, uint32_t cpu, const CpuState *state);

// Ends a sample. Fails if the connection did during a read.
bool socket_memory_end(SocketMemory *memory, GError **error);
