// Numbers the call paths and the owners that sums refer to, and lists them for qprof. Thread-safe.
#pragma once

#include "channel/call_channel.h"
#include "unwind/code_cache.h"

typedef struct CallPaths CallPaths;

// Both are borrowed.
CallPaths *call_paths_new(CallChannel *channel, CodeCache *code_cache);
void call_paths_free(CallPaths *paths);

// The path `outer` with one more link. When room is short, its outer part is cut off instead.
uint32_t call_paths_extend(CallPaths *paths, uint32_t outer, uint32_t link);

// When there is no more room, 0.
uint32_t call_paths_owner(CallPaths *paths, const CallOwner *owner);
