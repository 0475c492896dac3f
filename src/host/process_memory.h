// Reads and searches QEMU's own memory, as opposed to the guest's.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "base/error.h"
#include "base/ram_map.h"

// Returns how many bytes could be read, and zeroes the rest.
size_t process_memory_read(pid_t pid, uint64_t address, void *bytes, size_t size);

// Reads several ranges in one system call, and lays them end to end. `size` is their sum. Sets
// errno if it fails.
bool process_memory_gather(pid_t pid, const struct iovec *ranges, unsigned count, void *bytes,
                           size_t size);

// Is shown a copy of whole pages, which lie at `address`. Returns whether the search goes on.
typedef bool (*ProcessVisitor)(void *context, uint64_t address, const void *bytes, size_t size);

// Visits the private, anonymous pages that the process has touched, but for the RAM in `guest_ram`.
// Fails with ERROR_UNAVAILABLE if its mappings cannot be listed.
bool process_memory_search(pid_t pid, const RamMap *guest_ram, ProcessVisitor visit, void *context,
                           GError **error);
