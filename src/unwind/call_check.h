// Whether the call before a return address can have led to the frame above it. A link register may
// be left over from an earlier call, and a stack that was read while the guest ran may hold the
// return addresses of two different moments.
#pragma once

#include "placement/image_set.h"
#include "unwind/code_cache.h"

typedef struct CallCheck CallCheck;

CallCheck *call_check_new(ImageSet *images, const CodeCache *code_cache);
void call_check_free(CallCheck *check);

// Drops the verdicts, if code has been placed since they were made.
void call_check_refresh(CallCheck *check);

// `guest` is the guest's memory, since a kernel patches its code. It may be NULL.
CallVerdict call_check(CallCheck *check, Memory *guest, const Frame *caller, const Frame *callee);
