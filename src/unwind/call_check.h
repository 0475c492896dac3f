// Whether the call before a return address can have led to the frame above it. A stack that was
// read while the guest ran may hold the return addresses of two different moments.
#pragma once

#include "image/image_set.h"

typedef enum {
    CALL_LEADS_THERE, // directly, or by tail calls
    CALL_UNDECIDED,   // the way passes through a pointer, or cannot be followed
    CALL_LEADS_ELSEWHERE,
} CallVerdict;

typedef struct CallCheck CallCheck;

CallCheck *call_check_new(ImageSet *images);
void call_check_free(CallCheck *check);

// `code` is the guest's memory, since a kernel patches its calls.
CallVerdict call_check(CallCheck *check, Memory *code, const Frame *caller, const Frame *callee);

// Whether the frames are at one address, or known to be in one function.
bool call_check_same_function(CallCheck *check, const Frame *a, const Frame *b);

// Where the frame's function starts; its own address if that is not known.
uint64_t call_check_function_start(CallCheck *check, const Frame *frame);
